"""transformers with `custom_generate=logitmus.beam_search`, over the same scripted model."""
