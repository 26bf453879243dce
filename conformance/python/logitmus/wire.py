"""Values on the wire, and the two replies that an adapter raises."""

import json
import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Json = dict[str, Any]


class Refused(Exception):
    """The engine refused the request on purpose. An adapter never refuses on the engine's behalf."""


class Unsupported(Exception):
    """What `field` asks for cannot be put to the engine. The message says why."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


def array(field: str, values: object, dtype: DTypeLike) -> NDArray[Any]:
    """Nested lists as an array. The strings "-inf", "inf" and "nan" become those numbers."""
    try:
        return np.array(values, dtype=dtype)
    except (ValueError, OverflowError) as cause:
        raise Unsupported(field, f"no array of {np.dtype(dtype)} holds it: {cause}") from cause


def encode(reply: Json) -> str:
    """One line of JSON. Arrays and tensors become lists, and non-finite numbers strings."""
    try:
        return json.dumps(reply, allow_nan=False, default=_to_list, separators=(",", ":"))
    except ValueError:
        # Walking a reply in Python is slow, so only one that needs it is walked.
        return json.dumps(_spell_non_finite(reply), separators=(",", ":"))


def _to_list(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"a request or a reply cannot hold a {type(value).__name__}")
    return value.tolist()


def _spell_non_finite(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, dict):
        return {key: _spell_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spell_non_finite(item) for item in value]
    return _spell_non_finite(value.tolist()) if hasattr(value, "tolist") else value
