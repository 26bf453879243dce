"""The beam step, the tree masker and the matchers. See docs/python.md."""

try:
    from ._native import (
        BeamStepper,
        Constraint,
        DecodingError,
        Hypothesis,
        Matcher,
        Matchers,
        TreeMasker,
        View,
        Vocabulary,
    )
except ModuleNotFoundError as error:
    raise ImportError(
        "this copy of logitmus has no native module, which decoding needs; install the package with pip"
    ) from error

__all__ = [
    "BeamStepper",
    "Constraint",
    "DecodingError",
    "Hypothesis",
    "Matcher",
    "Matchers",
    "TreeMasker",
    "View",
    "Vocabulary",
]
