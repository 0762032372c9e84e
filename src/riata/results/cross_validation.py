"""The outcome of cross-validation."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Array
from riata.results import display
from riata.results.fit import Fit
from riata.results.path import Path

HIGHER_IS_BETTER = ("auc", "concordance")


def choose_lams(lams: Array, error: Array, se: Array) -> tuple[int, int]:
    """The index of the least error, and of the largest lam within one standard error of it."""
    order = np.argsort(-lams, kind="stable")  # so that a tie goes to the stronger penalty
    best = order[np.nanargmin(error[order])]
    return int(best), int(order[np.argmax(error[order] <= error[best] + se[best])])


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """Held-out scores along a path.

    Attributes:
        path: The fits on all the data.
        measure: What was scored.
        scores: The score of each fold (rows) at each lam; NaN where the fold's fit is not certified.
        fold_weights: The total weight of each fold's held-out rows.
    """

    path: Path
    measure: str
    scores: Array
    fold_weights: Array

    @property
    def lams(self) -> Array:
        return self.path.lams

    @cached_property
    def mean(self) -> Array:
        """The mean score, with folds weighted by `fold_weights`."""
        return np.average(self.scores, axis=0, weights=self.fold_weights)

    @cached_property
    def se(self) -> Array:
        """The standard error of `mean`, from the spread between folds."""
        with np.errstate(invalid="ignore", over="ignore"):
            spread = np.average((self.scores - self.mean) ** 2, axis=0, weights=self.fold_weights)
        return np.sqrt(spread / max(len(self.scores) - 1, 1))

    @property
    def lam_min(self) -> float:
        """The lam with the best mean score. A lam with any uncertified fit is never chosen."""
        return float(self.lams[self._chosen[0]])

    @property
    def lam_1se(self) -> float:
        """The largest lam whose mean score is within one standard error of the best."""
        return float(self.lams[self._chosen[1]])

    @cached_property
    def fit_min(self) -> Fit:
        return self.path[self._chosen[0]]

    @cached_property
    def fit_1se(self) -> Fit:
        return self.path[self._chosen[1]]

    def fit(self, rule: str = "min") -> Fit:
        """`fit_min` or `fit_1se`, by the rule's name: "min" or "1se"."""
        return self.fit_min if checks.choice(rule, "rule", ("min", "1se")) == "min" else self.fit_1se

    def plot(self, ax: Any = None) -> Any:
        """Draw the mean score and its standard error against lam, and return the Matplotlib axes."""
        from riata.plot.cross_validation import plot_cross_validation

        return plot_cross_validation(self, ax)

    def summary(self) -> str:
        """The two chosen lams and their scores, as text."""
        return display.cv_report(self).text()

    def to_frame(self, backend: str | None = None) -> Any:
        """A row a lam, as a data frame."""
        return display.cv_frame(self, backend)

    def __repr__(self) -> str:
        chosen = f"lam_min={self.lam_min:.4g}, lam_1se={self.lam_1se:.4g}"
        return f"CrossValidation({len(self.scores)} folds, {self.measure}, {chosen})"

    def _repr_html_(self) -> str:
        return display.cv_report(self).html()

    @cached_property
    def _chosen(self) -> tuple[int, int]:
        error = -self.mean if self.measure in HIGHER_IS_BETTER else self.mean
        error = np.where(self.path.kkt <= self.path.tol, error, np.nan)
        if np.isnan(error).all():
            raise RuntimeError("no lam can be chosen: at each, some fit is not certified")
        return choose_lams(self.lams, error, self.se)
