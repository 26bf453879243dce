"""The scripted model and drafter, which plug into vLLM as any outside model and drafter do."""

from typing import Any, ClassVar

import numpy as np
import torch
from vllm import ModelRegistry
from vllm.v1.worker.gpu.model_states.default import DefaultModelState
from vllm.v1.worker.gpu.spec_decode.speculator import BaseSpeculator
from vllm.v1.worker.gpu.spec_decode.speculator_config import SpeculatorConfig, register_speculative_method

from logitmus import Script

HIDDEN_SIZE = 8


def rows_of(script: Script, histories: list[list[int]], width: int) -> torch.Tensor:
    """The script's rows, filled up to the engine's vocabulary with banned tokens."""
    rows = np.full((len(histories), width), -np.inf, np.float32)
    known: dict[tuple[int, ...], Any] = {}
    for row, history in zip(rows, map(tuple, histories), strict=True):
        if history not in known:
            known[history] = script.logits(history)
        row[: script.vocab_size] = known[history]
    return torch.from_numpy(rows)


class ScriptedModel(torch.nn.Module):  # type: ignore[misc]
    """Keeps the tokens that it is fed, by request and position. A hidden state holds those two numbers."""

    is_attention_free = True
    script: ClassVar[Script] = Script({"vocab_size": 1})

    def __init__(self, *, vllm_config: Any, prefix: str = "") -> None:
        super().__init__()
        self._width = vllm_config.model_config.get_vocab_size()
        shape = vllm_config.scheduler_config.max_num_seqs, vllm_config.model_config.max_model_len
        self._fed = np.zeros(shape, np.int32)

    @staticmethod
    def get_model_state_cls() -> type:
        return _WithSlots

    def load_weights(self, weights: Any) -> set[str]:
        return set()

    def embed_input_ids(self, input_ids: torch.Tensor) -> torch.Tensor:
        return torch.zeros((len(input_ids), HIDDEN_SIZE), device=input_ids.device)

    def forward(self, input_ids: torch.Tensor, positions: torch.Tensor, slots: Any, **_: Any) -> torch.Tensor:
        places = positions.cpu().numpy()
        self._fed[slots, places] = input_ids.cpu().numpy()
        hidden = np.zeros((len(places), HIDDEN_SIZE), np.float32)
        hidden[:, 0], hidden[:, 1] = slots, places
        return torch.from_numpy(hidden).to(input_ids.device)

    def compute_logits(self, hidden_states: torch.Tensor) -> torch.Tensor:
        ends = hidden_states[:, :2].long().tolist()
        histories = [self._fed[slot, : place + 1].tolist() for slot, place in ends]
        return rows_of(self.script, histories, self._width).to(hidden_states.device)


class _WithSlots(DefaultModelState):  # type: ignore[misc]
    """Tells the model whose each token is, as the attention metadata tells other models."""

    def prepare_inputs(self, input_batch: Any, req_states: Any) -> dict[str, Any]:
        return {"slots": np.repeat(input_batch.idx_mapping_np, input_batch.num_scheduled_tokens)}


class ScriptedDrafter(BaseSpeculator):  # type: ignore[misc]
    """Proposes the best token of each of its script's rows."""

    script: ClassVar[Script] = Script({"vocab_size": 1})

    def __init__(self, vllm_config: Any, device: torch.device, req_states: Any) -> None:
        self._length, self._device, self._states = vllm_config.num_speculative_tokens, device, req_states

    def init_cudagraph_manager(self, cudagraph_mode: Any) -> None:
        pass

    def capture(self) -> None:
        pass

    def propose(self, input_batch: Any, *_: Any, **__: Any) -> torch.Tensor:
        lengths, chains = self._states.total_len.gpu.tolist(), []
        for slot in input_batch.idx_mapping_np:
            history = self._states.all_token_ids.gpu[slot, : lengths[slot]].tolist()
            for _step in range(self._length):
                history.append(int(self.script.logits(history).argmax()))
            chains.append(history[-self._length :])
        return torch.tensor(chains, device=self._device)


class _DrafterConfig(SpeculatorConfig):  # type: ignore[misc]
    speculator_class = f"{__name__}.ScriptedDrafter"


ModelRegistry.register_model("Scripted", ScriptedModel)
register_speculative_method("scripted", _DrafterConfig)
