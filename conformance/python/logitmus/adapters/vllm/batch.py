"""vLLM's sampler with a batch of requests in it, as its model runner would hand them over."""

from typing import Any, NamedTuple

import numpy as np
import torch
from vllm import SamplingParams
from vllm.v1.worker.gpu.sample.sampler import Sampler
from vllm.v1.worker.gpu.states import RequestState

from .engine import Engine


class Sequence(NamedTuple):
    prompt: list[int]
    generated: list[int]
    drafts: list[int]
    params: SamplingParams


class Batch:
    """A sequence has a row of logits for its last token, and one for each draft."""

    def __init__(self, engine: Engine, sequences: list[Sequence], vocab_size: int) -> None:
        self.device = engine.runner.device
        lengths = [len(it.prompt) + len(it.generated) for it in sequences]
        states = RequestState(len(sequences), max(lengths) + 1, 1, 0, vocab_size, self.device)
        self.sampler = Sampler(engine.llm_engine.vllm_config, len(sequences), vocab_size, self.device, states)
        slots, tokens, positions, depths = (list[int]() for _ in range(4))
        for index, (prompt, generated, drafts, params) in enumerate(sequences):
            states.add_request(str(index), len(prompt), prompt + generated, 0, 1)
            slots.append(states.req_id_to_index[str(index)])
            self.sampler.add_request(slots[-1], params)
            tokens += [(prompt + generated or [0])[-1], *drafts]
            depths += range(len(drafts) + 1)
            positions += range(lengths[index] - 1, lengths[index] + len(drafts))
        states.apply_staged_writes()
        self.sampler.apply_staged_writes()
        rows = np.array([len(it.drafts) + 1 for it in sequences])
        self.tokens = self.tensor(tokens, torch.int32)
        self.starts = self.tensor([0, *rows.cumsum()], torch.int32)
        # The arguments that the sampler and the rejection sampler have in common.
        self.layout = {
            "idx_mapping": self.tensor(slots),
            "idx_mapping_np": np.array(slots),
            "expanded_idx_mapping": self.tensor(np.repeat(slots, rows)),
            "expanded_local_pos": self.tensor(depths, torch.int32),
            "pos": self.tensor(positions),
            "seq_lens_upper_bound_np": rows + lengths - 1,
        }

    def tensor(self, values: Any, dtype: torch.dtype = torch.int64) -> torch.Tensor:
        return torch.tensor(values, dtype=dtype, device=self.device)
