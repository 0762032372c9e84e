"""Survival curves and tests that need no model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtri

from riata._common import checks
from riata._common.arrays import Array
from riata._common.docstrings import inherits_args
from riata._common.keywords import explains_keywords
from riata._common.times import Times
from riata.data.alignment import check_aligned
from riata.losses.cox import Cox
from riata.losses.labels import read_labels
from riata.losses.risk_sets import steps_passed

MAX_GROUPS = 2_000  # in a log-rank test, whose covariance is dense


class RowsByTime(NamedTuple):
    """The distinct times at which rows enter, or leave, and the weight of those that do."""

    times: Array
    weights: Array

    @classmethod
    def of(cls, times: Array, weights: Array) -> "RowsByTime":
        distinct, place = np.unique(times, return_inverse=True)
        return cls(distinct, np.bincount(place, weights))


@dataclass(frozen=True, eq=False, repr=False)
class KaplanMeier:
    """The Kaplan-Meier estimate: a step function, which `curve(t)` evaluates at any times.

    Attributes:
        at_risk, events: The number of rows at risk at each of `times`, and of its events. With `weights`
            they are weighted numbers, for weights that average 1.
        survival: The estimate at each: the product of 1 - events / at_risk so far.
    """

    at_risk: Array
    events: Array
    survival: Array
    _variance: Array  # of log(survival)
    _steps: Array  # the event times, as floats on `_scale`
    _censored: Array
    _scale: Times
    _entries: RowsByTime | None
    _exits: RowsByTime

    @property
    def times(self) -> Array:
        """The distinct event times: numbers, durations or dates, as they were given."""
        return self._scale.shown(self._steps)

    @property
    def censored(self) -> Array:
        """The distinct times at which rows were censored."""
        return self._scale.shown(self._censored)

    def __call__(self, times: Any) -> Any:
        return np.append(1.0, self.survival)[steps_passed(self._steps, times, self._scale)]

    @property
    def median(self) -> Any:
        """The first time at which the estimate is at most 1/2; infinity, or NaT, if it never is."""
        reached = self.times[self.survival <= 0.5 + 1e-12]
        if self._scale.kind == "number":
            return float(reached[0]) if len(reached) else np.inf
        return reached[0] if len(reached) else np.array("NaT", reached.dtype)[()]

    def interval(self, level: float = 0.95) -> tuple[Array, Array]:
        """Pointwise confidence limits at `times`, from Greenwood's variance on the log(-log) scale."""
        z = ndtri((1 + checks.number(level, "level", 0, 1, strict=True)) / 2)
        with np.errstate(all="ignore"):
            power = np.exp(np.nan_to_num(-z * np.sqrt(self._variance) / np.log(self.survival)))
            return self.survival**power, self.survival ** (1 / power)

    def plot(self, ax: Any = None, level: float | None = 0.95, at_risk: bool = True) -> Any:
        """Draw the curve, with ticks at censoring and a band at `level`; return the Matplotlib axes.

        With `at_risk`, a table of the numbers at risk stands under them.
        """
        from riata.results.plot.survival import plot_curves

        return plot_curves({None: self}, ax, level, at_risk)

    def __repr__(self) -> str:
        median = f"{self.median:g}" if self._scale.kind == "number" else self.median
        return f"KaplanMeier({self.events.sum():g} events at {len(self.times)} times, median {median})"


class KaplanMeierGroups(dict[Any, KaplanMeier]):
    """A `KaplanMeier` for each label of `by`."""

    def plot(self, ax: Any = None, level: float | None = 0.95, at_risk: bool = True) -> Any:
        """Draw all the curves on one pair of axes, and return it. The arguments are as for one curve."""
        from riata.results.plot.survival import plot_curves

        return plot_curves(self, ax, level, at_risk)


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


@explains_keywords
def kaplan_meier(
    time: Any, event: Any, by: Any = None, *, start: Any = None, weights: Any = None, frequencies: Any = None
) -> KaplanMeier | KaplanMeierGroups:
    """The Kaplan-Meier estimate of the chance of surviving past each time, from censored data.

        S(t) = product over event times t_k <= t of (1 - d_k / n_k)

    d_k is the number of events at t_k, and n_k the number of rows at risk just before it.

    Args:
        time: When each row's event or censoring came: numbers, durations or dates.
        event: For each row, 1 or True if its event was seen, and 0 or False if it was censored.
        by: A label for each row, to get a curve for each label.
        start: When each row came under observation, if entry was delayed.
        weights: Relative weights of the rows: only their ratios matter.
        frequencies: How many identical rows each row stands for.

    Returns:
        A curve to call at any times, with `times`, `survival`, `median`, `interval()` and `plot()`.
            With `by`, a dict of curves, which has `plot()` too.

    Examples:
        >>> import riata as ri
        >>> curve = ri.kaplan_meier(time=[1, 2, 3, 4], event=[1, 0, 1, 1])
        >>> curve([0.5, 1, 3]), curve.median
        (array([1.   , 0.75 , 0.375]), 3.0)

    References:
        Kaplan and Meier (1958). Nonparametric estimation from incomplete observations. JASA 53.
    """
    data = _read(time, event, start, None, weights, frequencies)
    labels, codes = _groups(data, np.zeros(len(data)) if by is None else by)
    live = np.flatnonzero(data.weights)
    live = live[np.argsort(codes[live], kind="stable")]
    members = np.split(live, np.flatnonzero(np.diff(codes[live])) + 1)
    curves = KaplanMeierGroups({labels.item(codes[rows[0]]): _curve(data.take(rows)) for rows in members})
    return curves[0] if by is None else curves


