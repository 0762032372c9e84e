"""Kaplan-Meier curves."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata._common.times import DAY
from riata.results.plot.common import axes, plain

MAX_BANDS = 3  # more would hide the curves
MAX_NAMED = 10
MAX_TICKS = 300
ROW_HEIGHT = 13  # points, in the table of numbers at risk
TABLE_TOP = 46  # points below the axes, which leaves room for their labels


def plot_curves(curves: Mapping[Any, Any], ax: Any, level: float | None, at_risk: bool) -> Any:
    """A step line for each `KaplanMeier`, named in a legend above the axes if there are several."""
    bands = {}
    if level is not None and len(curves) <= MAX_BANDS:
        bands = {label: curve.interval(level) for label, curve in curves.items()}
    at_risk = at_risk and len(curves) <= MAX_NAMED
    ax = axes(ax, (7.0, 4.5 + at_risk * (len(curves) + 1) * ROW_HEIGHT / 72))
    lines = []
    for label, curve in curves.items():
        deaths = _drawn(curve.times)
        censored = _drawn(curve.censored)
        seen = np.append(deaths, censored)
        first = seen.min() if seen.dtype.kind == "M" else min(0.0, seen.min())
        times = np.concatenate([[first], deaths, [seen.max()]])
        steps = np.minimum(np.arange(len(times)), len(curve.times))  # the last height runs on to the end
        lines += ax.step(times, np.append(1.0, curve.survival)[steps], where="post")
        colour = lines[-1].get_color()
        if len(curve.censored) <= MAX_TICKS:
            ax.plot(censored, curve(curve.censored), "|", color=colour, markersize=7)
        if bands:
            lower, upper = (np.append(1.0, limit)[steps] for limit in bands[label])
            ax.fill_between(times, lower, upper, step="post", color=colour, alpha=0.15, linewidth=0)
    if None not in curves and len(curves) <= MAX_NAMED:
        names = [plain(label) for label in curves]
        across = min(55 // (max(map(len, names)) + 7), len(names)) or 1  # the axes are some 55 letters wide
        ax.legend(lines, names, frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=across)
    kind = next(iter(curves.values())).times.dtype.kind
    if kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.set(xlabel="time (days)" if kind == "m" else "time", ylabel="survival probability", ylim=(-0.02, 1.02))
    if at_risk:
        _at_risk_table(ax, curves, [line.get_color() for line in lines])
    return ax


def _at_risk_table(ax: Any, curves: Mapping[Any, Any], colours: Sequence[Any]) -> None:
    """Under each tick, the number of rows that have entered by then and did not leave before."""
    low, high = ax.get_xlim()
    ticks = [tick for tick in ax.get_xticks() if low <= tick <= high]
    ax.set_xticks(ticks)  # or they might move when the figure is laid out

    def write(text: str, x: float, row: float, coordinates: Any, shift: float = 0, **style: Any) -> None:
        offset = (shift, -TABLE_TOP - ROW_HEIGHT * row)
        ax.annotate(text, (x, 0), offset, coordinates, "offset points", va="center", fontsize=9, **style)

    write("Number at risk", 0, 0, "axes fraction", weight="bold")
    for row, ((label, curve), colour) in enumerate(zip(curves.items(), colours, strict=True), 1):
        if label is not None:
            write(plain(label, 20), 0, row, "axes fraction", -14, ha="right", color=colour)
        for tick, count in zip(ticks, _numbers_at_risk(ax, curve, ticks), strict=True):
            write(f"{round(count):,}", tick, row, ("data", "axes fraction"), ha="center")


def _numbers_at_risk(ax: Any, curve: Any, ticks: list[float]) -> Array:
    def passed(flow: Any) -> Array:
        times = ax.convert_xunits(_drawn(curve._scale.shown(flow.times)))
        counts = np.searchsorted(times, ticks)
        if flow is curve._entries:  # a row is at risk after its start, but those who open the study count
            counts = np.maximum(counts, times[0] <= np.array(ticks))
        return np.append(0.0, np.cumsum(flow.weights))[counts]

    entered = curve._exits.weights.sum() if curve._entries is None else passed(curve._entries)
    return entered - passed(curve._exits)


def _drawn(times: Array) -> Array:
    """Matplotlib draws numbers and dates, but not durations."""
    return times / DAY if times.dtype.kind == "m" else times
