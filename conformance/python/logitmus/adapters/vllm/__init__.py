"""vLLM: its whole engine around a scripted model, and its sampler classes alone where there is no model.

See docs/engines/vllm.md.
"""
