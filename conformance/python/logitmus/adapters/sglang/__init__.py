"""SGLang: the whole engine, with and without speculation; its sampler, tree masks and verifiers.

docs/engines.md says what runs. A request reaches SGLang as follows:

- Greedy decoding is a `top_k` of 1, and a stop of one token is in `stop_token_ids`.
- `forbidden_tokens` and `no_repeat_ngram` are the logit processors that SGLang ships.
- A trie or an automaton is an `ebnf` of token ids. Its tokens get spellings that avoid llguidance's own bug
  in rolling back a forced id.
- `after` is `require_reasoning`, with the marker as the end of reasoning.
- A beam search wants 2k tokens, so a smaller vocabulary is filled up with banned ones.

Streams are incremental. Under speculation, seeds are on, as with `--enable-deterministic-inference`. On a
CPU, the noise of a seed comes from a NumPy copy of SGLang's hash kernel; a test checks that they are equal.
"""
