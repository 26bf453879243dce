"""Hugging Face transformers: its real `generate()` and processors, over a scripted model."""
