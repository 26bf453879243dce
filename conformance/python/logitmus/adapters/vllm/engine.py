"""vLLM's beam loop, with a stand-in for the engine that it asks for one token of each beam."""

import sys
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from vllm.entrypoints.generate.beam_search.offline import BeamSearchOfflineMixin
from vllm.inputs import tokens_input
from vllm.logprobs import Logprob
from vllm.sampling_params import SamplingParams

from logitmus import Automaton, Json, Script, Unsupported


class ScriptedLLM(BeamSearchOfflineMixin):  # type: ignore[misc]
    """Has what the loop reads of `vllm.LLM`, and overrides none of the loop."""

    def __init__(self, request: Json) -> None:
        self._request = request
        self._script = Script(request["model"])
        # For each step, the priority and the whole history of each beam that the loop sent.
        self.sent: list[list[tuple[int, list[int]]]] = []
        tokenizer = SimpleNamespace(eos_token_id=next(iter(request["eos"]), None), decode=lambda *_, **__: "")
        self.renderer = SimpleNamespace(get_tokenizer=lambda: tokenizer)
        self.model_config = SimpleNamespace(
            max_model_len=sys.maxsize, get_vocab_size=lambda: self._script.vocab_size
        )
        input_processor = SimpleNamespace(
            generation_config_fields={"eos_token_id": request["eos"]},
            resolve_watermarking=lambda _: None,
            vllm_config=None,
        )
        self.llm_engine = SimpleNamespace(input_processor=input_processor)

    def _preprocess_cmpl(self, prompts: list[list[int]]) -> list[Json]:
        return [tokens_input(prompt) for prompt in prompts]

    def _init_beam_search_structured_output(self, *_: Any) -> tuple[Any, Any, torch.Tensor]:
        automaton, eos = Automaton(self._request["constraint"]), self._request["eos"]
        backend = SimpleNamespace(compile_grammar=lambda *_: _Grammar(automaton, eos), destroy=lambda: None)
        words = -(-self._script.vocab_size // 32)
        return backend, (None, None), torch.zeros((1, words), dtype=torch.int32)

    def _render_and_run_requests(
        self, prompts: Iterable[Json], params: list[SamplingParams], priorities: list[int], **_: Any
    ) -> list[SimpleNamespace]:
        histories = [prompt["prompt_token_ids"] for prompt in prompts]
        self.sent.append(list(zip(priorities, histories, strict=True)))
        return [
            SimpleNamespace(outputs=[SimpleNamespace(finish_reason="length", logprobs=[logprobs])])
            for logprobs in map(self._logprobs, histories, params)
        ]

    def _logprobs(self, history: list[int], params: SamplingParams) -> dict[int, Logprob]:
        """As vLLM's sampler answers by default: the best allowed token, then the best of the *raw* row."""
        logits = self._script.logits(history)
        if not np.isfinite(logits.max()):
            raise Unsupported(
                "model", "a row with no softmax is a matter for the sampler, which does not run"
            )
        allowed = np.array(params.allowed_token_ids or range(0), np.int64)
        sampled = allowed[logits[allowed].argmax()] if allowed.size else logits.argmax()
        if np.isneginf(logits[sampled]):
            raise Unsupported(
                "model", "a row with no token left is a matter for the sampler, which does not run"
            )
        row = torch.from_numpy(logits)
        tokens = [int(sampled), *row.topk(min(params.logprobs, len(row))).indices.tolist()]
        values = row.log_softmax(dim=0)[tokens].tolist()
        return dict(zip(tokens, map(Logprob, values), strict=True))


class _Grammar:
    """An automaton, with the methods of a structured-output grammar that the loop calls."""

    def __init__(self, automaton: Automaton, eos: list[int]) -> None:
        self._automaton, self._eos = automaton, eos
        self._state: int | None = automaton.start

    def accept_tokens(self, _request_id: str, tokens: list[int]) -> bool:
        self._state = self._automaton.state_after(tokens)
        if self._state is None:
            raise RuntimeError(f"the loop kept {tokens}, which the grammar does not allow")
        return True

    def is_terminated(self) -> bool:
        """A grammar ends with EOS, and the loop never asks about a beam that has ended."""
        return False

    def fill_bitmask(self, bitmask: torch.Tensor, row: int) -> None:
        assert self._state is not None
        bits = np.zeros(32 * bitmask.shape[1], np.bool_)
        bits[list(self._automaton.edges[self._state])] = True
        bits[self._eos] = self._state in self._automaton.accepting
        if self._state in self._automaton.accepting and not bits.any():
            raise Unsupported("eos", "with no EOS id, the loop finishes a member that has no continuation")
        bitmask[row] = torch.from_numpy(np.packbits(bits, bitorder="little").view(np.int32))
