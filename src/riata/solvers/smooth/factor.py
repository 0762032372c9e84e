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

from riata._common.arrays import Array
from riata._numerics.cholesky import PAD, empty_factor
from riata.solvers.smooth.active_set_kernels import solve_each

DAMPING, ROUGH_DAMPING = 1e-12, 1e-5  # of the diagonal: above the rounding of a float64 or float32 Hessian


class Factor:
    """What the kernel keeps between calls. It is cheapest if the least likely to leave go first."""

    def __init__(self, order: Array) -> None:
        self.rows, self.order, self.shift, self.books = (
            np.zeros((0, PAD)),
            order,
            np.zeros(0),
            np.zeros(3, np.intp),
        )

    def make_room(self, hessian: Array) -> None:
        if len(self.rows) < (capacity := len(hessian)):
            rows, shift, (count, covered) = self.rows, self.shift, self.books[:2]
            self.rows, self.shift = empty_factor(capacity, capacity, hessian.dtype), np.zeros(capacity)
            self.rows[:count, : covered + PAD], self.shift[:count] = (
                rows[:count, : covered + PAD],
                shift[:count],
            )
            self.order = np.concatenate([self.order, np.arange(len(self.order), capacity)])

    def solve(self, hessian: Array, damping: float, *arguments: Any) -> None:
        """`solve_each`, whose arguments from `table` on are given."""
        self.make_room(hessian)
        solve_each(hessian, self.rows, self.order, self.shift, damping, self.books, *arguments)
