"""The adapter kit, the oracle, the judge and the suite under pytest.

See docs/writing-an-adapter.md and docs/python-engines.md.
"""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name is imported at its first use. So the command and the pytest plugin start without NumPy, and the
# kit works without the native module.
_HOMES = {
    "Adapter": "adapter",
    "Automaton": "automaton",
    "Finding": "judging",
    "Json": "wire",
    "Judgement": "judging",
    "Refused": "wire",
    "Rejected": "judging",
    "Script": "model",
    "Unsupported": "wire",
    "array": "wire",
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
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *_HOMES})
