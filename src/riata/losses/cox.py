"""Proportional hazards."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata import checks
from riata.arrays import Array, Expression, Sparse, frozen
from riata.losses.base import Loss
from riata.losses.curvature import Curvature
from riata.losses.labels import read_labels
from riata.losses.ranking import concordance
from riata.losses.risk_sets import RiskSets


class Cox(Loss):
    """The negative log partial likelihood, per unit of weight. There is no intercept.

    Args:
        time: When each row's event happened, or when it was censored. Only the order of the times matters.
        event: 1 or True for an event, 0 or False for censoring. A row censored at an event time is at risk.
        start: When each row entered; it is at risk in (start, time].
        strata: A label for each row. Each stratum has its own baseline hazard.
        ties: "efron" or "breslow". Under Efron's rule, weights that are all whole numbers are repeated rows,
            whose events tie. Under other weights each row is one event, and only their ratios matter.
    """

    per_row = ("y", "event", "start", "strata", "single")
    measures = ("deviance", "concordance")
    has_intercept = False
    runaway = "the partial likelihood is monotone (separation of the events from the others at risk)"
    stratum_labels: Array | None
    strata: Array | None  # each row's place among the labels
    single: Array  # the weight of one subject of each row; a resample multiplies only `weights`

    def __init__(
        self,
        time: Any,
        event: Any,
        start: Any = None,
        strata: Any = None,
        ties: str = "efron",
        *,
        weights: Any = None,
        offset: Any = None,
    ) -> None:
        self.ties = checks.choice(ties, "ties", ("efron", "breslow"))
        super().__init__(time, weights=weights, offset=offset)
        given = {"time": time, "event": event, "start": start, "strata": strata, "y": None}
        self.row_indexes |= {name: checks.row_index(value) for name, value in given.items()}
        n = len(self)
        self.single = self.weights if (self.weights % 1).any() else frozen(np.ones(n))
        self.event = _read_events(event, n)
        self.start = None if start is None else checks.vector(start, "start", n)
        if self.start is not None and (self.start >= self.y).any():
            row = np.argmax(self.start >= self.y)
            raise ValueError(f"start must precede time, but row {row} is ({self.start[row]}, {self.y[row]}]")
        self.stratum_labels, self.strata = (
            (None, None) if strata is None else read_labels(strata, "strata", n)
        )
        rule = f"{ties.capitalize()} ties"
        if ties == "efron" and not np.isin(self.weights, (0, 1)).all():
            rule += (
                "; each row is one event" if self.single is self.weights else "; weights are repeated rows"
            )
        self.formula = f"(1/N) sum_events [log sum_(at risk) exp(eta) - eta] ({rule})"
        self.latex = (
            r"\tfrac1N \sum_{i\,\mathrm{event}} [\log \sum_{j \in R_i} e^{\eta_j} - \eta_i]"
            rf"_{{\mathrm{{{ties.capitalize()}}}}}"
        )

    def read_response(self, y: Any) -> Array:
        if not len(time := checks.vector(y, "time")):
            raise ValueError("time has no rows")
        return time

    def validate(self) -> None:
        if not self.event.any():
            raise ValueError("there are no events: event is 0 (censored) in every row of positive weight")

    @property
    def time(self) -> Array:
        return self.y

    @cached_property
    def risk_sets(self) -> RiskSets:
        copies = None
        if self.ties == "efron":
            copies = np.maximum(np.rint(self.weights / np.where(self.single > 0, self.single, 1.0)), 1.0)
        return RiskSets(self.y, self.event, self.weights, self.start, self.strata, copies)

    @cached_property
    def _death_weights(self) -> Array:
        return self.row_weights * self.event

    def value(self, eta: Array) -> Any:
        return self.risk_sets.sums.value(eta) - eta @ self._death_weights

    def gradient(self, eta: Array) -> Array:
        return self.risk_sets.sums.gradient(eta) - self._death_weights

    def curvature(self, eta: Array) -> Curvature:
        return self.risk_sets.sums.curvature(eta)

    def expr(self, eta: Expression) -> tuple[Expression, list[Any]]:
        logs, constraints = self.risk_sets.sums.expr(eta)
        return logs - self._death_weights @ eta, constraints

    def saturated(self) -> float:
        # At best the deaths of each time, with equal eta, outweigh all the others at risk.
        terms = self.risk_sets.terms
        return float(terms.counts @ np.log(terms.shares * self.risk_sets.deaths[terms.times]))

    def escapes(self) -> Array:
        ones = np.ones(len(self))
        return -len(self) * self.replaced(weights=ones, single=ones).gradient(np.zeros(len(self)))

    def tightest_rules(self, change: Array) -> Sparse:
        # An event must keep up with the highest row of its risk set.
        sets, dead = self.risk_sets, np.flatnonzero(self.event)
        rivals = np.empty(len(sets.times), np.intp)
        rivals[sets.terms.times] = sets.sums.highest_rows(change, sets.terms.nodes)
        entries = sp.eye_array(len(self), format="csr")
        return entries[dead] - entries[rivals[sets.last[dead]]]

    @property
    def fold_strata(self) -> Array:
        return self.event.astype(np.intp)

    def mean(self, eta: Array) -> Array:
        """The relative risk."""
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
        etas, both, trained = eta(rows), self.take(rows), self.take(train)
        added = both.deviance(etas) * both.weights.sum()
        added -= trained.deviance(etas[..., : len(train)]) * trained.weights.sum()
        return added / self.weights[test].sum()


def _read_events(event: Any, n: int) -> Array:
    values = checks.vector(event, "event", n)
    if (odd := (values != 0) & (values != 1)).any():
        row = np.argmax(odd)
        raise ValueError(f"event must be 1 (an event) or 0 (censored), but row {row} is {values[row]:g}")
    return frozen(values == 1)
