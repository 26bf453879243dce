"""ExecuTorch: the C++ text runner and sampler in its wheel.

The runner takes and gives only text, so a tokenizer names each token by one character. For `text`, a second
run has the request's spellings.

The sampler takes a seed and no draws, so a given draw becomes the seed whose first random number is that
draw, to 24 bits. Each row has its own sampler, with the seed plus its index. It sums f16 in f16, and bf16 in
f32. `LogitProcessor` is not in the wheel, so no other processor runs.
"""
