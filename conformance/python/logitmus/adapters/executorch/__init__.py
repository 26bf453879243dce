"""ExecuTorch: the C++ text runner and sampler in its wheel."""
