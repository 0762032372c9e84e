"""Kaplan-Meier curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata._common.times import DAY
from riata.results.plot.common import axes, plain

MAX_BANDS = 3  # more would hide the curves
MAX_NAMED = 10
MAX_TICKS = 300


def plot_curves(curves: Mapping[Any, Any], ax: Any, level: float | None) -> Any:
    """A step line for each `KaplanMeier`, named in a legend if there are several."""
    bands = {}
    if level is not None and len(curves) <= MAX_BANDS:
        bands = {label: curve.interval(level) for label, curve in curves.items()}
    ax = axes(ax)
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
        ax.legend(lines, [plain(label) for label in curves], frameon=False, loc="upper right")
    kind = next(iter(curves.values())).times.dtype.kind
    if kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    ax.set(xlabel="time (days)" if kind == "m" else "time", ylabel="survival probability", ylim=(-0.02, 1.02))
    return ax


def _drawn(times: Array) -> Array:
    """Matplotlib draws numbers and dates, but not durations."""
    return times / DAY if times.dtype.kind == "m" else times
