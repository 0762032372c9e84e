"""What every loss provides."""

import copy
import numbers
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp

from riata._common import checks
from riata._common.arrays import EPS, Array, Expression, Sparse, frozen
from riata._common.keywords import explains_keywords
from riata.losses.curvature import Curvature, Diagonal
from riata.losses.newton import minimise_along


class Loss:
    """The base class of the losses: a weighted mean over the rows.

        sum_i w_i row_loss(eta_i, y_i) / sum_i w_i

    Here eta_i = b0 + x_i'b + offset_i is the linear predictor of row i, and w_i is its weight times its
    frequency. Every method takes eta with shape (N,), or (N, K) for K outputs, behind any leading batch axes.

    To add a smooth loss, subclass this and write `row_loss` and `row_gradient` in NumPy, entry by entry
    against `self.y`; it then takes the fast path under every penalty. Add `row_curvature` for speed,
    `row_expr` for its cvxpy form, and `mean` if it has a link.

    Args:
        y: The response.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or one for each row.

    Attributes:
        weights: The w_i.

    Examples:
        >>> class LogCosh(ri.Loss):
        ...     def row_loss(self, eta):
        ...         return np.logaddexp(eta - self.y, self.y - eta) - np.log(2)
        ...     def row_gradient(self, eta):
        ...         return np.tanh(eta - self.y)
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> ri.lasso(X, LogCosh(y)).fit(0.1).coef.nonzero()[0]
        array([0, 1])
    """

    formula = "mean loss(eta, y)"
    latex = r"\operatorname{mean}_i\, \ell(\eta_i, y_i)"
    per_row: ClassVar[tuple[str, ...]] = ("y",)  # the attributes with an entry per row, which `take` slices
    measures: ClassVar[tuple[str, ...]] = ("deviance", "mse", "mae")
    smooth = True  # has `gradient` and `curvature`
    convex = True
    quadratic = False  # the curvature does not depend on eta
    takes_float32 = False  # `gradient` may be given a float32 eta, where single precision will do
    has_intercept = True  # False if adding a constant to eta changes nothing (Cox, Ordinal)
    relative = False  # True if predictions are relative to the average training row (Cox)
    symmetric = False  # True if adding a constant to a row of eta changes nothing (multinomial)
    # For kernels, under a canonical link: whether it is logistic rather than Poisson, and each row's last two
    # arguments of `logistic_derivatives` or `poisson_derivatives` in `elementary`.
    canonical: tuple[bool, Array, Array] | None = None
    classes: Array | None = None  # the labels, if y is categorical
    unbounded_cause: str | None = None  # for a loss that may have no minimum: the cause, as users are told it
    frequencies: Array | None = None  # None if each row stands for itself alone

    @explains_keywords
    def __init__(self, y: Any, *, weights: Any = None, frequencies: Any = None, offset: Any = None) -> None:
        given = {"y": y, "weights": weights, "frequencies": frequencies, "offset": offset}
        self.row_indexes = {name: checks.row_index(value) for name, value in given.items()}
        self.y = _without_rounding_noise(self.read_response(y))
        n = len(self.y)
        if n == 0:
            raise ValueError("y has no rows")
        self.weighted = weights is not None
        self.weights = frozen(np.ones(n)) if weights is None else _read_weights(weights, n)
        if frequencies is not None:
            self.frequencies = whole_numbers(frequencies, "frequencies", n)
            self.weights = frozen(self.weights * self.frequencies)
            if not self.weights.any():
                raise ValueError("frequencies is zero in every row of positive weight")
        self.offset = None if offset is None else self.read_offset(offset, n)

    def read_response(self, y: Any) -> Array:
        return checks.vector(y, "y")

    def read_offset(self, offset: Any, n: int) -> Array:
        if isinstance(offset, numbers.Real):
            offset = np.full((n, *self.outputs), offset)
        if not self.outputs:
            return checks.vector(offset, "offset", n)
        values = checks.finite(checks.floats(offset, "offset"), "offset")
        if values.shape != (n, *self.outputs):
            raise ValueError(f"offset must have shape {(n, *self.outputs)}, but has shape {values.shape}")
        return values

    def validate(self) -> None:
        """Raise ValueError if these rows, all of positive weight, cannot be fitted (one class, no events)."""

    def notes(self) -> list[str]:
        """What a summary must say of this loss beyond its formula."""
        return []

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} rows)"

    @property
    def outputs(self) -> tuple[int, ...]:
        """The shape of a row of eta: () or (K,)."""
        return self.y.shape[1:]

    @property
    def output_names(self) -> list[str]:
        if not self.outputs:
            return []
        return [str(label) for label in (range(*self.outputs) if self.classes is None else self.classes)]

    @cached_property
    def row_weights(self) -> Array:
        """The weight of each row in the objective."""
        return frozen(self.weights / self.weights.sum())

    @cached_property
    def entry_weights(self) -> Array:
        """`row_weights`, shaped to multiply eta."""
        return self.row_weights[:, None] if self.outputs else self.row_weights

    @cached_property
    def row_counts(self) -> Array:
        """How many rows each stands for: its frequency, or 1, or 0 if it has no weight."""
        return frozen((self.weights > 0) * (1.0 if self.frequencies is None else self.frequencies))

    @property
    def mean_weight(self) -> float:
        """The average weight, over all the rows that these stand for."""
        return float(self.weights.sum() / self.row_counts.sum())

    # The loss of each row.

    def row_loss(self, eta: Array) -> Array:
        """One loss per row: the K outputs of a row are summed."""
        raise NotImplementedError(f"{type(self).__name__} must define row_loss")

    def row_gradient(self, eta: Array) -> Array:
        raise NotImplementedError(f"{type(self).__name__} must define row_gradient")

    def row_curvature(self, eta: Array) -> Array:
        """The second derivative, or a stand-in where that is negative. By default, from differences."""
        step = 1e-5 * (1 + abs(eta))
        return np.maximum((self.row_gradient(eta + step) - self.row_gradient(eta - step)) / (2 * step), 0.0)

    def row_expr(self, eta: Expression) -> Expression:
        """`row_loss` in cvxpy."""
        raise NotImplementedError(self.not_dcp)

    # The loss of all rows: what solvers call.

    def value(self, eta: Array) -> Any:
        return self.row_loss(eta) @ self.row_weights

    def gradient(self, eta: Array) -> Array:
        return self.entry_weights * self.row_gradient(eta)

    def curvature(self, eta: Array) -> Curvature:
        """The Hessian at a single eta."""
        return Diagonal(np.multiply(self.row_curvature(eta), self.entry_weights, out=np.empty(eta.shape)))

    def curvature_after(self, eta: Array, expected: Array) -> Curvature:
        """What the next Newton step should use, if the last one `expected` that gradient at its end."""
        return self.curvature(eta)

    def expr(self, eta: Expression) -> tuple[Expression, list[Any]]:
        """`value` in cvxpy, with the constraints on any auxiliary variables."""
        return self.row_weights @ self.row_expr(eta), []

    @property
    def not_dcp(self) -> str | None:
        """Why the loss has no cvxpy form, or None if it has one."""
        kind = type(self)
        if kind.row_expr is Loss.row_expr and kind.expr is Loss.expr:
            return f"the loss {kind.__name__} has no DCP form"
        return None

    def conjugate(self, dual: Array) -> float | None:
        """The supremum over eta of <dual, eta> - value(eta), for the duality gap; None if unknown."""
        return None

    # For a loss that may have no minimum. It never rises along a recession direction: a change z in eta
    # that meets some constraints r'z >= 0.

    def recession_signs(self) -> Array:
        """A sum of all those r: +1 or -1 for a row whose loss falls for ever that way, else 0."""
        raise NotImplementedError(f"{type(self).__name__} must define recession_signs")

    def recession_constraints(self, change: Array) -> Sparse:
        """The r, over the flattened eta, that `change` comes nearest to breaking or breaks most."""
        signs = self.recession_signs()
        return sp.diags_array(np.where(signs == 0, -np.sign(change), signs), format="csr")

    def initial_intercept(self) -> Array:
        """Where the search for the null model starts."""
        return np.zeros(self.outputs) if self.offset is None else -(self.row_weights @ self.offset)

    @property
    def intercept_in_closed_form(self) -> bool:
        """Whether `initial_intercept` is the best one, to rounding."""
        return self.canonical is not None and self.offset is None

    def baseline(self, intercept: bool) -> Array:
        """The eta of the offset and, if there is one, the best intercept."""
        eta = np.zeros((len(self), *self.outputs)) if self.offset is None else self.offset
        if not intercept:
            return eta
        eta = eta + self.initial_intercept()
        if self.intercept_in_closed_form:
            return eta
        return eta + minimise_along(self, eta, np.ones((len(self), 1)))[0]

    def at(self, eta: Array) -> Self:
        """This loss with any parameter of its own (such as theta) fixed at its estimate given eta."""
        return self

    # Rows.

    def take(self, rows: Array) -> Self:
        """The loss of those rows."""
        names = (*self.per_row, "weights", "frequencies", "offset")
        present = (name for name in names if getattr(self, name) is not None)
        return self.replaced(**{name: frozen(getattr(self, name)[rows]) for name in present})

    def resampled(self, multiples: Array) -> Self:
        """The loss of a fold or a resample: each row's count is multiplied, to a whole number."""
        weights = frozen(self.weights * multiples)
        if self.frequencies is None and multiples.max() <= 1:
            return self.replaced(weights=weights)
        return self.replaced(weights=weights, frequencies=frozen(np.rint(self.row_counts * multiples)))

    def replaced(self, **attributes: Any) -> Self:
        """A copy with those attributes changed and nothing cached."""
        other = copy.copy(self)
        kind = type(self)
        for name in [name for name in vars(other) if isinstance(getattr(kind, name, None), cached_property)]:
            del vars(other)[name]
        vars(other).update(attributes)
        return other

    @property
    def fold_strata(self) -> Array | None:
        """An integer per row, such as its class, that cross-validation spreads evenly over the folds."""
        return None

    # Predictions and scores.

    def mean(self, eta: Array) -> Array:
        """The predicted mean response."""
        return eta

    def classify(self, eta: Array) -> Array:
        raise ValueError(f"kind='class' needs a classification loss, not {type(self).__name__}")

    def saturated(self) -> float:
        """The least value that any eta could reach."""
        return 0.0

    def deviance(self, eta: Array) -> Any:
        """Twice the excess of `value` over its least: the deviance per unit of weight."""
        return 2 * (self.value(eta) - self.saturated())

    def score(self, measure: str, eta: Array) -> Array:
        """One of `measures` on these rows, for each eta of a batch."""
        if measure == "deviance":
            return self.deviance(eta)
        errors = np.abs(self.y - self.mean(eta)) ** {"mse": 2, "mae": 1}[measure]
        return (errors.sum(axis=-1) if self.outputs else errors) @ self.row_weights

    def held_out(self, measure: str, eta: Callable[[Array], Array], train: Array, test: Array) -> Array:
        """The score of the `test` rows for each fit made on `train`; `eta(rows)` predicts any rows."""
        return self.take(test).score(measure, eta(test))


