"""A measurement beside its target."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .worker import best_time


class Row(NamedTuple):
    what: str
    value: float
    unit: str
    most: float = np.inf
    least: float = 0


def warm(call: Callable[[], Any]) -> float:
    call()
    return best_time(call)
