"""The outcome of cross-validation."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array
from riata._common.pickling import Result, Withheld, refuse_without_rows
from riata.results import display
from riata.results.fit import Fit
from riata.results.path import Path
from riata.results.report import Report

HIGHER_IS_BETTER = ("auc", "concordance")
MAX_LISTED = 10


def as_error(scores: Array, measure: str) -> Array:
    """Scores with the sign that makes lower better."""
    return -scores if measure in HIGHER_IS_BETTER else scores


def listed(numbers: list[int]) -> str:
    return ", ".join(map(str, numbers[:MAX_LISTED])) + ", ..." * (len(numbers) > MAX_LISTED)


def lost_note(lost: dict[int, str], total: int, kind: str) -> list[str]:
    """A sentence on the folds or resamples that were left out, if there are any."""
    if not lost:
        return []
    first = min(lost)
    return [
        f"{len(lost)} of {total} {kind}s were left out for want of a finite fit or score "
        f"({listed(sorted(lost))}). In {kind} {first}, {lost[first]}."
    ]


def choose_lams(lams: Array, error: Array, se: Array) -> tuple[int, int]:
    """The index of the least error, and of the largest lam within one standard error of it."""
    order = np.argsort(-lams, kind="stable")  # so that a tie goes to the stronger penalty
    best = order[np.nanargmin(error[order])]
    return int(best), int(order[np.argmax(error[order] <= error[best] + se[best])])


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Result):
    """Held-out scores along a path, and the lams that they choose, as `Model.cv` returns them.

    Attributes:
        lams: The values of lam that were scored.
        mean: The mean held-out score at each lam.
        se: Its standard error.
        lam_min: The lam with the best mean score.
        lam_1se: The largest lam within one standard error of that score.
        fit_min: The `Fit` at `lam_min`, on all the data.
        fit_1se: The `Fit` at `lam_1se`.
        predictions: Each row's held-out prediction at `lam_min`.
        path: The fits on all the data.
        measure: What was scored.
        scores: The score of each fold that was kept (rows) at each lam; NaN where the fold has no certified
            fit or no finite score.
        fold_weights: The total weight of each such fold's held-out rows.
        repeats: How often a held-out row is held out, on average.
        lost_folds: For each fold that was left out, its number and the reason.
        lost_lams: The lams at which a fold that was kept has no finite fit or score. None is ever chosen.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((40, 5))
        >>> y = 3 * X[:, 0] + 0.5 * rng.standard_normal(40)
        >>> cv = ri.lasso(X, y).cv(folds=5)
        >>> cv.scores.shape == (5, len(cv.lams)), cv.lam_1se >= cv.lam_min
        (True, True)
        >>> 0 in cv.fit_1se.support
        True
    """

    path: Path
    measure: str
    scores: Array
    fold_weights: Array
    repeats: float = 1.0
    lost_folds: dict[int, str] = field(default_factory=dict)
    lost_lams: Array = field(default_factory=lambda: np.zeros(0))
    cause: str | None = None  # of the lost lams, unless a default path merely saturated
    open_ended: bool = False  # the grid went on down for as long as that paid
    single_rows: bool = False  # some fold holds out one row, which its score and weight would give away
    predictor: Any = None  # from decreasing lams to the held-out predictions at the last

    withheld = ("predictor",)
    saved = ("mean", "se", "n_folds")

    @cached_property
    def n_folds(self) -> int:
        """The number of folds that were kept."""
        return len(self.scores)

    @property
    def lams(self) -> Array:
        return self.path.lams

    @cached_property
    def mean(self) -> Array:
        """The mean score, with folds weighted by `fold_weights`."""
        return np.average(self.scores, axis=0, weights=self.fold_weights)

    @cached_property
    def se(self) -> Array:
        """The standard error of `mean`, from the spread between folds. Repeated folds count once."""
        with np.errstate(invalid="ignore", over="ignore"):
            spread = np.average((self.scores - self.mean) ** 2, axis=0, weights=self.fold_weights)
        distinct = self.n_folds / self.repeats
        return np.sqrt(spread / (distinct - 1 if distinct > 1 else 1))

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

    @cached_property
    def predictions(self) -> Array:
        """Each row's mean response at `lam_min`, as predicted by the fold that held it out.

        A row that several folds held out has their average, and one that none did has NaN. The folds are
        fitted again on first use, so this needs the training data, and a pickle does not hold it.
        """
        if isinstance(self.predictor, Withheld):
            refuse_without_rows()
        return self.predictor(np.unique(self.lams[self.lams >= self.lam_min])[::-1])

    def fit(self, rule: str = "min") -> Fit:
        """`fit_min` or `fit_1se`.

        Args:
            rule: "min" or "1se".
        """
        return self.fit_min if checks.choice(rule, "rule", ("min", "1se")) == "min" else self.fit_1se

    def plot(self, ax: Any = None) -> Any:
        """Draw the mean score and its standard error against lam, and return the Matplotlib axes.

        Args:
            ax: The axes to draw on; by default those of a new figure.
        """
        from riata.results.plot.cross_validation import plot_cross_validation

        return plot_cross_validation(self, ax)

    def summary(self) -> str:
        """The two chosen lams and their scores, as text."""
        return self._report().text()

    def to_frame(self, backend: str | None = None) -> Any:
        """A row a lam, as a data frame.

        Args:
            backend: "pandas", "polars" or "pyarrow"; by default the kind that X was, or else one installed.
        """
        return display.cv_frame(self, backend)

    def notes(self) -> list[str]:
        """What was lost, in words."""
        notes = lost_note(self.lost_folds, self.n_folds + len(self.lost_folds), "fold")
        lams = self.lost_lams
        if self.cause and len(lams):
            span = f"from {lams.max():.4g} to {lams.min():.4g}" if len(lams) > 1 else f"{lams[0]:.4g}"
            notes.append(f"{len(lams)} lam(s) were left out ({span}): {self.cause}.")
        elif "no finite fit" in (self.path.stopped or "") and self.lam_min == self.lams[-1]:
            notes.append(f"The best score is at the last lam, {self.lam_min:.4g}: {self.path.stopped}.")
        return notes

    def without_folds(self, lost: dict[int, str]) -> "CrossValidation":
        """The same result with more folds left out.

        Args:
            lost: For each such fold, its number and the reason.
        """
        numbers = np.setdiff1d(np.arange(self.n_folds + len(self.lost_folds)), list(self.lost_folds))
        kept = ~np.isin(numbers, list(lost))
        if not kept.any():
            raise ValueError(f"no fold has a finite fit and score under every model: {lost[min(lost)]}")
        return replace(
            self,
            scores=self.scores[kept],
            fold_weights=self.fold_weights[kept],
            lost_folds=self.lost_folds | lost,
        )

    def _report(self) -> Report:
        report = display.cv_report(self)
        return replace(report, below=[*report.below, *self.notes()])

    def __getstate__(self) -> dict[str, Any]:
        withheld = ("scores", "fold_weights") if self.single_rows else ()
        return super().__getstate__() | dict.fromkeys(withheld, Withheld())

    def __repr__(self) -> str:
        chosen = f"lam_min={self.lam_min:.4g}, lam_1se={self.lam_1se:.4g}"
        return f"CrossValidation({self.n_folds} folds, {self.measure}, {chosen})"

    def _repr_html_(self) -> str:
        return self._report().html()

    @cached_property
    def _chosen(self) -> tuple[int, int]:
        error = as_error(self.mean, self.measure)
        error = np.where(self.path.kkt <= self.path.tol, error, np.nan)
        if np.isnan(error).all():
            raise RuntimeError("no lam can be chosen: at each, some fit is not certified")
        return choose_lams(self.lams, error, self.se)
