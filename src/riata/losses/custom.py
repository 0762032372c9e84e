"""A loss that a user writes in cvxpy."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Array, Expression
from riata.cones.expressions import Written, as_written, blamed, check_convex, describe, evaluate, function
from riata.cones.program import Program, solve
from riata.losses.base import Loss
from riata.losses.ladder import best_intercept


class CustomLoss(Loss):
    """Any convex loss that cvxpy can write. It is solved by the reference; subclass `Loss` for a fast path.

    Args:
        fn: `fn(eta, y)` gives a cvxpy expression with one loss a row, or `(expression, constraints)` over
            auxiliary variables. A fold passes it fewer rows, so it must take all its data from `y`.
        y: The response. With K > 1 columns eta has K too, and `fn` may give a loss for each entry.
        weights: As for `Loss`, like `offset`.
    """

    smooth = False

    def __init__(
        self, fn: Callable[[Any, Array], Any], y: Any, *, weights: Any = None, offset: Any = None
    ) -> None:
        self.fn = function(fn, "fn of CustomLoss")
        super().__init__(y, weights=weights, offset=offset)

    def read_response(self, y: Any) -> Array:
        return checks.response(y)

    def validate(self) -> None:
        import cvxpy as cp

        label, shape = describe("CustomLoss", self.fn), self.y.shape
        with blamed(label, f"eta and y of shape {shape} (it must work on any subset of the rows)"):
            result = self.fn(cp.Variable(shape, name="eta"), self.y)
        written = as_written(result, label)
        if written[0].shape not in (shape, shape[:1]):
            raise ValueError(
                f"{label} must return one loss per row, of shape {shape[:1]}, but returned shape "
                f"{written[0].shape}. Do not sum it; eta and y both have shape {shape}"
            )
        check_convex(written, label)

    def row_loss(self, eta: Array) -> Array:
        if eta.ndim > self.y.ndim:
            return np.array([self.row_loss(each) for each in eta])
        return evaluate(self._rows, eta)

    def expr(self, eta: Expression) -> Written:
        rows, needs = self._rows(eta)
        return self.row_weights @ rows, needs

    def baseline(self, intercept: bool) -> Array:
        eta = super().baseline(False)
        return eta + best_intercept(self, eta) if intercept else eta

    @cached_property
    def runaway(self) -> str | None:  # type: ignore[override]
        return "the rows are separated, and their loss falls for ever" if self.escapes().any() else None

    def escapes(self) -> Array:
        """The rows whose loss tails off as the logistic does, and which way: found by trying."""
        signs = np.zeros(len(self))
        for sign in () if self.outputs else (1, -1):
            near, far, further = (self.row_loss(np.full(len(self), sign * eta)) for eta in (15.0, 20.0, 30.0))
            with np.errstate(invalid="ignore"):
                first, second = near - far, far - further  # the two falls
            signs[(second > 0) & (second < 0.1 * first) & (first < 1e-4)] = sign
        return signs

    def saturated(self) -> float:
        return self._least

    @cached_property
    def _least(self) -> float:
        """The value with every eta free, or 0 if that is unbounded."""
        import cvxpy as cp

        eta = cp.Variable(self.y.size, name="eta")
        value, needs = self.expr(cp.reshape(eta, self.y.shape, order="C"))
        start = self.baseline(True)
        cost = abs(float(self.value(start)))
        cost = cost if 0 < cost < np.inf else 1.0
        program = Program([value], needs, {eta: float(np.std(self.y)) or 1.0}, cost / len(self))
        answer = solve(program.form([1.0]))
        if answer.verdict:
            return 0.0
        least = float(self.value(program.value(answer, "eta").reshape(start.shape)))
        return least if 1e-9 * cost < abs(least) < np.inf else 0.0

    def _rows(self, eta: Expression) -> Written:
        import cvxpy as cp

        rows, needs = as_written(self.fn(eta, self.y), "CustomLoss")
        return (cp.sum(rows, axis=1) if rows.ndim > 1 else rows), needs
