"""The principal axes of some columns of X and the intercept: how far each direction moves the predictor."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.linalg import svd

from riata._common.arrays import EPS, Array
from riata.problem import Problem

MAX_WORK = 2e9  # multiplications
MAX_ENTRIES = 10_000_000  # in the dense copy of the columns
DEPENDENT = 64 * EPS  # of the largest singular value: a smaller one is rounding


class Axes(NamedTuple):
    """sqrt(W) [X / norms, 1] = left diag(singular) right, less the directions that move nothing."""

    left: Array
    singular: Array
    right: Array


_FOUND: WeakKeyDictionary[Problem, dict[bytes, Axes]] = WeakKeyDictionary()


def axes_of(problem: Problem, index: Array) -> Axes | None:
    """Of the columns `index`, then the intercept's, which is zero if there is none. None if too large."""
    n, count = len(problem.loss), len(index) + 1
    if count > 1 and (n * count > MAX_ENTRIES or n * count * min(n, count) > MAX_WORK):
        return None
    known = _FOUND.setdefault(problem, {})
    if (key := index.tobytes()) not in known:
        columns = problem.design.columns(index) / problem.norms[index]
        columns = np.column_stack([columns, np.full(n, float(problem.intercept))])
        columns *= np.sqrt(problem.loss.row_weights)[:, None]
        left, singular, right = svd(columns, full_matrices=False, overwrite_a=True, check_finite=False)
        kept = singular > DEPENDENT * singular[0]
        known[key] = Axes(left[:, kept], singular[kept], right[kept])
    return known[key]
