"""The suite as tests of your own pytest run. See docs/python-engines.md."""

import os
import sys
from collections.abc import Callable, Iterable

from .adapter import Adapter
from .judging import Profile


def trials(
    adapter: Adapter | Callable[[], Adapter],
    *,
    filter: str | Iterable[str] = (),
    baseline: str | os.PathLike[str] | None = None,
    profile: Profile | None = None,
) -> Callable[..., None]:
    """A test that pytest runs once for each case. Give it a test's name: `test_kernel = trials(adapter)`.

    `adapter` may be a function, which is called when the first case runs. `filter` has globs over the ids of
    cases, such as `mask/*`. With a `baseline`, a test fails if its case differs from that file, even by
    passing. `profile` overrides the adapter's. Paths are relative to the test's file.
    """
    # Only now, so that `from logitmus import *` needs neither pytest nor the native module.
    import pytest

    from .pytest_cases import Cases
    from .pytest_plugin import CASE_IDS

    if not isinstance(adapter, Adapter) and not callable(adapter):
        raise TypeError(f"trials needs an Adapter or a function that makes one, not {adapter!r}")
    cases = Cases(adapter, [filter] if isinstance(filter, str) else list(filter), baseline, profile)

    def test(request: pytest.FixtureRequest, logitmus_case: str) -> None:
        __tracebackhide__ = True
        cases.run(request, logitmus_case)

    setattr(test, CASE_IDS, cases.ids)
    # pytest can be told to leave out the tests that a module has only imported.
    test.__module__ = sys._getframe(1).f_globals.get("__name__", __name__)
    return test
