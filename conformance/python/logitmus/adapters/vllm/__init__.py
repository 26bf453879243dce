"""vLLM: its whole engine around a scripted model, and its sampler classes alone where there is no model.

docs/engines.md says what runs. A request reaches vLLM as follows:

- The vocabulary is a byte-level tokenizer, swapped into the running engine. With a model, rows are padded
  with -inf to a power of two.
- A regex, a grammar or a schema is a structured output. vLLM picks xgrammar, else llguidance, else outlines.
  A beam search always uses xgrammar. A trie or an automaton is a grammar of `Token(...)` rules.
- `after` is a reasoning parser that ends at the marker. The adapter matches a marker of several tokens.
- `bad_words` and `forbidden_tokens` are the token ids that vLLM would make of its `bad_words`.
- Stops of one token, and further EOS ids, are `stop_token_ids`. `VLLM_MAX_STOP_STRINGS` is raised from 4.
- In `sample`, the repeats of a row are successive positions.

The finish reason `error` counts as a refusal. Token counts, a beam's finish reason and accepted nodes are not
reported. FlashInfer's sampler never runs, since every sampled request has a seed. On a CPU,
`init_cpu_memory_env` does nothing, and LOGITMUS_NO_REPLAY=1 turns `triton_replay` off, at many times the
cost.
"""
