"""The adapter kit: all of an adapter that is not about its engine. See docs/writing-an-adapter.md."""

from .adapter import Adapter
from .automaton import Automaton
from .checkpoint import exported
from .model import Script
from .stdio import reserve_stdio
from .wire import Json, Refused, Unsupported, array

__all__ = [
    "Adapter",
    "Automaton",
    "Json",
    "Refused",
    "Script",
    "Unsupported",
    "array",
    "exported",
    "reserve_stdio",
]
