"""The outcome of cross-validation over lam and a second parameter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata.results.cross_validation import CrossValidation, as_error
from riata.results.display import as_frame
from riata.results.fit import Fit
from riata.results.report import Report


def best_score(curve: CrossValidation) -> float:
    """NaN if the curve has no lam to choose."""
    if np.isnan(curve.mean).all():
        return np.nan
    return float(curve.mean[np.argmax(curve.lams == curve.lam_min)])


def best_curve(curves: Sequence[CrossValidation]) -> int:
    errors = as_error(np.array([best_score(curve) for curve in curves]), curves[0].measure)
    if np.isnan(errors).all():
        raise RuntimeError("no lam can be chosen: at each, some fit is not certified")
    return int(np.nanargmin(errors))


@dataclass(frozen=True, eq=False, repr=False)
class Tuning:
    """A curve of held-out scores for each value of a second parameter, all on the same folds.

    `cv_over` returns it.

    Attributes:
        parameter: Its name.
        values: The values tried.
        best_value: The value whose curve reaches the best score.
        lam_min: The lam at which it does.
        lam_1se: The largest lam on that curve within one standard error of the best score.
        lams: The lams of each value's curve.
        mean: The mean held-out scores, laid out like `lams`.
        se: Their standard errors.
        measure: What was scored.
        fit_min: The fit at the best value and `lam_min`, on all the data.
        fit_1se: The fit at the best value and `lam_1se`.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((40, 5))
        >>> y = 3 * X[:, 0] + 0.5 * rng.standard_normal(40)
        >>> tuning = ri.cv_over(lambda l1_ratio: ri.elastic_net(X, y, l1_ratio), [0.5, 1.0], folds=5)
        >>> tuning.parameter, len(tuning.mean), tuning.best_value in (0.5, 1.0)
        ('l1_ratio', 2, True)
    """

    parameter: str
    values: list[Any]
    _curves: list[CrossValidation]
    fit_min: Fit
    fit_1se: Fit

    @property
    def measure(self) -> str:
        return self._curves[0].measure

    @property
    def lams(self) -> list[Array]:
        """The lams of each value's curve; `mean` and `se` are laid out likewise."""
        return [curve.lams for curve in self._curves]

    @property
    def mean(self) -> list[Array]:
        return [curve.mean for curve in self._curves]

    @property
    def se(self) -> list[Array]:
        return [curve.se for curve in self._curves]

    @property
    def lost_folds(self) -> dict[int, str]:
        """For each fold that was left out of all the curves, its number and the reason."""
        return self._curves[0].lost_folds

    @property
    def lost_lams(self) -> list[Array]:
        """For each value, the lams at which a fold has no finite fit or score."""
        return [curve.lost_lams for curve in self._curves]

    def notes(self) -> list[str]:
        """What was lost, in words."""
        notes = self._curves[0].notes()[: bool(self.lost_folds)]
        for value, curve in zip(self.values, self._curves, strict=True):
            notes += [
                f"At {self.parameter}={value}, {note}" for note in curve.notes()[bool(self.lost_folds) :]
            ]
        return notes

    @property
    def best_index(self) -> int:
        """Which curve reaches the best score; the first, if several do."""
        return best_curve(self._curves)

    @property
    def best_value(self) -> Any:
        return self.values[self.best_index]

    @property
    def lam_min(self) -> float:
        return self._curves[self.best_index].lam_min

    @property
    def lam_1se(self) -> float:
        """The one-standard-error rule, along the curve of the best value."""
        return self._curves[self.best_index].lam_1se

    def plot(self, ax: Any = None) -> Any:
        """Draw each value's curve against lam, and return the Matplotlib axes.

        Args:
            ax: The axes to draw on; by default those of a new figure.
        """
        from riata.results.plot.selection import plot_tuning

        return plot_tuning(self, ax)

    def summary(self) -> str:
        """Each value's best lam and score, as text."""
        return self._report().text()

    def to_frame(self, backend: str | None = None) -> Any:
        """A row for each value and lam, as a data frame.

        Args:
            backend: "pandas", "polars" or "pyarrow"; by default the kind that X was, or else one installed.
        """
        values = [value for value, lams in zip(self.values, self.lams, strict=True) for _ in lams]
        curves = {"lam": self.lams, "mean": self.mean, "se": self.se}
        table = {self.parameter: values} | {name: np.concatenate(parts) for name, parts in curves.items()}
        return as_frame(table, self.fit_min.declaration, backend)

    def __repr__(self) -> str:
        chosen = f"{self.parameter}={self.best_value}, lam_min={self.lam_min:.4g}, lam_1se={self.lam_1se:.4g}"
        return f"Tuning({len(self.values)} values, {self.measure}, {chosen})"

    def _repr_html_(self) -> str:
        return self._report().html()

    def _report(self) -> Report:
        lams = [np.nan if np.isnan(curve.mean).all() else curve.lam_min for curve in self._curves]
        scores = list(map(best_score, self._curves))
        table = {self.parameter: self.values, "lam_min": lams, self.measure: scores}
        return Report([repr(self)], table, self.notes())
