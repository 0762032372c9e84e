"""The exact minimiser of a quadratic with a separable penalty, by an active set.

A coordinate is a member while it lies strictly between two kinks or bounds. The objective is quadratic in
the members, so one solve gives their best values; the step stops where a member reaches the end of its
interval, and that member leaves. When the members are optimal, the worst violators join. The Cholesky factor
of H + diag(shift) on the members follows each change, and is kept from one lam to the next.

`shift` is the penalty's curvature at the time of joining, plus a little damping that lets dependent columns
join. Steps are solved from the true residual, so a shift that is out of date costs rounds but no accuracy.
Under SCAD and MCP, coordinate descent moves the support first.
"""

from typing import Any

import numpy as np

from riata.arrays import Array
from riata.fast.active_set_kernels import LANES, OUT, PLACE, solve_each
from riata.fast.hessian import Hessian
from riata.fast.subproblem import EXACT, Subproblem

DAMPING, ROUGH_DAMPING = 1e-12, 1e-5  # of the diagonal: above the rounding of a float64 or float32 Hessian


class Factor:
    """What the kernel keeps between calls."""

    def __init__(self) -> None:
        self.rows, self.books, self.shift = np.empty((0, 0)), np.empty((3, 0), np.intp), np.empty(0)
        self.count = self.debt = 0

    def make_room(self, hessian: Array) -> None:
        if (old := len(self.shift)) < (capacity := len(hessian)):
            rows, books, shift = self.rows[:, : self.count + LANES], self.books, self.shift
            self.rows = np.empty((capacity, capacity + -capacity % LANES), hessian.dtype)
            self.books, self.shift = np.zeros((3, capacity), np.intp), np.zeros(capacity)
            self.books[PLACE] = OUT
            self.rows[:old, : rows.shape[1]], self.books[:, :old], self.shift[:old] = rows, books, shift

    def solve(self, hessian: Array, damping: float, *arguments: Any) -> None:
        """`solve_each`, whose arguments from `table` on are given."""
        kept = (self.rows, self.books, self.shift, damping, self.count, self.debt)
        self.count, self.debt = solve_each(hessian, *kept, *arguments)


class ActiveSet(Subproblem):
    def __init__(self, hessian: Hessian) -> None:
        super().__init__(hessian)
        self.factor, self.backwards = Factor(), False
        hessian.compact()

    @property
    def setup(self) -> float:  # type: ignore[override]
        work = self.work
        n, size = work.problem.design.shape[0], work.size
        return size**2 * (n + size) / (8 * n * len(work.store) * work.problem.width + 14 * size**2 + 4e5)

    def solve(self, lams: Array, anchor: Array, gradient: Array, start: Array | None, tol: Array) -> Array:
        hessian, blocks = self.hessian, self.work.blocks
        self.factor.make_room(buffer := hessian.buffer)
        if start is None:
            coefs = np.empty(anchor.shape)
            coefs[:] = np.minimum(np.maximum(anchor[0], blocks.lower), blocks.upper)
        else:
            coefs = start.copy()
        moved, quadratic = coefs - anchor, self.work.problem.loss.quadratic
        slopes = gradient.copy() if quadratic and not moved.any() else gradient + hessian.apply(moved)
        # Begin at the end of the batch where the factor was left.
        self.backwards = start is not None and not self.backwards
        damping = ROUGH_DAMPING if hessian.rough else DAMPING
        penalty = (self.work.selection.table, blocks.gamma, blocks.flat, np.array(lams))
        accuracy = (np.array(tol), EXACT if quadratic else 1.0)
        self.factor.solve(buffer, damping, *penalty, *accuracy, start is None, self.backwards, coefs, slopes)
        return coefs
