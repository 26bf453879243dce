"""The cases of one `trials`: which tests there are, and how each ends."""

import os
import traceback
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NoReturn

import pytest

from . import _native
from .adapter import Adapter
from .judging import Profile, profile_text
from .pytest_command import pytest_command
from .pytest_plugin import NEWS

# The tests that are no case: of the baseline as a whole, and of why there are no cases.
_BASELINE = "baseline"
_NO_CASES = "cases"
_SCALE = "--logitmus-scale"
_WRITE = "--logitmus-write-baseline"


class Cases:
    def __init__(
        self,
        adapter: Adapter | Callable[[], Adapter],
        globs: list[str],
        baseline: str | os.PathLike[str] | None,
        profile: Profile | None,
    ) -> None:
        self._adapter, self._globs, self._baseline, self._profile = adapter, globs, baseline, profile
        self._is_scale: dict[str, bool] = {}
        self._expectation = _native.Expectation(None)
        self._obstacle = ""
        self._runner: _native.CaseRunner | None = None
        self._exceptions: list[Exception] = []

    def ids(self, metafunc: pytest.Metafunc) -> list[str]:
        """A mistake gives one test that fails, and the project's other tests still run."""
        test = metafunc.definition
        path = self._baseline_path(test)
        try:
            self._is_scale = _select(self._globs)
            if path and metafunc.config.getoption(_WRITE):
                return [_BASELINE]
            if path and not path.exists():
                raise ValueError(f"there is no baseline at {path}\n  write one: {_write_command(test)}")
            self._expectation = _native.Expectation(path)
        except ValueError as cause:
            self._obstacle = str(cause)
            return [_NO_CASES]
        return [*self._is_scale, _BASELINE] if path else list(self._is_scale)

    def run(self, request: pytest.FixtureRequest, case: str) -> None:
        __tracebackhide__ = True
        test: pytest.Function = request.node
        path = self._baseline_path(test)
        self._exceptions.clear()
        if case == _NO_CASES:
            self._fail(self._obstacle)
        elif case != _BASELINE:
            self._run_case(test, case)
        elif path and test.config.getoption(_WRITE):
            self._write_baseline(test, path)
        elif self._expectation.stale:
            self._fail(f"{self._expectation.stale}\n  drop them: {_write_command(test)}")

    def _run_case(self, test: pytest.Function, case: str) -> None:
        flags = [_SCALE] if self._is_scale[case] else []
        if flags and not test.config.getoption(_SCALE):
            pytest.skip(f"the largest cases need {_SCALE}")
        commands = pytest_command(test, test.name, *flags), _write_command(test, *flags)
        outcome, reason = self._open(test).run(case, self._expectation, *commands)
        if outcome == "skipped":
            pytest.skip(reason)
        if outcome == "xfailed":
            raise pytest.xfail.Exception(reason, pytrace=False)
        if outcome == "failed":
            self._fail(reason.rstrip())

    def _write_baseline(self, test: pytest.Function, path: Path) -> None:
        takes_scale = test.config.getoption(_SCALE)
        ids = [case for case, is_scale in self._is_scale.items() if takes_scale or not is_scale]
        runner = self._open(test)
        try:
            news = runner.write_baseline(path, ids)
        except ValueError as cause:
            self._fail(str(cause))
        test.user_properties.append((NEWS, "\n".join([f"logitmus wrote {path}", *news])))

    def _baseline_path(self, test: pytest.Function) -> Path | None:
        return None if self._baseline is None else test.path.parent / self._baseline

    def _open(self, test: pytest.Function) -> _native.CaseRunner:
        if self._runner is None:
            adapter = self._adapter if isinstance(self._adapter, Adapter) else self._adapter()
            if not isinstance(adapter, Adapter):
                self._fail(f"the function given to trials must return an Adapter, not {adapter!r}")
            # So that it is not made again for each test, if its handshake fails.
            self._adapter = adapter
            profile = None if self._profile is None else profile_text(_beside(test.path, self._profile))
            try:
                self._runner = _native.CaseRunner(lambda it: adapter.answer(it, on_error=self._note), profile)
            except ValueError as cause:
                self._fail(str(cause))
        return self._runner

    def _note(self, exception: Exception) -> None:
        # A traceback keeps its tensors alive, and the first is that of the case's own request.
        if not self._exceptions:
            self._exceptions.append(exception)

    def _fail(self, text: str) -> NoReturn:
        if not self._exceptions:
            raise pytest.fail.Exception(text, pytrace=False) from None
        exception = self._exceptions.pop()
        trace = "".join(traceback.format_exception(exception))
        text = f"the adapter raised {type(exception).__name__}\n{trace}\n{text}"
        # With its frames, so that --pdb stops where it was raised.
        raise pytest.fail.Exception(text, pytrace=False).with_traceback(exception.__traceback__) from None


def _select(globs: list[str]) -> dict[str, bool]:
    """The ids that match, each with whether it is one of the largest cases."""
    cases = dict(_native.cases())
    for glob in globs:
        if not any(fnmatchcase(case, glob) for case in cases):
            raise ValueError(f"no case matches {glob!r}; `logitmus list` shows the ids")
    return {case: cases[case] for case in cases if not globs or any(fnmatchcase(case, it) for it in globs)}


def _beside(test_file: Path, profile: Profile) -> Profile:
    is_a_name = isinstance(profile, str) and Path(profile).stem == profile
    return profile if isinstance(profile, Mapping) or is_a_name else test_file.parent / profile


def _write_command(test: pytest.Function, *flags: str) -> str:
    return pytest_command(test, test.originalname, _WRITE, *flags)
