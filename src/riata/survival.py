"""Survival curves and tests that need no model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, ndtri

from riata import checks
from riata.arrays import Array
from riata.design.alignment import check_aligned
from riata.losses.cox import Cox
from riata.losses.labels import read_labels

MOST_GROUPS = 2_000  # in a log-rank test, whose covariance is dense


@dataclass(frozen=True, eq=False, repr=False)
class KaplanMeier:
    """The Kaplan-Meier estimate: a step function, which `curve(t)` evaluates at any times.

    Attributes:
        times: The distinct event times.
        at_risk, events: The number, or the weight, of rows at risk at each, and of its events.
        survival: The estimate at each: the product of 1 - events / at_risk so far.
        censored: The distinct times at which rows were censored.
    """

    times: Array
    at_risk: Array
    events: Array
    survival: Array
    censored: Array

    def __call__(self, times: Any) -> Any:
        times = checks.finite(checks.floats(times, "times"), "times")
        return np.append(1.0, self.survival)[np.searchsorted(self.times, times, "right")]

    @property
    def median(self) -> float:
        """The first time at which the estimate is at most 1/2; infinity if it never is."""
        return float(self.times[self.survival <= 0.5 + 1e-12].min(initial=np.inf))

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Pointwise confidence limits at `times`, from Greenwood's variance on the log(-log) scale."""
        z = ndtri((1 + checks.number(level, "level", 0, 1, strict=True)) / 2)
        with np.errstate(all="ignore"):
            variance = np.cumsum(self.events / (self.at_risk * (self.at_risk - self.events)))
            power = np.exp(np.nan_to_num(-z * np.sqrt(variance) / np.log(self.survival)))
            return self.survival**power, self.survival ** (1 / power)

    def plot(self, ax: Any = None, level: float | None = 0.95) -> Any:
        """Draw the curve, with ticks at censoring and a band at `level`; return the Matplotlib axes."""
        from riata.plot.survival import plot_curves

        return plot_curves({None: self}, ax, level)

    def __repr__(self) -> str:
        return f"KaplanMeier({self.events.sum():g} events at {len(self.times)} times, median {self.median:g})"


class KaplanMeierGroups(dict[Any, KaplanMeier]):
    """A `KaplanMeier` for each label of `by`."""

    def plot(self, ax: Any = None, level: float | None = 0.95) -> Any:
        """Draw all the curves on one pair of axes, and return it."""
        from riata.plot.survival import plot_curves

        return plot_curves(self, ax, level)


@dataclass(frozen=True, eq=False)
class LogRank:
    """A log-rank test. Under equal hazards `statistic` is chi-square with `df` degrees of freedom.

    Attributes:
        groups, observed, expected: Each label, its events, and the events that equal hazards would give it.
    """

    statistic: float
    pvalue: float
    df: int
    groups: Array
    observed: Array
    expected: Array


def kaplan_meier(
    time: Any, event: Any, by: Any = None, *, start: Any = None, weights: Any = None
) -> KaplanMeier | KaplanMeierGroups:
    """The Kaplan-Meier curve; with a label for each row in `by`, a dict of one curve for each label.

    `time`, `event`, `start` and `weights` are as for `Cox`. A weight counts as that many rows.
    """
    data = Cox(time, event, start, weights=weights)
    labels, codes = _groups(data, np.zeros(len(data)) if by is None else by)
    live = np.flatnonzero(data.weights)
    live = live[np.argsort(codes[live], kind="stable")]
    members = np.split(live, np.flatnonzero(np.diff(codes[live])) + 1)
    curves = KaplanMeierGroups({labels.item(codes[rows[0]]): _curve(data.take(rows)) for rows in members})
    return curves[0] if by is None else curves


def logrank(
    time: Any, event: Any, by: Any, *, start: Any = None, strata: Any = None, weights: Any = None
) -> LogRank:
    """Test whether the groups labelled in `by`, two or more, have the same hazard.

    The other arguments are as for `Cox`. Groups are compared within each stratum, and a weight counts as that
    many rows.
    """
    data = Cox(time, event, start, strata, weights=weights)
    labels, codes = _groups(data, by)
    if not 2 <= len(labels) <= MOST_GROUPS:
        raise ValueError(
            f"by must have at least two groups and at most {MOST_GROUPS:,}, but has {len(labels)}"
        )
    data.take(np.flatnonzero(data.weights)).validate()
    sets = data.risk_sets
    at_risk = np.array([sets.at_risk(codes == code) for code in range(len(labels))])
    total, deaths = at_risk.sum(axis=0), sets.deaths
    shares = at_risk / total
    observed, expected = np.bincount(codes, data.weights * data.event), shares @ deaths

    # At each event time the deaths are a hypergeometric draw from those at risk.
    spread = deaths * np.maximum(total - deaths, 0) / np.where(total > 1, total - 1, np.inf)
    variances, axes = np.linalg.eigh(np.diag(shares @ spread) - shares * spread @ shares.T)
    kept = variances > 1e-12 * spread.sum()
    statistic = float(np.sum(((observed - expected) @ axes[:, kept]) ** 2 / variances[kept]))
    df = int(kept.sum())
    return LogRank(statistic, float(chdtrc(df, statistic)) if df else 1.0, df, labels, observed, expected)


def _groups(data: Cox, by: Any) -> tuple[Array, Array]:
    check_aligned(data.row_indexes | {"by": checks.row_index(by)})
    return read_labels(by, "by", len(data))


def _curve(data: Cox) -> KaplanMeier:
    sets = data.risk_sets
    at_risk = np.maximum(sets.at_risk(np.ones(len(data), bool)), sets.deaths)
    survival = np.cumprod(1 - sets.deaths / at_risk)
    return KaplanMeier(sets.times, at_risk, sets.deaths, survival, np.unique(data.time[~data.event]))
