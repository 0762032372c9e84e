"""The principal axes of some columns of X and the intercept: how far each direction moves the predictor."""

from weakref import WeakKeyDictionary

from riata._common.arrays import EPS, Array
from riata._numerics.axes import Axes, principal_axes
from riata.problem import Problem
from riata.problem.null import weighted_columns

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
        columns = weighted_columns(problem.design, problem.loss, problem.intercept, index)
        columns[:, :-1] /= problem.norms[index]
        known[key] = principal_axes(columns, rtol=DEPENDENT)
    return known[key]
