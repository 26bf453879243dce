"""SGLang: the whole engine, with and without speculation; its sampler, tree masks and verifiers."""