@explains_keywords
@inherits_args(kaplan_meier)
def logrank(
    time: Any,
    event: Any,
    by: Any,
    *,
    start: Any = None,
    strata: Any = None,
    weights: Any = None,
    frequencies: Any = None,
) -> LogRank:
    """The log-rank test of whether two or more groups have the same hazard.

        statistic = (O - E)' V^+ (O - E)

    O counts each group's events. E is what it would get if the events at each time were shared in proportion
    to the rows then at risk, and V^+ is the pseudo-inverse of the covariance of O - E. Under equal hazards
    the statistic is about chi-square, with one degree of freedom fewer than there are groups.

    Args:
        by: The label of each row's group.
        strata: A label for each row. Groups are compared within each stratum.

    Returns:
        The `statistic`, `df` and `pvalue`, and the `observed` and `expected` events of each of the `groups`.

    Examples:
        >>> import riata as ri
        >>> test = ri.logrank(time=[1, 2, 3, 4, 5, 6], event=[1, 1, 1, 1, 0, 1], by=list("aaabbb"))
        >>> test.observed, test.expected.round(2), round(test.pvalue, 3)
        (array([3., 2.]), array([1.15, 3.85]), 0.025)

    References:
        Mantel (1966). Evaluation of survival data and two new rank order statistics arising in its
        consideration. Cancer Chemotherapy Reports 50.
    """
    data = _read(time, event, start, strata, weights, frequencies)
    labels, codes = _groups(data, by)
    if not 2 <= len(labels) <= MAX_GROUPS:
        raise ValueError(
            f"by must have at least two groups and at most {MAX_GROUPS:,}, but has {len(labels)}"
        )
    data.take(np.flatnonzero(data.weights)).validate()
    sets = data.risk_sets
    squares = _squared_weights(data)
    total = sets.at_risk(data.weights)
    deaths = sets.over_deaths(data.weights)
    observed = np.bincount(codes, data.weights * data.event)
    expected = np.zeros(len(labels))

    # Each event time adds s sum_(at risk) w^2 (z - shares)(z - shares)', where z marks a row's group and s is
    # the variance of its dying. With equal weights that is the variance of a hypergeometric draw.
    rows = sets.at_risk(data.row_counts)
    total_squared = sets.at_risk(squares)
    dying = _squared_residuals(data, deaths / total) / total_squared
    dying *= rows / np.where(rows > 1, rows - 1, np.inf)
    spread = dying * total_squared
    half = np.zeros((len(labels), len(labels)))
    for code in range(len(labels)):  # a row of it at a time, so that no array has groups x times entries
        members = np.flatnonzero(codes == code)
        shares = sets.at_risk(data.weights, members) / total
        squared = sets.at_risk(squares, members)
        expected[code] = shares @ deaths
        by_row = sets.while_at_risk((spread * shares / 2 - dying * squared) / total)
        half[code] = np.bincount(codes, data.weights * by_row)
        half[code, code] += squared @ dying / 2
    covariance = half + half.T
    variances, axes = np.linalg.eigh(covariance)
    kept = variances > 1e-12 * spread.sum()
    statistic = float(np.sum(((observed - expected) @ axes[:, kept]) ** 2 / variances[kept]))
    df = int(kept.sum())
    return LogRank(statistic, float(chdtrc(df, statistic)) if df else 1.0, df, labels, observed, expected)


def _read(time: Any, event: Any, start: Any, strata: Any, weights: Any, frequencies: Any) -> Cox:
    """The rows, with weights that average 1."""
    data = Cox(time, event, start, strata, weights=weights, frequencies=frequencies)
    return data.replaced(weights=data.weights / data.mean_weight)


def _groups(data: Cox, by: Any) -> tuple[Array, Array]:
    check_aligned(data.row_indexes | {"by": checks.row_index(by)})
    return read_labels(by, "by", len(data))


def _curve(data: Cox) -> KaplanMeier:
    deaths = data.risk_sets.over_deaths(data.weights)
    at_risk = np.maximum(data.risk_sets.at_risk(data.weights), deaths)
    all_die = data.risk_sets.at_risk(data.row_counts) == data.risk_sets.over_deaths(data.row_counts)
    at_risk[all_die] = deaths[all_die]  # whatever the rounding of the weights
    hazards = deaths / at_risk
    # With equal weights each term is Greenwood's, d / (n (n - d)).
    terms = np.full(len(deaths), np.inf)
    np.divide(_squared_residuals(data, hazards), (at_risk - deaths) ** 2, out=terms, where=hazards < 1)
    steps = data.risk_sets.times
    censored = np.unique(data.time[~data.event])
    survival = np.cumprod(1 - hazards)
    variance = np.cumsum(terms)
    entries = None if data.start is None else RowsByTime.of(data.start, data.weights)
    exits = RowsByTime.of(data.time, data.weights)
    return KaplanMeier(at_risk, deaths, survival, variance, steps, censored, data.time_scale, entries, exits)


def _squared_weights(data: Cox) -> Array:
    """For each row, the sum of w^2 over the rows that it stands for."""
    return data.weights**2 / np.maximum(data.row_counts, 1)


def _squared_residuals(data: Cox, hazards: Array) -> Array:
    """At each event time, the sum of w^2 (died - hazard)^2 over the rows at risk."""
    squares = _squared_weights(data)
    dead = data.risk_sets.over_deaths(squares)
    return dead * (1 - hazards) ** 2 + np.maximum(data.risk_sets.at_risk(squares) - dead, 0) * hazards**2
