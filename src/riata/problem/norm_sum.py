"""A penalty that is a sum of norms of linear maps, read off its cone program, so however it is spelt.

    h(x) = a'x + sum_g w_g ||D_g x + c_g||,    with a and w affine in lam.

Total variation, trend filters, the generalised lasso, convex clustering and the network lasso are such sums.
All is in the program's units: x is coef / steps, and h is over the usual cost.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata._numerics.cones.form import Form
from riata._numerics.jit import leaf_kernel
from riata.problem import Problem
from riata.problem.conic import compiled

# An error in D x may stand for a far larger one in x, as where D takes second differences.
STIFFNESS = 1e3


class NormDuals(NamedTuple):
    """The witness: a vector u_g for each norm, with ||u_g|| <= w_g and a + D'u a subgradient of h."""

    values: Array


@dataclass(frozen=True, eq=False)
class NormSum:
    operator: Sparse  # D, in CSR. The longest row of each group has length 1.
    offset: Array  # c
    group_of: Array  # for each row, in increasing order
    weights: Array  # w: the fixed part, and the rate of lam, as two rows
    slopes: Array  # a, likewise
    constants: Array  # what h leaves out, likewise

    @cached_property
    def transposed(self) -> Sparse:
        return self.operator.T.tocsr()

    @cached_property
    def starts(self) -> Array:
        """Of each group's rows, and then their end."""
        return np.searchsorted(self.group_of, np.arange(self.weights.shape[1] + 1))

    def widened(self, count: int) -> Sparse:
        """D, with columns of zeros for the intercepts up to that count."""
        D = self.operator
        return sp.csr_array((D.data, D.indices, D.indptr), (D.shape[0], count))

    def at(self, lam: float) -> tuple[Array, Array]:
        """w and a."""
        return self.weights[0] + lam * self.weights[1], self.slopes[0] + lam * self.slopes[1]

    def image(self, x: Array) -> Array:
        return self.operator @ x + self.offset

    def lengths(self, rows: Array) -> Array:
        if len(rows) == self.weights.shape[1]:
            return abs(rows)
        return np.sqrt(np.bincount(self.group_of, rows * rows))

    def sizes(self, x: Array) -> Array:
        """The fixed part of h, and the part that lam multiplies."""
        return self.weights @ self.lengths(self.image(x)) + self.slopes @ x + self.constants

    def projected(self, duals: Array, weights: Array) -> Array:
        """The nearest point with ||u_g|| <= w_g."""
        projected = duals.copy()
        _project(self.starts, weights, projected)
        return projected

    def misalignment(self, duals: Array, image: Array, weights: Array) -> float:
        """0 just if u_g = w_g d_g / ||d_g|| wherever d_g = D_g x + c_g is not zero."""
        return float(abs(duals - self.projected(duals + STIFFNESS * image, weights)).max())


@leaf_kernel
def _project(starts: Array, radii: Array, values: Array) -> None:
    for g in range(len(radii)):
        total = 0.0
        for i in range(starts[g], starts[g + 1]):
            total += values[i] * values[i]
        if total > radii[g] * radii[g]:
            share = radii[g] / np.sqrt(total)
            for i in range(starts[g], starts[g + 1]):
                values[i] *= share


_READ: WeakKeyDictionary[Problem, NormSum | None] = WeakKeyDictionary()


def norm_sum_of(problem: Problem) -> NormSum | None:
    """For convex terms written in cvxpy; None if they are anything else than such a sum."""
    if problem not in _READ:
        program = compiled(problem, "none").program
        fixed = program.form([1.0, 0.0])
        varying = program.form([0.0, 1.0])
        is_linear = not (fixed.P.nnz or varying.P.nnz)
        costs = np.array([fixed.q, varying.q])
        place = program.place("coef")[0]
        _READ[problem] = _read(fixed, costs, program.constants, place) if is_linear else None
    return _READ[problem]


def _read(form: Form, costs: Array, constants: Array, place: slice) -> NormSum | None:
    """Each other variable t must bound just two affine functions, or one norm, from above."""
    cones = form.cones
    sizes = np.array(cones.soc, dtype=np.intp)
    is_bound = np.ones(len(form.q), dtype=bool)
    is_bound[place] = False
    if cones.nonneg + sizes.sum() != len(form.b) or not is_bound.any() or (sizes < 2).any():
        return None
    bounds = form.A[:, is_bound].sorted_indices()
    counts = np.diff(bounds.indptr)
    heads = cones.nonneg + np.cumsum(sizes) - sizes
    bounded = np.append(np.arange(cones.nonneg), heads)
    if not np.array_equal(np.sort(bounds.indices), bounded) or (bounds.data >= 0).any() or not counts.all():
        return None
    first = bounds.indices[bounds.indptr[:-1]]
    last = bounds.indices[bounds.indptr[1:] - 1]
    is_pair = last < cones.nonneg
    if (counts != 1 + is_pair).any() or (costs[:, is_bound] < 0).any():
        return None

    # With its constant as a last column, each row is an affine function; t is at least those that it bounds.
    divisor = np.ones(len(form.b))
    divisor[bounds.indices] = -bounds.data
    affine = sp.csr_array(sp.diags_array(1 / divisor) @ sp.hstack([form.A[:, place], -form.b[:, None]]))
    cost = costs[:, is_bound]
    # max(p, q) = (p + q) / 2 + |p - q| / 2, and a cone's head has first = last.
    linear = cost @ (affine[first] + affine[last]) / 2
    halves = (affine[first[is_pair]] - affine[last[is_pair]]) / 2
    in_row_order = np.flatnonzero(~is_pair)[np.argsort(first[~is_pair])]
    weights = np.hstack([cost[:, is_pair], cost[:, in_row_order] / divisor[heads]])
    rows = sp.vstack([halves, affine[np.setdiff1d(np.arange(len(form.b)), bounded)]], format="csr")
    group_of = np.repeat(np.arange(weights.shape[1]), np.append(np.ones(is_pair.sum(), np.intp), sizes - 1))

    longest = np.zeros(weights.shape[1])
    np.maximum.at(longest, group_of, np.sqrt(rows[:, :-1].power(2).sum(axis=1)))
    longest[longest == 0] = 1.0
    rows = sp.csr_array(sp.diags_array(1 / longest[group_of]) @ rows)
    offset = rows[:, [-1]].toarray().ravel()
    slopes = costs[:, place] + linear[:, :-1]
    return NormSum(rows[:, :-1], offset, group_of, weights * longest, slopes, constants + linear[:, -1])
