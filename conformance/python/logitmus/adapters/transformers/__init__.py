"""Hugging Face transformers: its real `generate()` and processors, over a scripted model.

A beam search with a seed is `do_sample`. Its truncations go in as processor classes, since the options
`top_k`, `top_p` and `min_p` keep at least two tokens for each beam.

The adapter, not the engine, decides where a constraint allows EOS, whether a row ends with a stop sequence,
and which log-probability entries there are, with their names and best tokens.

Before 4.50, groups are `num_beam_groups`. Release 4.49.0 fails `beam/groups/stopped-group-takes-nothing`:
`BeamSearchScorer` fills a stopped group with the pad id, and later groups pay the penalty for that token.
With groups the adapter ends a sequence at its EOS, since a later group's `beam_indices` can be one too long.
"""