def _without_rounding_noise(y: Array) -> Array:
    """A response that is constant up to rounding, made constant: its rounding errors are no signal."""
    if getattr(y, "dtype", None) != np.float64 or not y.size:
        return y
    rounding = 8 * EPS * abs(y[0])
    if (abs(y[-1] - y[0]) > rounding).any() or (np.ptp(y, axis=0) > rounding).any():
        return y
    return frozen(np.broadcast_to(np.median(y, axis=0), y.shape).copy())


def _read_weights(weights: Any, n: int) -> Array:
    values = checks.nonnegative(checks.vector(weights, "weights", n), "weights")
    largest = values.max()
    if not largest:
        raise ValueError("weights are all zero")
    return values if 1e-100 < largest < 1e100 else frozen(values / largest)  # sums and squares must be finite


def whole_numbers(value: Any, name: str, length: int | None = None) -> Array:
    """Counts, as floats."""
    values = checks.nonnegative(checks.vector(value, name, length), name)
    whole = np.rint(values)
    if (fractional := abs(values - whole) > 1e-6 * np.maximum(whole, 1)).any():
        row = np.argmax(fractional)
        raise ValueError(f"{name} must be whole numbers, but row {row} is {values[row]:g}")
    return frozen(whole)


def clipped(values: Array, low: Any, high: Any, scale: Any = 1.0) -> Array | None:
    """`values` moved into the domain of a conjugate; None if that takes more than rounding at `scale`."""
    inside = np.clip(values, low, high)
    return inside if (abs(inside - values) <= 1e-12 * scale).all() else None
