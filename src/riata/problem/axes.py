"""The principal axes of some columns of X and the intercept: how far each direction moves the predictor."""

from weakref import WeakKeyDictionary

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.axes import Axes, principal_axes
from riata.problem import Problem

MAX_WORK = 2e9  # multiplications
MAX_ENTRIES = 10_000_000  # in the dense copy of the columns
DEPENDENT = 64 * EPS  # of the largest singular value: a smaller one is rounding

_FOUND: WeakKeyDictionary[Problem, dict[bytes, Axes]] = WeakKeyDictionary()


def axes_of(problem: Problem, index: Array) -> Axes | None:
    """The axes of sqrt(W) [X[:, index] / norms, 1], with zeros for no intercept. None if too large."""
    n = len(problem.loss)
    count = len(index) + 1
    if count > 1 and (n * count > MAX_ENTRIES or n * count * min(n, count) > MAX_WORK):
        return None
    known = _FOUND.setdefault(problem, {})
    key = index.tobytes()
    if key not in known:
        columns = problem.design.columns(index) / problem.norms[index]
        columns = np.column_stack([columns, np.full(n, float(problem.intercept))])
        columns *= np.sqrt(problem.loss.row_weights)[:, None]
        known[key] = principal_axes(columns, rtol=DEPENDENT)
    return known[key]
