"""Proportional hazards."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common import checks
from riata._common.arrays import Array, Expression, Sparse, frozen
from riata._common.keywords import explains_keywords
from riata._common.times import Times, merge_ties, read_times
from riata.losses.base import Loss
from riata.losses.cox_excess import excess_and_gradient
from riata.losses.curvature import Curvature
from riata.losses.labels import read_labels
from riata.losses.ranking import concordance
from riata.losses.risk_sets import RiskSets

NEAR_SATURATION = 1e-6  # an excess or a gradient below this would lose its digits to a subtraction


class Cox(Loss):
    """Proportional hazards: the negative log partial likelihood, per unit of weight.

        (1 / N) sum_(events i) [log sum_(j in R_i) exp(eta_j) - eta_i]

    That is its form with no ties and equal weights. Here eta_i = x_i'b + offset_i, N is the number of rows,
    and R_i holds those of i's stratum that are at risk at its time. There is no intercept: predictions are
    relative to the average training row.

    Args:
        time: When each row's event happened, or when it was censored: numbers, durations or dates. Only their
            order matters, and times that are equal up to rounding are tied.
        event: 1 or True for an event, 0 or False for censoring. A row censored at an event time is at risk.
        start: When each row entered; it is at risk in (start, time].
        strata: A label for each row. Each stratum has its own baseline hazard.
        ties: "efron" or "breslow". Under Efron's rule a row is one event whatever its weight, as in R's
            `coxph`; with `frequencies` it is that many tied events.
        weights: Non-negative row weights. Only their ratios matter; a zero weight deletes the row.
        frequencies: Whole numbers: each row stands for that many identical rows.
        offset: A fixed part of the linear predictor: one number, or one for each row.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> days = rng.exponential(np.exp(-X[:, 0]))
        >>> died = rng.random(60) < 0.8
        >>> fit = ri.lasso(X, ri.Cox(days, died)).fit(0.1)
        >>> int(np.argmax(fit.coef)), fit.certificate.ok
        (0, True)

    References:
        Cox (1972), Regression models and life-tables.
    """

    per_row = ("y", "event", "start", "strata")
    measures = ("deviance", "concordance")
    has_intercept = False
    relative = True
    unbounded_cause = "the partial likelihood is monotone (separation of the events from the others at risk)"
    stratum_labels: Array | None
    strata: Array | None  # each row's place among the labels
    time_scale: Times  # how the caller holds times; it has no values
    offset_centre = 0.0  # the mean offset of the training rows, which is taken off every offset

    @explains_keywords
    def __init__(
        self,
        time: Any,
        event: Any,
        start: Any = None,
        strata: Any = None,
        ties: str = "efron",
        *,
        weights: Any = None,
        frequencies: Any = None,
        offset: Any = None,
    ) -> None:
        self.ties = checks.choice(ties, "ties", ("efron", "breslow"))
        self.time_scale, stops, self.start = _read_intervals(time, start)
        super().__init__(stops, weights=weights, frequencies=frequencies, offset=offset)
        if self.offset is not None:
            self.offset_centre = float(self.row_weights @ self.offset)
            self.offset = frozen(self.offset - self.offset_centre)
        given = {"time": time, "event": event, "start": start, "strata": strata, "y": None}
        self.row_indexes |= {name: checks.row_index(value) for name, value in given.items()}
        n = len(self)
        self.event = _read_events(event, n)
        self.stratum_labels = None
        self.strata = None
        if strata is not None:
            self.stratum_labels, self.strata = read_labels(strata, "strata", n)
        self.formula = f"(1/N) sum_events [log sum_(at risk) exp(eta) - eta] ({ties.capitalize()} ties)"
        self.latex = (
            r"\tfrac1N \sum_{i\,\mathrm{event}} [\log \sum_{j \in R_i} e^{\eta_j} - \eta_i]"
            rf"_{{\mathrm{{{ties.capitalize()}}}}}"
        )

    def read_response(self, y: Any) -> Array:
        return y

    def read_offset(self, offset: Any, n: int) -> Array:
        return frozen(super().read_offset(offset, n) - self.offset_centre)

    def validate(self) -> None:
        if not self.event.any():
            raise ValueError("there are no events: event is 0 (censored) in every row of positive weight")

    @property
    def time(self) -> Array:
        return self.y

    @cached_property
    def risk_sets(self) -> RiskSets:
        """With weights that average 1 over the rows, so that the loss does not depend on their scale."""
        weights = self.weights / self.mean_weight
        copies = self.row_counts if self.ties == "efron" else None
        return RiskSets(self.y, self.event, weights, self.start, self.strata, copies)

    @cached_property
    def _death_weights(self) -> Array:
        return self.row_weights * self.event

    def value(self, eta: Array) -> Any:
        if eta.ndim > 1:
            return np.array([self.value(each) for each in eta])
        value = self.risk_sets.sums.value(eta) - eta @ self._death_weights
        if value - self._minimum < NEAR_SATURATION and self.risk_sets.event.any():
            return self._minimum + np.float64(excess_and_gradient(self.risk_sets, eta)[0])
        return value

    def gradient(self, eta: Array) -> Array:
        gradient = self.risk_sets.sums.gradient(eta) - self._death_weights
        row, small = self._sentinel_death
        if abs(gradient[..., row]).min() < small:
            for index in np.ndindex(eta.shape[:-1]):
                if abs(gradient[index]).sum() < NEAR_SATURATION:
                    gradient[index] = excess_and_gradient(self.risk_sets, eta[index])[1]
        return gradient

    @cached_property
    def _sentinel_death(self) -> tuple[int, float]:
        """A death, and a size that its gradient is below near saturation. It spares a pass over the rest."""
        row = int(np.argmax(self._death_weights))
        return row, NEAR_SATURATION * (self._death_weights[row] > 0)

    def curvature(self, eta: Array) -> Curvature:
        return self.risk_sets.sums.curvature(eta)

    def expr(self, eta: Expression) -> tuple[Expression, list[Any]]:
        logs, constraints = self.risk_sets.sums.expr(eta)
        return logs - self._death_weights @ eta, constraints

    def saturated(self) -> float:
        return self._minimum

    @cached_property
    def _minimum(self) -> float:
        # At best the deaths of each time, with equal eta, outweigh all the others at risk.
        terms = self.risk_sets.terms
        return float(terms.counts @ np.log(terms.shares * self.risk_sets.deaths[terms.times]))

    def recession_signs(self) -> Array:
        unweighted = self.replaced(weights=np.ones(len(self)), frequencies=None)
        return -len(self) * unweighted.gradient(np.zeros(len(self)))

    def recession_constraints(self, change: Array) -> Sparse:
        # An event must keep up with the highest row of its risk set.
        sets = self.risk_sets
        dead = np.flatnonzero(self.event)
        rivals = np.empty(len(sets.times), np.intp)
        rivals[sets.terms.times] = sets.sums.highest_rows(change, sets.terms.nodes)
        rivals = rivals[sets.last[dead]]
        if sets.nested:  # the neighbours' rules imply all of those, and only the worst is kept, for its size
            worst = np.argsort(change[dead] - change[rivals])[:1]
            dead = dead[worst]
            rivals = rivals[worst]
        leaders, followers = sets.neighbours
        entries = sp.eye_array(len(self), format="csr")
        return entries[np.append(dead, leaders)] - entries[np.append(rivals, followers)]

    @property
    def fold_strata(self) -> Array:
        return self.event.astype(np.intp)

    def mean(self, eta: Array) -> Array:
        """The risk, relative to that of the average training row."""
        return np.exp(eta)

    def score(self, measure: str, eta: Array) -> Array:
        if measure == "concordance":
            sets = self.risk_sets
            return concordance(eta, sets.first, sets.last, sets.event, self.row_weights)
        return super().score(measure, eta)

    def held_out(self, measure: str, eta: Callable[[Array], Array], train: Array, test: Array) -> Array:
        if measure != "deviance":
            return super().held_out(measure, eta, train, test)
        # A small fold has poor risk sets of its own, so score what it adds to the training rows' deviance.
        rows = np.concatenate([train, test])
        etas = eta(rows)
        both = self.take(rows)
        trained = self.take(train)
        added = both.deviance(etas) * both.weights.sum()
        added -= trained.deviance(etas[..., : len(train)]) * trained.weights.sum()
        return added / self.weights[test].sum()


def _read_intervals(time: Any, start: Any) -> tuple[Times, Array, Array | None]:
    """The scale of the times, then the stops and the starts on it. Those equal up to rounding are tied."""
    stops = read_times(time, "time")
    n = len(stops.values)
    if not n:
        raise ValueError("time has no rows")
    scale = replace(stops, values=np.empty(0))
    if start is None:
        return scale, stops.merged().values, None
    starts = read_times(start, "start", n, like=stops)
    merged = merge_ties(np.append(starts.values, stops.values), max(starts.eps, stops.eps))
    if (empty := merged[:n] >= merged[n:]).any():
        row = np.argmax(empty)
        first, last = scale.shown(merged[[row, n + row]])
        raise ValueError(f"start must precede time, but row {row} is ({first}, {last}]")
    return scale, frozen(merged[n:].copy()), frozen(merged[:n].copy())


def _read_events(event: Any, n: int) -> Array:
    values = checks.vector(event, "event", n)
    if (odd := (values != 0) & (values != 1)).any():
        row = np.argmax(odd)
        raise ValueError(f"event must be 1 (an event) or 0 (censored), but row {row} is {values[row]:g}")
    return frozen(values == 1)
