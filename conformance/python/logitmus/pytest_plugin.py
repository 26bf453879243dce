"""pytest loads this in every project, so it has only hooks. They act on the tests of `logitmus.trials`."""

import pytest

# The parameter of those tests, and the attribute that gives its values.
CASE = "logitmus_case"
CASE_IDS = "logitmus_case_ids"
NEWS = "logitmus"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("logitmus")
    group.addoption(
        "--logitmus-write-baseline",
        action="store_true",
        help="write the baseline of each logitmus.trials that has one, keeping the bugs in it",
    )
    group.addoption("--logitmus-scale", action="store_true", help="run the largest cases of logitmus too")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if CASE in metafunc.fixturenames and hasattr(metafunc.function, CASE_IDS):
        metafunc.parametrize(CASE, getattr(metafunc.function, CASE_IDS)(metafunc))


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter", config: pytest.Config) -> None:
    if config.getoption("logitmus_write_baseline"):
        # A test's properties also arrive from the workers of xdist.
        for report in terminalreporter.getreports("passed"):
            if news := dict(report.user_properties).get(NEWS):
                terminalreporter.write_line(str(news))
