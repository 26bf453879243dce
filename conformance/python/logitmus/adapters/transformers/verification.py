"""`verify` for chains: one round of transformers' own assisted generation, with a scripted drafter."""

from typing import Any

import numpy as np
import torch
import transformers
from transformers.generation.candidate_generator import CandidateGenerator

from logitmus import Json, Script, Unsupported, array

from .arguments import generation_arguments, sampling
from .model import Model


def verify(request: Json) -> Json:
    # To run a batch tree by tree would pass `batch.independent` in the engine's name. Only the cases about
    # acceptance have trees that are merely several trials.
    if len(request["trees"]) > 1 and not any("draft_probs" in tree for tree in request["trees"]):
        raise Unsupported("trees", "assisted generation takes one prompt")
    script, options = Script(request["model"]), sampling(request)
    outputs = []
    for tree in request["trees"]:
        model = _Target(script, _Drafter(tree, script.vocab_size))
        prefix = tree.get("prefix", [])
        start = len(tree["prompt"]) + len(prefix)
        generation = request | {
            "prompts": [tree["prompt"] + prefix],
            "max_new_tokens": model.drafter.num_drafting_tokens + 1,
            "min_new_tokens": 0,
        }
        arguments = generation_arguments(generation, 1, generated=len(prefix)) | options
        arguments["stopping_criteria"] = transformers.StoppingCriteriaList([_OneRound()])
        # Any way of drafting selects the assisted loop. The model then hands it the scripted drafter.
        arguments["prompt_lookup_num_tokens"] = 1
        outputs.append([{"tokens": model.generate(**arguments)[0, start:]} for _ in range(request["count"])])
    return {"outputs": outputs}


class _Drafter(CandidateGenerator):  # type: ignore[misc]
    """Proposes a tree's chain. As with prompt lookup, a draft that is certain comes without logits."""

    def __init__(self, tree: Json, vocab_size: int) -> None:
        nodes = _chain(tree, vocab_size)
        self.num_drafting_tokens = len(nodes)
        self._tokens = torch.tensor([[tree["draft_tokens"][node] for node in nodes]], dtype=torch.long)
        self._logits = None
        if "draft_probs" in tree:
            probabilities = array("trees", tree["draft_probs"], np.float32)
            if probabilities.shape != (len(tree["draft_tokens"]) - 1, vocab_size):
                raise Unsupported("trees", "a drafter has one row of logits for each token")
            if nodes:
                self._logits = torch.from_numpy(probabilities[[node - 1 for node in nodes]]).log()[None]

    def get_candidates(self, input_ids: torch.Tensor, **_: Any) -> tuple[torch.Tensor, torch.Tensor | None]:
        return torch.cat([input_ids, self._tokens], dim=1), self._logits


def _chain(tree: Json, vocab_size: int) -> list[int]:
    """The nodes below the root, up to any padding."""
    links, tokens = tree["next_token"], tree["draft_tokens"]
    nodes = [0]
    while len(nodes) < len(links) and 0 < links[nodes[-1]] < len(links):
        nodes.append(links[nodes[-1]])
    is_whole = sorted(nodes) == list(range(len(links))) == list(range(len(tokens))) and links[nodes[-1]] == -1
    if not is_whole or tree["next_sibling"] != [-1] * len(links):
        raise Unsupported("trees", "assisted generation takes one chain of drafts")
    is_padding = [not 0 <= tokens[node] < vocab_size for node in nodes[1:]]
    return nodes[1:][: is_padding.index(True) if True in is_padding else None]


class _Target(Model):
    def __init__(self, script: Script, drafter: _Drafter) -> None:
        super().__init__(script.vocab_size, script.logits)
        self.drafter = drafter

    def _get_candidate_generator(self, **_: Any) -> _Drafter:
        return self.drafter


class _OneRound(transformers.StoppingCriteria):  # type: ignore[misc]
    def __call__(self, input_ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        return torch.ones(len(input_ids), dtype=torch.bool)
