"""What transformers shows of a generation beside its tokens: text, a stream and log-probabilities."""

from typing import Any

import transformers

from logitmus import Json, Unsupported

from .arguments import tokenizer_of
from .model import Model

# transformers scores only the chosen tokens, and says neither how many there are nor what they are called.
ADAPTER_APPLIES = ["logprobs.entries", "logprobs.names", "logprobs.top"]


class Shown:
    """Asks one call of `generate()` for what the request wants to see, and adds that to its outputs."""

    def __init__(self, request: Json, rows: int) -> None:
        self._top: int | None = request.get("logprobs")
        self._has_text, self._streamer = "text" in request, None
        self.arguments: Json = {"return_dict_in_generate": True, "output_logits": self._top is not None}
        if not self._has_text:
            return
        if request["stop_strings"] or request["stop_sequences"]:
            raise Unsupported("text", "transformers leaves it to its caller to cut the text at a stop")
        text = request["text"]
        self._tokenizer = tokenizer_of(request)
        self._tokenizer.add_tokens(
            self._tokenizer.convert_ids_to_tokens(text.get("special", [])), special_tokens=True
        )
        self._decoding = {"skip_special_tokens": not text["keep_special"]} if "keep_special" in text else {}
        if text.get("stream"):
            if rows > 1:
                raise Unsupported("text.stream", "a streamer takes one sequence")
            self._streamer = _Streamer(self._tokenizer, skip_prompt=True, **self._decoding)
            self.arguments["streamer"] = self._streamer

    def add_to(self, outputs: list[Json], model: Model, result: Any) -> None:
        for output in outputs:
            if self._streamer is not None:
                output["stream"] = self._streamer.chunks
            elif self._has_text:
                output["text"] = self._tokenizer.decode(output["tokens"], **self._decoding)
        if self._top is None:
            return
        chosen = model.compute_transition_scores(result.sequences, result.logits, normalize_logits=True)
        best = [step.log_softmax(dim=-1).topk(min(self._top, step.shape[-1])) for step in result.logits]
        for row, output in enumerate(outputs):
            output["logprobs"] = [
                {
                    "chosen": _logprob(token, value),
                    "top": list(map(_logprob, top.indices[row], top.values[row])),
                }
                for token, value, top in zip(output["tokens"], chosen[row], best, strict=False)
            ]


def _logprob(token: Any, value: Any) -> Json:
    return {"token": token, "value": value}


class _Streamer(transformers.TextStreamer):  # type: ignore[misc]
    """Keeps what would be printed."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.chunks: list[Json] = []

    def on_finalized_text(self, text: str, stream_end: bool = False) -> None:
        self.chunks.append({"text": text})
