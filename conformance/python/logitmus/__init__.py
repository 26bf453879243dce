"""The adapter kit: all of an adapter that is not about its engine. See docs/writing-an-adapter.md."""

from typing import TYPE_CHECKING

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

# These are imported at their first use, so that the kit works without the native module.
_NATIVE = {
    "BeamStepper",
    "Constraint",
    "DecodingError",
    "Hypothesis",
    "Matcher",
    "Matchers",
    "TreeMasker",
    "View",
    "Vocabulary",
}

if TYPE_CHECKING:
    from .decoding import BeamStepper as BeamStepper
    from .decoding import Constraint as Constraint
    from .decoding import DecodingError as DecodingError
    from .decoding import Hypothesis as Hypothesis
    from .decoding import Matcher as Matcher
    from .decoding import Matchers as Matchers
    from .decoding import TreeMasker as TreeMasker
    from .decoding import View as View
    from .decoding import Vocabulary as Vocabulary
else:

    def __getattr__(name):
        if name not in _NATIVE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import decoding

        return getattr(decoding, name)
