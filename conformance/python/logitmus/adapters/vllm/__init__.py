"""vLLM: the real loop of its offline beam search, over a scripted stand-in for its engine.

Its sampler, its cache, its checks of prompts and its grammar backends do not run.
"""
