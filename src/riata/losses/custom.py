"""A loss that a user writes in cvxpy."""

from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, Expression, frozen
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
from riata.losses.bracket import best_intercept, response_scale
from riata.losses.curvature import Curvature
from riata.losses.newton import minimise_along

if TYPE_CHECKING:  # these import cvxpy, which is slow
    from riata.losses.formula.least import Least
    from riata.losses.formula.reading import Reading

MAX_IMBALANCE = 1e-9  # of the rows' slopes at the best intercept: their sum over their total size
MIN_LEAST = 1e-9  # of the loss at the best intercept: a least value nearer to 0 is 0


class CustomLoss(Loss):
    """Any convex loss that cvxpy can write.

        mean_i fn(eta, y)_i

    Here eta_i = b0 + x_i'b + offset_i is the linear predictor of row i, and the mean is weighted. A smooth
    loss, a piecewise-linear one and the 2-norm of the residuals take fast paths; `route` says which, and why.

    If `fn` returns a scalar, that is the whole loss, and no mean is taken. It cannot have `weights`. A fold
    passes it its own rows, and `frequencies` or a bootstrap sample pass it a row as often as that counts.

    An auxiliary variable whose shape does not depend on the number of rows, such as a scale, is a parameter
    of the loss: held-out rows are scored at its value on the training rows.

    Args:
        fn: `fn(eta, y, **data)` gives a cvxpy expression with one loss a row, or a scalar, or `(expression,
            constraints)` over auxiliary variables. A fold passes it fewer rows, so it must take whatever
            differs by row from `y` and `data`.
        y: The response. With K > 1 columns eta has K too, and `fn` may give a loss for each entry.
        data: Further arrays with an entry or a row for each row, by name. `fn` gets them as keywords.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or an array of the shape of eta.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> def insensitive(eta, y, margin):
        ...     return cp.pos(cp.abs(y - eta) - margin)
        >>> loss = ri.CustomLoss(insensitive, y, data={"margin": rng.uniform(0, 0.2, 60)})
        >>> fit = ri.lasso(X, loss).fit(0.1)
        >>> int(np.argmax(fit.coef)), fit.certificate.ok
        (0, True)
    """

    shared: dict[int, Array] | None = None  # the value of each variable that rows share, once it is fixed
    why_unread: str | None = None  # if the formula is to be used only as it is written
    data: Mapping[str, Array] = MappingProxyType({})

    @explains_keywords
    def __init__(
        self,
        fn: Callable[..., Any],
        y: Any,
        *,
        data: Mapping[str, Any] | None = None,
        weights: Any = None,
        frequencies: Any = None,
        offset: Any = None,
    ) -> None:
        self.fn = function(fn, "fn of CustomLoss")
        super().__init__(y, weights=weights, frequencies=frequencies, offset=offset)
        if not (data is None or hasattr(data, "keys")):
            raise TypeError(f"data must map names to arrays, such as {{'w': w}}, not {type(data).__name__}")
        given = {} if data is None else dict(data)
        self.data = {name: _read_data(name, values, len(self)) for name, values in given.items()}
        self.row_indexes |= {f"data[{name!r}]": checks.row_index(values) for name, values in given.items()}

    def read_response(self, y: Any) -> Array:
        return checks.response(y)

    def take(self, rows: Array) -> Self:
        data = {name: frozen(values[rows]) for name, values in self.data.items()}
        return super().take(rows).replaced(data=data)

    def validate(self) -> None:
        label = describe("CustomLoss", self.fn)
        shape = self.y.shape
        written = self._declared[1]
        if written[0].shape not in (shape, shape[:1], ()):
            raise ValueError(
                f"{label} must return one loss per row, of shape {shape[:1]}, or a scalar, but returned "
                f"shape {written[0].shape}; eta and y both have shape {shape}"
            )
        check_convex(written, label)
        each = self.weights / self.row_counts
        if not self.row_wise and np.ptp(each) > 1e-12 * each.max():
            raise ValueError(
                f"{label} returns a scalar, so weights= has no rows' losses to weigh. Pass the weights as "
                "data={'w': w} and use them in the function, or use frequencies= to repeat rows"
            )
        self._check_unchanged()

    @cached_property
    def _declared(self) -> tuple[Expression, Written]:
        """A variable for eta, and what `fn` makes of it."""
        import cvxpy as cp

        label = describe("CustomLoss", self.fn)
        eta = cp.Variable(self.y.shape, name="eta")
        with blamed(label, f"eta and y of shape {eta.shape} (it must work on any subset of the rows)"):
            result = self.fn(eta, self.y, **self.data)
        return eta, as_written(result, label)

    @property
    def row_wise(self) -> bool:
        """Whether `fn` gives a loss for each row, rather than a scalar."""
        return self._declared[1][0].ndim > 0

    # The formula, read.

    @cached_property
    def reading(self) -> "Reading":
        from riata.losses.formula.reading import read, unread

        if self.why_unread:
            return unread(self.why_unread)
        eta, written = self._declared
        written = written if self.row_wise else self._rows(eta)
        return read(written, eta, self.y, self.row_weights, response_scale(self))

    @property
    def route(self) -> str:
        """How this loss is solved, and why."""
        return self.reading.route

    def as_written(self) -> Self:
        """This loss with nothing read from its formula: cvxpy alone evaluates and solves it."""
        return self.replaced(why_unread="it is taken as written")

    @property
    def smooth(self) -> bool:  # type: ignore[override]
        return self.reading.smooth

    def row_loss(self, eta: Array) -> Array:
        """A loss that is no sum over the rows counts in full for each."""
        if eta.ndim > self.y.ndim:
            return np.array([self.row_loss(each) for each in eta]).reshape(*eta.shape[: -self.y.ndim], -1)
        if self.reading.function:
            return self.reading.function.values(eta).copy()
        if self.reading.root:
            return np.full(len(self), self.reading.root.value(eta))
        if self.row_wise:
            return evaluate(self._rows, eta, self.row_weights)
        return np.full(len(self), evaluate(self._rows, eta))

    def row_gradient(self, eta: Array) -> Array:
        return self._derivative(eta, 1)

    def row_curvature(self, eta: Array) -> Array:
        return self._derivative(eta, 2)

    def _derivative(self, eta: Array, order: int) -> Array:
        if not (self.smooth and self.reading.function):
            raise NotImplementedError(f"{describe('CustomLoss', self.fn)} is not smooth")
        if eta.ndim > self.y.ndim:
            return np.array([self._derivative(each, order) for each in eta])
        return self.reading.function.at(eta)[order].copy()

    def curvature(self, eta: Array) -> Curvature:
        from riata.losses.formula.rows import RowBlocks

        if self.reading.function and not self.reading.function.separable:
            return RowBlocks(self.row_weights[:, None, None] * self.row_curvature(eta))
        return super().curvature(eta)

    def expr(self, eta: Expression) -> Written:
        self._check_unchanged()
        rows, constraints = self._rows(eta)
        return (self.row_weights @ rows if self.row_wise else rows), constraints

    def conjugate(self, dual: Array) -> float | None:
        root = self.reading.root
        if root is None:
            return None
        inside = root.size((dual.T / root.weights).T) <= root.factor * (1 + 1e-12)
        return float(np.sum(dual * root.target)) - root.constant if inside else np.inf

    def baseline(self, intercept: bool) -> Array:
        return self._best_constant.copy() if intercept else super().baseline(False)

    @cached_property
    def _best_constant(self) -> Array:
        start = super().baseline(False)
        if self.smooth and (eta := self._newton_constant(start)) is not None:
            return eta
        start = start + best_intercept(self, start)
        refined = self._newton_constant(start) if self.smooth else None
        return start if refined is None else refined

    def _newton_constant(self, eta: Array) -> Array | None:
        """eta plus the best constant, if Newton's method finds that from here."""
        with np.errstate(all="ignore"):
            curvature = self.row_curvature(eta)
            if not (np.isfinite(self.value(eta)) and np.isfinite(curvature).all() and curvature.any()):
                return None
            eta = eta + minimise_along(self, eta, np.ones((len(self), 1)))[0]
            slopes = self.gradient(eta)
        return eta if abs(slopes.sum(axis=0)).max() <= MAX_IMBALANCE * abs(slopes).sum() else None

    @cached_property
    def _least_by_entry(self) -> "Least | None":
        from riata.losses.formula.least import least_by_entry

        function = self.reading.function
        if not (self.smooth and function and function.separable):
            return None
        start = self.y.ravel()
        for other in (np.zeros, np.ones, lambda _: self._best_constant.ravel()):
            with np.errstate(all="ignore"):
                value, slope, _ = function.by_entry(start)
                outside = ~np.isfinite(value + slope)
                if not outside.any():
                    return least_by_entry(function, start, response_scale(self))
            start = np.where(outside, other(len(start)), start)
        return None

    @cached_property
    def unbounded_cause(self) -> str | None:  # type: ignore[override]
        return (
            "the rows are separated, and their loss falls for ever" if self.recession_signs().any() else None
        )

    def recession_signs(self) -> Array:
        """The rows whose loss tails off as the logistic does, and which way."""
        return self._tails

    @cached_property
    def _tails(self) -> Array:
        signs = np.zeros(len(self))
        function = self.reading.function
        if self.outputs or self.reading.hinges or not (self.row_wise or function):
            return signs
        if function and function.analytic and self._least_by_entry:  # so it is nowhere exactly flat
            return self._least_by_entry.levels_off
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
        if measure != "deviance" or self.reading.function or not (places := trained._shared_places()):
            return super().held_out(measure, eta, train, test)
        values = []
        for seen, unseen in zip(eta(train), eta(test), strict=True):
            best = best_auxiliaries(trained._rows, seen, trained.row_weights if self.row_wise else 1.0)[1]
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

        label = describe("CustomLoss", self.fn)
        check_unchanged(self.fn, label, cp.Variable(self.y.shape), self.y, **self.data)

    def saturated(self) -> float:
        return self._least if self.has_least else 0.0

    @property
    def has_least(self) -> bool:
        """False if the loss falls without limit, as a linear one does."""
        return self._least > -np.inf

    @cached_property
    def _least(self) -> float:
        """The value with every eta free."""
        if self.reading.root:
            return self.reading.root.constant
        if self.reading.hinges:
            from riata.losses.formula.kinks import least_point

            return float(self.value(least_point(self.reading.hinges, self.y.size).reshape(self.y.shape)))
        if self._least_by_entry:
            return float(np.sum(self.row_weights @ self._least_by_entry.values.reshape(self.y.shape)))
        return self._least_by_cone_program()

    def _least_by_cone_program(self) -> float:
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
        return least if MIN_LEAST * cost < abs(least) < np.inf else 0.0

    def _rows(self, eta: Expression) -> Written:
        import cvxpy as cp

        given = self
        if not self.row_wise and (self.row_counts != 1).any():
            repeated = np.repeat(np.arange(len(self)), self.row_counts.astype(np.intp))
            given = self.take(repeated)
            eta = eta[repeated]
        rows, constraints = as_written(self.fn(eta, given.y, **given.data), "CustomLoss")
        if self.shared:
            outer = {each.id for each in eta.variables()}
            variables = [each for each in auxiliaries((rows, constraints)) if each.id not in outer]
            if any(variables[place].shape != value.shape for place, value in self.shared.items()):
                raise ValueError(
                    f"{describe('CustomLoss', self.fn)} gives a variable that all rows share another shape "
                    "on the held-out rows. Its shape must not depend on y"
                )
            constraints = [*constraints, *(variables[place] == value for place, value in self.shared.items())]
        return (cp.sum(rows, axis=1) if rows.ndim > 1 else rows), constraints


def _read_data(name: Any, values: Any, count: int) -> Array:
    """A frozen copy. Integers and truth values keep their type, so that they can serve as an index."""
    if not isinstance(name, str):
        raise TypeError(f"the names in data must be text, since they are keywords of fn, not {name!r}")
    label = f"data[{name!r}]"
    array = checks.finite(checks.floats(values, label), label)
    if array.shape[:1] != (count,):
        raise ValueError(f"{label} must have {count} rows, as y has, but has shape {array.shape}")
    kind = np.asarray(values).dtype.kind
    return frozen(array.astype(bool if kind == "b" else np.int64 if kind in "iu" else float))


def frozen_loss(loss: Loss) -> Loss:
    """The loss as it is now: with a copy of a user's function, or of the attributes of a user's class."""
    if not (isinstance(loss, CustomLoss) or is_users_own(type(loss).__module__)):
        return loss
    given: tuple[str, ...] = ("y", "weights", "frequencies", "offset", "row_indexes")  # already copies
    given += ("data",) * isinstance(loss, CustomLoss)
    own = {name: value for name, value in vars(loss.replaced()).items() if name not in given}
    return loss.replaced(
        **{name: snapshot(v) if name == "fn" else snapshot([v])[0] for name, v in own.items()}
    )
