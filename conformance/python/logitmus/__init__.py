"""The adapter kit, the oracle, the judge, the suite under pytest, and our beam step and masks.

See docs/writing-an-adapter.md, docs/python-engines.md and docs/python.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name is imported at its first use. So the command and the pytest plugin start without NumPy, and the
# kit works without the native module.
_HOMES = {
    "Adapter": "adapter",
    "Automaton": "automaton",
    "BeamStepper": "decoding",
    "Constraint": "decoding",
    "DecodingError": "decoding",
    "Finding": "judging",
    "Hypothesis": "decoding",
    "Json": "wire",
    "Judgement": "judging",
    "Matcher": "decoding",
    "Matchers": "decoding",
    "Refused": "wire",
    "Rejected": "judging",
    "Script": "model",
    "TreeMasker": "decoding",
    "Unsupported": "wire",
    "View": "decoding",
    "Vocabulary": "decoding",
    "array": "wire",
    "beam_search": "generation",
    "exported": "checkpoint",
    "judge": "judging",
    "oracle": "judging",
    "reserve_stdio": "stdio",
    "trials": "pytest_trials",
}

if TYPE_CHECKING:
    from .adapter import Adapter as Adapter
    from .automaton import Automaton as Automaton
    from .checkpoint import exported as exported
    from .decoding import BeamStepper as BeamStepper
    from .decoding import Constraint as Constraint
    from .decoding import DecodingError as DecodingError
    from .decoding import Hypothesis as Hypothesis
    from .decoding import Matcher as Matcher
    from .decoding import Matchers as Matchers
    from .decoding import TreeMasker as TreeMasker
    from .decoding import View as View
    from .decoding import Vocabulary as Vocabulary
    from .generation import beam_search as beam_search
    from .judging import Finding as Finding
    from .judging import Judgement as Judgement
    from .judging import Rejected as Rejected
    from .judging import judge as judge
    from .judging import oracle as oracle
    from .model import Script as Script
    from .pytest_trials import trials as trials
    from .stdio import reserve_stdio as reserve_stdio
    from .wire import Json as Json
    from .wire import Refused as Refused
    from .wire import Unsupported as Unsupported
    from .wire import array as array
else:
    # `import *` must work without the native module too.
    __all__ = [name for name, home in _HOMES.items() if home != "decoding"]

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *_HOMES})
