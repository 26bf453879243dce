from dataclasses import dataclass


class LogitsProcessor:
    pass


@dataclass(kw_only=True)
class SamplingParams:
    """The names and defaults are the engine's."""

    end_id: int | None = None
    pad_id: int | None = None
    max_tokens: int = 32
    min_tokens: int | None = None
    bad_token_ids: list[int] | None = None
    stop_token_ids: list[int] | None = None
    include_stop_str_in_output: bool = False
    logits_processor: LogitsProcessor | None = None
    n: int = 1
    best_of: int | None = None
    use_beam_search: bool = False
    beam_search_diversity_rate: float | None = None
    length_penalty: float | None = None
    early_stopping: int | None = None
    seed: int | None = None
    temperature: float | None = None
    min_p: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    no_repeat_ngram_size: int | None = None
    logprobs: int | None = None
    detokenize: bool = True

    def __post_init__(self):
        self.best_of = self.best_of or self.n
        if self.best_of < self.n or self.n < 1 or self.max_tokens < 1:
            raise ValueError("best_of is at least n, and n and max_tokens are at least 1")
        if self.best_of > 1 and self.is_greedy and not self.use_beam_search:
            raise ValueError("greedy decoding gives one sequence")

    @property
    def is_greedy(self):
        return self.temperature == 0 or (self.temperature, self.top_k, self.top_p, self.min_p) == (None,) * 4
