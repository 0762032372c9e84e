"""What a fit shows that depends on its loss."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from riata._common.arrays import Array
from riata.losses.cox import Cox
from riata.results.hazards import BaselineHazard, Hazards


class ClassViews:
    loss: Any

    @property
    def classes(self) -> Array:
        """The labels of a classification loss, in their declared order or else sorted.

        With two, the model predicts the second's chance.
        """
        return self.loss.classes


class ThetaViews:
    loss: Any

    @property
    def theta(self) -> float:
        """The shape of a negative binomial fit, given or estimated: the variance is mu + mu^2 / theta."""
        return self.loss.theta


class ThresholdViews:
    loss: Any

    @property
    def thresholds(self) -> Array:
        """The K - 1 increasing thresholds t of an ordinal fit: P(y <= k) = expit(t_k - x'b - offset)."""
        return self.loss.thresholds


class ZeroInflationViews:
    loss: Any

    @property
    def zero_probability(self) -> float:
        """The estimated chance of an extra zero in a zero-inflated fit."""
        return self.loss.zero_probability


class CoxViews:
    if TYPE_CHECKING:  # what `Fit` provides
        declaration: Any
        solution: Any
        predict: Any

    saved = ("_hazards",)

    @property
    def ties(self) -> str:
        """The rule for tied events: "efron" or "breslow"."""
        return self.declaration.loss.ties

    def baseline_hazard(self) -> BaselineHazard | dict[Any, BaselineHazard]:
        """Breslow's cumulative hazard H0, for the average training row; by stratum, if there are strata."""
        return self._hazards.baseline()

    def survival(
        self, X: Any, times: Any, strata: Any = None, offset: Any = None, *, unseen: str = "error"
    ) -> Array:
        """The chance exp(-H0(t) exp(eta)) that each row of X outlives each time: rows by times.

        Args:
            X: New rows.
            times: Numbers, durations or dates, like those that the model was fitted on.
            strata: The stratum of each row, or one for all, if the model has strata.
            offset: As for `predict`.
            unseen: As for `predict`.
        """
        return self._hazards.survival(self.predict(X, offset, "link", unseen=unseen), times, strata)

    def concordance(
        self, X: Any = None, time: Any = None, event: Any = None, *, unseen: str = "error", **more: Any
    ) -> float:
        """Harrell's C of a Cox fit: on the rows of X with their `time` and `event`, or on the training rows.

        Args:
            X: New rows.
            time: When each had its event or was censored.
            event: Whether it had its event.
            unseen: As for `predict`.
            **more: `start`, `strata`, `weights`, `frequencies` and `offset`, as `Cox` takes them.
        """
        loss = self.declaration.loss
        if X is None and time is None and event is None and not more:
            return float(loss.score("concordance", self._training_link))
        if X is None or time is None or event is None:
            raise ValueError(
                "concordance needs X, time and event together, or no argument for the training rows"
            )
        loss = Cox(time, event, **more)
        eta = self.predict(X, more.get("offset"), "link", unseen=unseen)
        if len(eta) != len(loss):
            raise ValueError(f"X has {len(eta)} rows, but time has {len(loss)}")
        return float(loss.score("concordance", eta))

    @cached_property
    def _training_link(self) -> Array:
        return self.declaration.link_at_rows(self.solution, np.arange(len(self.declaration.loss)))[0]

    @cached_property
    def _hazards(self) -> Hazards:
        return Hazards.of(self.declaration.loss, self._training_link)
