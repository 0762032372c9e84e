"""Ordered classes: the proportional-odds model (McCullagh, 1980).

A row of class k lies between the thresholds t_(k-1) and t_k, where the outermost are infinite. With s the
softplus, s(z) = log(1 + exp(z)), its loss is

    -log[expit(t_k - eta) - expit(t_(k-1) - eta)]
        = s(eta - t_k) + s(t_(k-1) - eta) - log(1 - exp(t_(k-1) - t_k)).

That is jointly convex, so its least over the thresholds is convex in eta. Solvers see only that least.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.special import expit, logit

from riata._common.arrays import Array, Expression, Sparse, frozen
from riata._numerics.line_search import Line
from riata._numerics.newton import damped_newton
from riata.losses.curvature import Curvature
from riata.losses.elementary import softplus
from riata.losses.labels import declared_order, read_labels, single_class
from riata.losses.profiled import Profiled

MAX_CLASSES = 500  # each eta has a dense Hessian in the thresholds
MAX_STEPS = 200  # near separation, Newton's method moves a threshold by about 1 a step
FAR_INSIDE = -700.0  # stands for the infinite end of a class: exp of it is lost in any sum
TOLERANCE = 1e-14  # of the sum of the sizes of the terms in a threshold's gradient


class Ordinal(Profiled):
    """Ordered classes, by the proportional-odds model.

        P(y_i <= k) = expit(t_k - eta_i),    loss = -mean_i log P(y_i)

    Here eta_i = x_i'b + offset_i, the mean is weighted, and t_1 < ... < t_(K-1) are the thresholds between
    the K classes. They are never penalised, and take the place of the intercept; a fit has them as
    `thresholds`. A positive coefficient moves rows towards the later classes.

    Args:
        y: Numbers, or a pandas Categorical or Polars Enum, whose declared order holds.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or one for each row.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((80, 5))
        >>> stars = 1 + np.digitize(2 * X[:, 0] + rng.logistic(size=80), [-1, 0, 2])
        >>> fit = ri.lasso(X, ri.Ordinal(stars)).fit(0.1)
        >>> fit.support.tolist(), fit.thresholds.shape, fit.predict(X).shape
        ([0], (3,), (80, 4))
    """

    formula = "min_t -mean log[expit(t_y - eta) - expit(t_(y-1) - eta)]"
    latex = (
        r"\min_t -\operatorname{mean}_i \log[\operatorname{expit}(t_{y_i} - \eta_i)"
        r" - \operatorname{expit}(t_{y_i - 1} - \eta_i)]"
    )
    measures = ("deviance", "class", "misclassification", "mse", "mae")
    has_intercept = False
    unbounded_cause = "there is separation of the classes (perfect or quasi-complete)"
    classes: Array

    def read_response(self, y: Any) -> Array:
        self.classes, codes = read_labels(y, "y")
        count = len(self.classes)
        if count == 1:
            raise single_class(self.classes.tolist()[0], len(codes))
        if count > MAX_CLASSES:
            raise ValueError(
                f"y has {count:,} distinct values, but Ordinal takes at most {MAX_CLASSES} classes"
            )
        if count > 2 and isinstance(self.classes[0], str | bytes) and declared_order(y) is None:
            raise ValueError(
                "y is text, so the order of its classes is unknown: declare it, as in "
                "pd.Categorical(y, ['low', 'medium', 'high'], ordered=True)"
            )
        return codes

    def validate(self) -> None:
        if not self._masses.all():
            label = self.classes.tolist()[np.argmin(self._masses)]
            raise ValueError(f"class {label!r} of y has no rows of positive weight")

    def notes(self) -> list[str]:
        return [f"The classes are in the order {' < '.join(map(repr, self.classes.tolist()))}."]

    @property
    def thresholds(self) -> Array | None:
        return self.parameter

    @cached_property
    def _class_sums(self) -> Sparse:
        """K x N: the weighted sums over the rows of each class."""
        shape = (len(self.classes), len(self))
        return sp.csr_array((self.row_weights, (self.y, np.arange(len(self)))), shape)

    @cached_property
    def _masses(self) -> Array:
        return np.bincount(self.y, self.row_weights, len(self.classes))

    def _excesses(self, eta: Array, thresholds: Array) -> tuple[Array, Array]:
        """eta - t_k and t_(k-1) - eta: how far each row is past either end of its class."""
        edges = _edges(thresholds)
        return eta - edges[..., self.y + 1], edges[..., self.y] - eta

    def _row_losses(self, eta: Array, thresholds: Array) -> Array:
        above, below = self._excesses(eta, thresholds)
        narrowness = -np.log1p(-np.exp(-np.diff(_edges(thresholds))))
        sides = (frozen(np.ones(len(self))), frozen(np.zeros(len(self))))
        over, under = (softplus(np.maximum(excess, FAR_INSIDE), *sides) for excess in (above, below))
        return narrowness[..., self.y] + over + under

    def row_loss(self, eta: Array) -> Array:
        return self._row_losses(eta, self.parameter_at(eta))

    def row_gradient(self, eta: Array) -> Array:
        above, below = self._excesses(eta, self.parameter_at(eta))
        return expit(above) - expit(below)

    def row_curvature(self, eta: Array) -> Array:
        """With the thresholds held still."""
        above, below = self._excesses(eta, self.parameter_at(eta))
        return expit(above) * expit(-above) + expit(below) * expit(-below)

    def curvature(self, eta: Array) -> Curvature:
        if self.parameter is not None:
            return super().curvature(eta)
        found = self._derivatives(eta[None], self.parameter_at(eta)[None])
        rows = np.arange(len(self))
        places = (np.append(self.y + 1, self.y), np.append(rows, rows))
        values = np.append(found.upper_curvature * self.row_weights, found.lower_curvature * self.row_weights)
        cross = sp.csr_array((values, places), (len(self.classes) + 1, len(self)))[1:-1]
        diagonal = (found.upper_curvature + found.lower_curvature)[0] * self.row_weights
        return ThresholdCurvature(diagonal, cross, np.linalg.inv(found.hessian[0]))

    def _derivatives(self, etas: Array, thresholds: Array) -> "ThresholdDerivatives":
        above, below = map(expit, self._excesses(etas, thresholds))
        curvatures = (above * (1 - above), below * (1 - below))
        sums = [(self._class_sums @ each.T).T for each in (above, below, *curvatures)]
        upper, lower, upper_curved, lower_curved = sums
        # -log(1 - exp(-width)) has the slope -r and the curvature r (1 + r), for r = 1 / (exp(width) - 1).
        widths = np.diff(_edges(thresholds))
        r = np.exp(-widths) / -np.expm1(-widths)
        widening = self._masses * r
        coupling = widening * (1 + r)
        rising = (upper + widening)[:, :-1]  # t_k is the upper end of class k, and the lower end of the next
        falling = (lower + widening)[:, 1:]
        own = (upper_curved + coupling)[:, :-1] + (lower_curved + coupling)[:, 1:]

        count = thresholds.shape[1]
        hessian = np.zeros((len(etas), count, count))
        k = np.arange(count)
        hessian[:, k, k] = own * (1 + TOLERANCE) + TOLERANCE * (rising + falling) + np.finfo(float).tiny
        hessian[:, k[1:], k[:-1]] = hessian[:, k[:-1], k[1:]] = -coupling[:, 1:-1]
        return ThresholdDerivatives(falling - rising, falling + rising, hessian, *curvatures)

    def estimate(self, etas: Array) -> Array:
        """The best thresholds for each eta, by Newton's method on the sum of their losses."""
        centres = etas @ self.row_weights
        etas = etas - centres[:, None]
        # If eta were logistic too, eta plus the noise would have these quantiles.
        spreads = np.sqrt(1 + 3 / np.pi**2 * (etas**2 @ self.row_weights))
        start = spreads[:, None] * logit(np.cumsum(self._masses)[:-1])

        def evaluated(thresholds: Array) -> tuple[float, ThresholdIterate]:
            value = float(np.sum(self._row_losses(etas, thresholds) @ self.row_weights))
            return value, ThresholdIterate(thresholds, value, self._derivatives(etas, thresholds))

        def residual(now: ThresholdIterate) -> float:
            return float(np.fmax.reduce(abs(now.found.gradient) / now.found.size, axis=None, initial=0.0))

        def line(now: ThresholdIterate, _: float) -> Line[ThresholdIterate]:
            step = -np.linalg.solve(now.found.hessian, now.found.gradient[..., None])[..., 0]
            slope = float(np.sum(now.found.gradient * step))
            return Line(lambda length: evaluated(now.thresholds + length * step), now.value, slope)

        with np.errstate(all="ignore"):
            result = damped_newton(evaluated(start)[1], residual, line, tol=TOLERANCE, max_steps=MAX_STEPS)
        return result.state.thresholds + centres[:, None]

    def expr(self, eta: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        count = len(self.classes) - 1
        t = cp.Variable(count, name="thresholds")
        capped = np.flatnonzero(self.y < count)
        floored = np.flatnonzero(self.y > 0)
        loss = self.row_weights[capped] @ cp.logistic(eta[capped] - t[self.y[capped]])
        loss += self.row_weights[floored] @ cp.logistic(t[self.y[floored] - 1] - eta[floored])
        if count > 1:
            loss -= self._masses[1:-1] @ cp.log(1 - cp.exp(t[:-1] - t[1:]))
        return loss, []

    def recession_signs(self) -> Array:
        first, last = (self.y == code for code in (0, len(self.classes) - 1))
        return last / last.sum() - first / first.sum()

    def recession_constraints(self, change: Array) -> Sparse:
        # No row may overtake the lowest of the next class, nor fall behind the highest of the class before.
        order = np.lexsort((change, self.y))
        starts = np.searchsorted(self.y[order], np.arange(len(self.classes) + 1))
        lowest = order[starts[:-1]]
        highest = order[starts[1:] - 1]
        capped = np.flatnonzero(self.y < len(self.classes) - 1)
        floored = np.flatnonzero(self.y > 0)
        rows = sp.eye_array(len(self), format="csr")
        later = np.append(lowest[self.y[capped] + 1], floored)
        earlier = np.append(capped, highest[self.y[floored] - 1])
        return rows[later] - rows[earlier]

    @property
    def fold_strata(self) -> Array:
        return self.y

    def mean(self, eta: Array) -> Array:
        """The chance of each class, along a last axis."""
        return class_chances(self.parameter_at(eta), eta)

    def classify(self, eta: Array) -> Array:
        return self.classes[self.mean(eta).argmax(axis=-1)]

    def score(self, measure: str, eta: Array) -> Array:
        """Errors are counted in places: "mae" of the median class, and "mse" of the mean class."""
        if measure == "deviance":
            return self.deviance(eta)
        chances = self.mean(eta)
        if measure == "mse":
            return (chances @ np.arange(len(self.classes)) - self.y) ** 2 @ self.row_weights
        if measure == "mae":
            return abs((chances.cumsum(axis=-1) < 0.5).sum(axis=-1) - self.y) @ self.row_weights
        return (chances.argmax(axis=-1) != self.y) @ self.row_weights


def class_chances(thresholds: Array, eta: Array) -> Array:
    """expit(t_k - eta) - expit(t_(k-1) - eta) for each class k, as a product in which nothing cancels."""
    edges = _edges(thresholds)[..., None, :]
    eta = eta[..., None]
    return expit(edges[..., 1:] - eta) * expit(eta - edges[..., :-1]) * -np.expm1(-np.diff(edges))


def _edges(thresholds: Array) -> Array:
    """The thresholds, between minus and plus infinity."""
    edges = np.empty((*thresholds.shape[:-1], thresholds.shape[-1] + 2))
    edges[..., 0] = -np.inf
    edges[..., 1:-1] = thresholds
    edges[..., -1] = np.inf
    return edges


class ThresholdDerivatives(NamedTuple):
    """Of the loss in the thresholds, for each eta of a batch."""

    gradient: Array
    size: Array  # the sum of the sizes of the gradient's terms
    hessian: Array
    upper_curvature: Array  # of each row's s(eta - t_k)
    lower_curvature: Array  # of its s(t_(k-1) - eta)


class ThresholdIterate(NamedTuple):
    thresholds: Array
    value: float
    found: ThresholdDerivatives


class ThresholdCurvature(Curvature):
    """D - C' T^-1 C: the Schur complement left when the thresholds, with the Hessian T, follow eta."""

    def __init__(self, diagonal: Array, cross: Sparse, inverse: Array) -> None:
        self.diagonal = diagonal
        self.cross = cross
        self.inverse = inverse

    def apply(self, directions: Array) -> Array:
        flat = directions.reshape(-1, len(self.diagonal))
        followed = self.cross.T @ (self.inverse @ (self.cross @ flat.T))
        return self.diagonal * directions - followed.T.reshape(directions.shape)
