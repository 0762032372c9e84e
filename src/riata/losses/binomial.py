"""Two classes, or counts of successes."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import entr, xlog1py

from riata._common import checks
from riata._common.arrays import Array, Expression, frozen
from riata._common.keywords import explains_keywords
from riata._common.times import merge_ties
from riata.losses.base import Loss, clipped, whole_numbers
from riata.losses.curvature import Curvature, Diagonal
from riata.losses.elementary import logistic_density, softplus, softplus_slope
from riata.losses.labels import single_class, two_classes
from riata.losses.links import LINKS
from riata.losses.ranking import area_under_curve


class Binomial(Loss):
    """Logistic regression, and the other links for two classes.

        -mean_i [y_i log F(eta_i) + (1 - y_i) log(1 - F(eta_i))]

    Here eta_i = b0 + x_i'b + offset_i is the linear predictor of row i, and the mean is weighted. y_i is 1
    for a success and 0 for a failure, or the row's share of successes. F is the inverse link: for the logit,
    F(eta) = 1 / (1 + exp(-eta)).

    Args:
        y: Any two labels, of which the later is the success: in the order of a categorical y, or else in
            sorted order. Or, with `trials`, the number of successes in each row. Or the share of
            successes, between 0 and 1; `weights` may then be in proportion to the trials.
        trials: The number of trials, for each row or for all. A row counts once for each of its trials.
        link: "logit"; "probit", where F is the normal distribution function; "cloglog", 1 - exp(-exp(eta));
            or "cauchit", 1/2 + arctan(eta) / pi, whose loss is not convex.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or one for each row.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = np.where(3 * X[:, 0] > rng.logistic(size=60), "yes", "no")
        >>> fit = ri.lasso(X, ri.Binomial(y)).fit(0.1)
        >>> fit.predict([[2, 0, 0, 0, 0], [-2, 0, 0, 0, 0]], kind="class").tolist()
        ['yes', 'no']
    """

    measures = ("deviance", "class", "misclassification", "auc", "mse", "mae")
    unbounded_cause = "there is separation of the classes (perfect or quasi-complete)"
    per_row = ("y", "trials")
    classes: Array
    trials: Array | None = None

    @explains_keywords
    def __init__(
        self,
        y: Any,
        trials: Any = None,
        link: str = "logit",
        *,
        weights: Any = None,
        frequencies: Any = None,
        offset: Any = None,
    ) -> None:
        self.link = checks.choice(link, "link", LINKS)
        self.counted = trials is not None
        self.proportions = _are_proportions(y, weights is not None)
        super().__init__(y, weights=weights, frequencies=frequencies, offset=offset)
        if self.counted:
            self.row_indexes["trials"] = checks.row_index(trials)
            self.trials = trials = _read_trials(trials, self.y)
            self.y = frozen(self.y / np.maximum(trials, 1))
            self.weights = frozen(self.weights * trials)
            if not self.weights.any():
                raise ValueError("trials is zero in every row of positive weight")
        self.convex = link != "cauchit"
        self.takes_float32 = link == "logit"
        if link == "logit":
            self.formula = "mean [log(1 + exp(eta)) - y eta]"
            self.latex = r"\operatorname{mean}_i\, [\log(1 + e^{\eta_i}) - y_i \eta_i]"
        else:
            self.formula = f"-mean [y log F + (1 - y) log(1 - F); F = {LINKS[link].formula}]"
            self.latex = (
                r"-\operatorname{mean}_i\, [y_i \log F_i + (1 - y_i) \log(1 - F_i)]"
                rf"_{{F = {LINKS[link].latex}}}"
            )

    def read_response(self, y: Any) -> Array:
        if self.counted:
            self.classes = frozen(np.arange(2))
            return whole_numbers(y, "y (the counts of successes)")
        if self.proportions:
            self.classes = frozen(np.arange(2))
            return checks.vector(y, "y")
        advice = "use Multinomial or Ordinal for more, or pass trials if y counts successes"
        self.classes, codes = two_classes(y, "Binomial", advice)
        return frozen(codes.astype(float))

    def validate(self) -> None:
        for code, label in enumerate(self.classes.tolist()):
            if (self.y == code).all():
                raise single_class(label, len(self))

    def notes(self) -> list[str]:
        if self.counted or self.proportions:
            return []
        failure, success = self.classes.tolist()
        return [f"The model is of the chance of {success!r}, against {failure!r}."]

    def row_loss(self, eta: Array) -> Array:
        link = LINKS[self.link]
        return self._mixed(eta, link.failure_loss, link.success_loss)

    def row_gradient(self, eta: Array) -> Array:
        link = LINKS[self.link]
        return self._mixed(eta, link.failure_slope, link.success_slope)

    def row_curvature(self, eta: Array) -> Array:
        link = LINKS[self.link]
        return self._mixed(eta, link.failure_curvature, link.success_curvature)

    def _mixed(self, eta: Array, *parts: Callable[[Array], Array]) -> Array:
        """(1 - y) failure(eta) + y success(eta), each computed only on the rows where it counts."""
        total = np.zeros(eta.shape)
        for part, (rows, shares) in zip(parts, self._outcomes, strict=True):
            total[..., rows] += shares * part(eta[..., rows])
        return total

    @cached_property
    def _outcomes(self) -> list[tuple[Array, Array]]:
        return [(np.flatnonzero(shares), shares[shares > 0]) for shares in (1 - self.y, self.y)]

    # The logit link is on the solvers' hot path, and has kernels of its own.

    @cached_property
    def _masses(self) -> tuple[Array, Array]:
        """The weight of each row's failures, and of its successes."""
        return self.row_weights * (1 - self.y), self.row_weights * self.y

    @property
    def canonical(self) -> tuple[bool, Array, Array] | None:  # type: ignore[override]
        return (True, *self._masses) if self.link == "logit" else None

    def value(self, eta: Array) -> Any:
        return softplus(eta, *self._masses).sum(axis=-1) if self.link == "logit" else super().value(eta)

    def gradient(self, eta: Array) -> Array:
        return softplus_slope(eta, *self._masses) if self.link == "logit" else super().gradient(eta)

    def curvature(self, eta: Array) -> Curvature:
        if self.link != "logit":
            return super().curvature(eta)
        return Diagonal(logistic_density(eta) * self.row_weights)

    @property
    def not_dcp(self) -> str | None:
        return None if self.link == "logit" else f"the {self.link} link has no DCP form"

    def row_expr(self, eta: Expression) -> Expression:
        import cvxpy as cp

        return super().row_expr(eta) if self.not_dcp else cp.logistic(eta) - cp.multiply(self.y, eta)

    def conjugate(self, dual: Array) -> float | None:
        if self.link != "logit":
            return None
        slopes = dual / self.row_weights
        rarer = clipped(np.minimum(self.y + slopes, (1 - self.y) - slopes), 0, 1)  # keeps a tiny one's digits
        return np.inf if rarer is None else -self._entropy(rarer)

    def saturated(self) -> float:
        return self._entropy(self.y) if self.counted or self.proportions else 0.0

    def _entropy(self, chance: Array) -> float:
        return float(self.row_weights @ (entr(chance) - xlog1py(1 - chance, -chance)))

    def initial_intercept(self) -> Array:
        failures, successes = (mass.sum() for mass in self._masses)
        if self.link == "logit" and min(failures, successes) > 0:
            return np.log(successes) - np.log(failures) + super().initial_intercept()
        share = np.clip(successes / (successes + failures), 1e-15, 1 - 1e-15)
        return LINKS[self.link].quantile(share) + super().initial_intercept()

    def recession_signs(self) -> Array:
        return (self.y == 1).astype(float) - (self.y == 0)

    @property
    def fold_strata(self) -> Array:
        return (self.y > (0 if self.y.mean() < 0.5 else 1 - 1e-12)).astype(np.intp)  # has the rarer outcome?

    def mean(self, eta: Array) -> Array:
        return LINKS[self.link].chance(eta)

    def classify(self, eta: Array) -> Array:
        return self.classes[self._succeeds(eta).astype(np.intp)]

    def _succeeds(self, eta: Array) -> Array:
        return eta > LINKS[self.link].quantile(0.5)

    def score(self, measure: str, eta: Array) -> Array:
        if measure == "auc":
            return area_under_curve(eta, *self._masses)
        if measure in ("class", "misclassification"):
            return np.abs(self.y - self._succeeds(eta)) @ self.row_weights
        return super().score(measure, eta)


def _are_proportions(y: Any, weighted: bool) -> bool:
    """Whether y holds shares. With no weights, just two distinct values are two labels."""
    values = np.asarray(y)
    if values.dtype.kind != "f" or not (((values >= 0) & (values <= 1)).all() and (values % 1).any()):
        return False
    return weighted or len(np.unique(merge_ties(values, float(np.finfo(values.dtype).eps)))) != 2


def _read_trials(trials: Any, successes: Array) -> Array:
    n = len(successes)
    trials = whole_numbers(np.full(n, trials) if np.ndim(trials) == 0 else trials, "trials", n)
    if (successes > trials).any():
        row = np.argmax(successes > trials)
        raise ValueError(f"y exceeds trials at row {row}: {successes[row]:g} successes of {trials[row]:g}")
    return trials
