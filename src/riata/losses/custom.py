"""A loss that a user writes in cvxpy."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata._common.keywords import explains_keywords
from riata._common.snapshot import check_unchanged, is_users_own, snapshot
from riata._numerics.cones.expressions import (
    Written,
    as_written,
    auxiliaries,
    best_auxiliaries,
    blamed,
    check_convex,
    describe,
    evaluate,
    function,
)
from riata._numerics.cones.program import Program, solve
from riata.losses.base import Loss
from riata.losses.bracket import best_intercept


class CustomLoss(Loss):
    """Any convex loss that cvxpy can write. It is solved by the reference; subclass `Loss` for a fast path.

        mean_i fn(eta, y)_i

    Here eta_i = b0 + x_i'b + offset_i is the linear predictor of row i, and the mean is weighted.

    An auxiliary variable whose shape does not depend on the number of rows, such as a scale, is a parameter
    of the loss: held-out rows are scored at its value on the training rows.

    Args:
        fn: `fn(eta, y)` gives a cvxpy expression with one loss a row, or `(expression, constraints)` over
            auxiliary variables. A fold passes it fewer rows, so it must take all its data from `y`.
        y: The response. With K > 1 columns eta has K too, and `fn` may give a loss for each entry.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or an array of the shape of eta.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> insensitive = ri.CustomLoss(lambda eta, y: cp.pos(cp.abs(y - eta) - 0.1), y)
        >>> fit = ri.lasso(X, insensitive).fit(0.1)
        >>> int(np.argmax(fit.coef)), fit.certificate.ok
        (0, True)
    """

    smooth = False
    shared: dict[int, Array] | None = None  # the value of each variable that rows share, once it is fixed

    @explains_keywords
    def __init__(
        self,
        fn: Callable[[Any, Array], Any],
        y: Any,
        *,
        weights: Any = None,
        frequencies: Any = None,
        offset: Any = None,
    ) -> None:
        self.fn = function(fn, "fn of CustomLoss")
        super().__init__(y, weights=weights, frequencies=frequencies, offset=offset)

    def read_response(self, y: Any) -> Array:
        return checks.response(y)

    def validate(self) -> None:
        import cvxpy as cp

        label = describe("CustomLoss", self.fn)
        shape = self.y.shape
        with blamed(label, f"eta and y of shape {shape} (it must work on any subset of the rows)"):
            result = self.fn(cp.Variable(shape, name="eta"), self.y)
        written = as_written(result, label)
        if written[0].shape not in (shape, shape[:1]):
            raise ValueError(
                f"{label} must return one loss per row, of shape {shape[:1]}, but returned shape "
                f"{written[0].shape}. Do not sum it; eta and y both have shape {shape}"
            )
        check_convex(written, label)
        self._check_unchanged()

    def row_loss(self, eta: Array) -> Array:
        if eta.ndim > self.y.ndim:
            return np.array([self.row_loss(each) for each in eta])
        return evaluate(self._rows, eta, self.row_weights)

    def expr(self, eta: Expression) -> Written:
        self._check_unchanged()
        rows, constraints = self._rows(eta)
        return self.row_weights @ rows, constraints

    def baseline(self, intercept: bool) -> Array:
        eta = super().baseline(False)
        return eta + best_intercept(self, eta) if intercept else eta

    @cached_property
    def unbounded_cause(self) -> str | None:  # type: ignore[override]
        return (
            "the rows are separated, and their loss falls for ever" if self.recession_signs().any() else None
        )

    def recession_signs(self) -> Array:
        """The rows whose loss tails off as the logistic does, and which way: found by trying."""
        signs = np.zeros(len(self))
        if self.outputs:
            return signs
        for sign in (1, -1):
            near, far, further = (self.row_loss(np.full(len(self), sign * eta)) for eta in (15.0, 20.0, 30.0))
            with np.errstate(invalid="ignore"):
                first_fall = near - far
                second_fall = far - further
            decays = (second_fall > 0) & (second_fall < 0.1 * first_fall)
            signs[decays & (first_fall < 1e-4)] = sign  # the logistic falls by 3e-7, then by 2e-9
        return signs

    def held_out(self, measure: str, eta: Callable[[Array], Array], train: Array, test: Array) -> Array:
        trained = self.take(train)
        tested = self.take(test)
        if measure != "deviance" or not (places := trained._shared_places()):
            return super().held_out(measure, eta, train, test)
        values = []
        for seen, unseen in zip(eta(train), eta(test), strict=True):
            best = best_auxiliaries(trained._rows, seen, trained.row_weights)[1]
            shared = {place: best[place] for place in places} if best else None
            values.append(tested.replaced(shared=shared).value(unseen) if shared else np.nan)
        return 2 * (np.array(values) - tested.saturated())

    def _shared_places(self) -> list[int]:
        """Which auxiliary variables all rows share: those that keep their shape when a row is added."""
        import cvxpy as cp

        own, longer = (
            auxiliaries(loss._rows(cp.Constant(np.ones(loss.y.shape))))
            for loss in (self, self.take(np.r_[: len(self), 0]))
        )
        if len(own) != len(longer):
            raise ValueError(
                f"{describe('CustomLoss', self.fn)} makes more variables for more rows, so those that all "
                "rows share cannot be told apart. Make one cp.Variable(len(y)) rather than one for each row"
            )
        return [place for place, variable in enumerate(own) if variable.shape == longer[place].shape]

    def _check_unchanged(self) -> None:
        import cvxpy as cp

        check_unchanged(self.fn, describe("CustomLoss", self.fn), cp.Variable(self.y.shape), self.y)

    def saturated(self) -> float:
        return self._least if self.has_least else 0.0

    @property
    def has_least(self) -> bool:
        """False if the loss falls without limit, as a linear one does."""
        return self._least > -np.inf

    @cached_property
    def _least(self) -> float:
        """The value with every eta free."""
        import cvxpy as cp

        eta = cp.Variable(self.y.size, name="eta")
        value, constraints = self.expr(cp.reshape(eta, self.y.shape, order="C"))
        start = self.baseline(True)
        cost = abs(float(self.value(start)))
        cost = cost if 0 < cost < np.inf else 1.0
        program = Program([value], constraints, {eta: float(np.std(self.y)) or 1.0}, cost / len(self))
        answer = solve(program.form([1.0]))
        if answer.verdict:
            return -np.inf
        least = float(self.value(program.value(answer, "eta").reshape(start.shape)))
        return least if 1e-9 * cost < abs(least) < np.inf else 0.0

    def _rows(self, eta: Expression) -> Written:
        import cvxpy as cp

        rows, constraints = as_written(self.fn(eta, self.y), "CustomLoss")
        if self.shared:
            given = {each.id for each in eta.variables()}
            variables = [each for each in auxiliaries((rows, constraints)) if each.id not in given]
            if any(variables[place].shape != value.shape for place, value in self.shared.items()):
                raise ValueError(
                    f"{describe('CustomLoss', self.fn)} gives a variable that all rows share another shape "
                    "on the held-out rows. Its shape must not depend on y"
                )
            constraints = [*constraints, *(variables[place] == value for place, value in self.shared.items())]
        return (cp.sum(rows, axis=1) if rows.ndim > 1 else rows), constraints


def frozen_loss(loss: Loss) -> Loss:
    """The loss as it is now: with a copy of a user's function, or of the attributes of a user's class."""
    if not (isinstance(loss, CustomLoss) or is_users_own(type(loss).__module__)):
        return loss
    given = ("y", "weights", "frequencies", "offset", "row_indexes")  # the loss has its own copy of these
    own = {name: value for name, value in vars(loss.replaced()).items() if name not in given}
    return loss.replaced(
        **{name: snapshot(v) if name == "fn" else snapshot([v])[0] for name, v in own.items()}
    )
