"""A drafter that follows the script of the request in hand."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitmus import Script


class ScriptedCorpus:
    """Stands in for the n-gram corpus, from which SGLang's NGRAM worker takes its drafts."""

    script = Script({"vocab_size": 1})
    length = 0

    def __init__(self, **_: Any) -> None:
        pass

    def batch_get(self, _ids: Any, histories: list[list[int]], _lengths: Any) -> tuple[NDArray[Any], ...]:
        """Each history's last token and a greedy chain after it, and the ancestors of each node."""
        width, tokens = self.length + 1, []
        for history in map(list, histories):
            for _ in range(self.length):
                history.append(int(self.script.logits(history).argmax()))
            tokens += history[-width:]
        return np.array(tokens, np.int64), np.tile(np.tri(width, dtype=np.int64).ravel(), len(histories))

    def _ignore(self, *_: Any) -> None:
        pass

    batch_put = erase_match_state = reset = synchronize = _ignore
