"""The baseline hazards of a Cox fit. They hold none of the training rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from riata._common.arrays import Array
from riata._common.times import Times
from riata.losses.cox import Cox
from riata.losses.labels import read_labels
from riata.losses.risk_sets import steps_passed


class BaselineHazard(NamedTuple):
    """H0 at each distinct event time. It is a step function, and 0 before the first."""

    times: Array
    cumulative_hazard: Array


@dataclass(frozen=True, eq=False)
class Hazards:
    """Breslow's estimates for a row with eta = 0, kept as logs."""

    steps: dict[Any, tuple[Array, Array]]  # the event times and log H0, by stratum; under None without strata
    time_scale: Times

    @classmethod
    def of(cls, loss: Cox, eta: Array) -> Self:
        sets = loss.replaced(ties="breslow").risk_sets
        jumps = np.log(sets.deaths) - sets.sums.logs(eta, sets.terms.nodes)
        labels = [None] if loss.stratum_labels is None else loss.stratum_labels.tolist()
        steps = {}
        for code in [0] if loss.strata is None else np.unique(loss.strata[loss.weights > 0]).tolist():
            part = slice(*np.searchsorted(sets.strata, [code, code + 1]))
            steps[labels[code]] = sets.times[part].copy(), np.logaddexp.accumulate(jumps[part])
        return cls(steps, loss.time_scale)

    def baseline(self) -> BaselineHazard | dict[Any, BaselineHazard]:
        hazards = {
            label: BaselineHazard(self.time_scale.shown(times), np.exp(logs))
            for label, (times, logs) in self.steps.items()
        }
        return hazards.get(None, hazards)

    def survival(self, eta: Array, times: Any, strata: Any) -> Array:
        """exp(-H0(t) exp(eta)): rows by times."""
        shape = np.shape(times)
        if len(shape) > 1 and shape[1:] != (1,):
            raise ValueError(f"times must be one-dimensional, but has shape {shape}")
        if strata is None and None not in self.steps:
            raise ValueError("strata is needed: the model was fitted with strata")
        if strata is not None and None in self.steps:
            raise ValueError("strata was given, but the model has no strata")
        given = np.array([strata])
        codes = np.zeros(len(eta), np.intp)
        if np.ndim(strata):
            given, codes = read_labels(strata, "strata", len(eta))
        curves = []
        for label in given.tolist():
            if label not in self.steps:
                raise ValueError(f"strata has the label {label!r}, which the model was not fitted on")
            steps, logs = self.steps[label]
            curves.append(np.append(-np.inf, logs)[steps_passed(steps, times, self.time_scale).ravel()])
        with np.errstate(over="ignore"):
            return np.exp(-np.exp(np.array(curves)[codes] + eta[:, None]))
