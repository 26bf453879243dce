"""Which release of an engine is installed, for adapters that serve several."""

import re
from functools import cache
from importlib.metadata import version


@cache
def release(package: str) -> tuple[int, ...]:
    """Such as (4, 49, 0). What follows the third number is left out."""
    return tuple(map(int, re.findall(r"\d+", version(package))[:3]))
