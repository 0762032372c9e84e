"""Several classes, in the symmetric form."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import entr, xlog1py

from riata._common import checks
from riata._common.arrays import Array, Expression, Sparse, frozen
from riata._numerics.exponential import exp_in_place
from riata.losses.base import Loss, clipped
from riata.losses.curvature import Softmax
from riata.losses.elementary import softmax_slope
from riata.losses.labels import read_labels, single_class

MAX_ENTRIES = 500_000_000  # rows times classes: 4 GB for each array shaped like eta


class Multinomial(Loss):
    """Logistic regression for K classes, in the symmetric form.

        mean_i [log sum_k exp(eta_ik) - eta_(i, y_i)]

    Here eta_ik = b0_k + x_i'b_k + offset_ik, y_i is the class of row i, and the mean is weighted. All K
    columns b_k are penalised, and the intercepts sum to 0.

    Args:
        y: A label for each row. Column k of the coefficients belongs to the k-th label: in the order of a
            categorical y, or else sorted. Or a matrix or frame with a column for each class, and a single 1
            in each row.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or an array of the shape of eta.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = (X[:, :3] + rng.gumbel(size=(60, 3))).argmax(axis=1)
        >>> fit = ri.lasso(X, ri.Multinomial(y)).fit(0.05)
        >>> fit.coef.shape, fit.predict(X).shape
        ((5, 3), (60, 3))
    """

    formula = "mean [logsumexp_k eta_k - eta_y]"
    latex = r"\operatorname{mean}_i\, [\log \sum_k e^{\eta_{ik}} - \eta_{i y_i}]"
    measures = ("deviance", "class", "misclassification", "mse", "mae")
    symmetric = True
    takes_float32 = True
    unbounded_cause = "there is separation of the classes (perfect or quasi-complete)"
    classes: Array

    def read_response(self, y: Any) -> Array:
        shape = np.shape(y)
        wide = len(shape) == 2 and shape[1] > 1
        self.classes, codes = _read_indicators(y) if wide else read_labels(y, "y")
        if len(self.classes) == 1:
            raise single_class(self.classes.tolist()[0], len(codes))
        if len(self.classes) * len(codes) > MAX_ENTRIES:
            raise ValueError(
                f"y has {len(self.classes):,} classes in {len(codes):,} rows; "
                f"the limit on their product is {MAX_ENTRIES:,}"
            )
        if self.classes.dtype.kind == "f" and len(self.classes) > len(codes) / 2 and (self.classes % 1).any():
            raise ValueError(f"y looks continuous ({len(self.classes)} distinct values), not like classes")
        return frozen((codes[:, None] == np.arange(len(self.classes))).astype(float))

    def validate(self) -> None:
        counts = self.y.sum(axis=0)
        labels = self.classes.tolist()
        if counts.max() == len(self):
            raise single_class(labels[np.argmax(counts)], len(self))
        if not counts.all():
            raise ValueError(f"class {labels[np.argmin(counts)]!r} of y has no rows of positive weight")

    # Sums over the classes run fastest with the classes on the slow axis, so the work is done on (K, N).

    @cached_property
    def _masses(self) -> Array:
        return np.ascontiguousarray(self.y.T * self.row_weights)

    def row_loss(self, eta: Array) -> Array:
        relative = _below_largest(eta)
        place = ..., self.fold_strata, np.arange(len(self))
        own = relative[place]
        relative[place] = -np.inf
        # log(exp(own) + others) - own, in a form that keeps the digits of a tiny loss
        return np.log1p(np.expm1(own) + exp_in_place(relative).sum(axis=-2)) - own

    def row_gradient(self, eta: Array) -> Array:
        return softmax_slope(eta, np.ones(len(self)), np.ascontiguousarray(self.y.T))

    def gradient(self, eta: Array) -> Array:
        return softmax_slope(eta, self.row_weights, self._masses)

    def curvature(self, eta: Array) -> Softmax:
        return Softmax(self.mean(eta), self.row_weights)

    def row_expr(self, eta: Expression) -> Expression:
        import cvxpy as cp

        return cp.log_sum_exp(eta, axis=1) - cp.sum(cp.multiply(self.y, eta), axis=1)

    def conjugate(self, dual: Array) -> float:
        chances = clipped(self.y + dual / self.entry_weights, 0, 1)
        if chances is None or clipped(chances.sum(axis=1), 1, 1) is None:
            return np.inf
        others = chances * (1 - self.y)  # the chance of a row's own class is 1 less these
        rest = np.minimum(others.sum(axis=1), 1.0)
        return -float(self.row_weights @ (entr(others).sum(axis=1) - xlog1py(1 - rest, -rest)))

    def initial_intercept(self) -> Array:
        logs = np.log(self.row_weights @ self.y) + super().initial_intercept()
        return logs - logs.mean()

    def recession_signs(self) -> Array:
        return len(self.classes) * self.y - 1

    def recession_constraints(self, change: Array) -> Sparse:
        # A row's own class must keep up with the best of the others.
        rival = np.where(self.y == 1, -np.inf, change).argmax(axis=1)
        first = np.arange(len(self)) * len(self.classes)
        entries = sp.eye_array(self.y.size, format="csr")
        return entries[first + self.fold_strata] - entries[first + rival]

    @cached_property
    def fold_strata(self) -> Array:
        return self.y.argmax(axis=1)

    def mean(self, eta: Array) -> Array:
        rows, classes = eta.shape[-2:]
        return softmax_slope(eta, np.ones(rows), np.zeros((classes, rows)))

    def classify(self, eta: Array) -> Array:
        return self.classes[eta.argmax(axis=-1)]

    def score(self, measure: str, eta: Array) -> Array:
        if measure in ("class", "misclassification"):
            return (eta.argmax(axis=-1) != self.fold_strata) @ self.row_weights
        return super().score(measure, eta)


def _read_indicators(y: Any) -> tuple[Array, Array]:
    values = checks.floats(y, "y")
    codes = values.argmax(axis=1)
    places = np.arange(values.shape[1])
    if (odd := (values != (codes[:, None] == places)).any(axis=1)).any():
        raise ValueError(
            f"y, as a matrix, needs a single 1 among zeros in each row, but row {np.argmax(odd)} differs; "
            "give counts as a row for each class, with frequencies"
        )
    return frozen(np.array(getattr(y, "columns", places))), codes


def _below_largest(eta: Array) -> Array:
    """A new (K, N) array of each row of eta less its largest entry."""
    relative = np.array(eta.swapaxes(-1, -2), dtype=float, order="C")
    relative -= relative.max(axis=-2, keepdims=True)
    return relative
