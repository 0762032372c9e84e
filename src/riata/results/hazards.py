"""The baseline hazards of a Cox fit. They hold none of the training rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from riata import checks
from riata.arrays import Array
from riata.losses.cox import Cox
from riata.losses.labels import read_labels


class BaselineHazard(NamedTuple):
    """H0 at each distinct event time. It is a step function, and 0 before the first."""

    times: Array
    cumulative_hazard: Array


@dataclass(frozen=True, eq=False)
class Hazards:
    """Breslow's estimates, kept as logs: H0 can overflow if X = 0 is far from the data."""

    steps: dict[Any, tuple[Array, Array]]  # the event times and log H0, by stratum; under None without strata

    @classmethod
    def of(cls, loss: Cox, eta: Array) -> Self:
        sets = loss.replaced(ties="breslow").risk_sets
        jumps = np.log(sets.deaths) - sets.sums.logs(eta, sets.terms.nodes)
        labels = [None] if loss.stratum_labels is None else loss.stratum_labels.tolist()
        steps = {}
        for code in [0] if loss.strata is None else np.unique(loss.strata[loss.weights > 0]).tolist():
            part = slice(*np.searchsorted(sets.strata, [code, code + 1]))
            steps[labels[code]] = sets.times[part].copy(), np.logaddexp.accumulate(jumps[part])
        return cls(steps)

    def baseline(self) -> BaselineHazard | dict[Any, BaselineHazard]:
        hazards = {label: BaselineHazard(times, np.exp(logs)) for label, (times, logs) in self.steps.items()}
        return hazards.get(None, hazards)

    def survival(self, eta: Array, times: Any, strata: Any) -> Array:
        """exp(-H0(t) exp(eta)): rows by times."""
        times = checks.vector(np.atleast_1d(times), "times")
        if strata is None and None not in self.steps:
            raise ValueError("strata is needed: the model was fitted with strata")
        if strata is not None and None in self.steps:
            raise ValueError("strata was given, but the model has no strata")
        given, codes = np.array([strata]), np.zeros(len(eta), np.intp)
        if np.ndim(strata):
            given, codes = read_labels(strata, "strata", len(eta))
        curves = np.empty((len(given), len(times)))
        for curve, label in zip(curves, given.tolist(), strict=True):
            if label not in self.steps:
                raise ValueError(f"strata has the label {label!r}, which the model was not fitted on")
            steps, logs = self.steps[label]
            curve[:] = np.append(-np.inf, logs)[np.searchsorted(steps, times, "right")]
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(curves[codes] + eta[:, None]))
