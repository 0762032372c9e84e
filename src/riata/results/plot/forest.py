"""Estimates with their confidence intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import ticker

from riata._common.arrays import Array
from riata.results.plot.common import axes, plain

MAX_NAME = 40  # characters
MAX_RATIO = 1e6  # an interval that goes further from 1 runs off the axes


def plot_forest(names: Sequence[str], ends: Array, total: int, label: str, ratios: bool, ax: Any) -> Any:
    """`ends` holds the estimates, the lower ends and the upper ends of some of the `total` rows."""
    labels = [plain(name, MAX_NAME) for name in names]
    ax = axes(ax, (6.5 + 0.06 * max(map(len, labels)), max(2.0, 0.9 + 0.24 * len(names))))
    rows = np.arange(len(names))
    null = float(ratios)
    estimate, lower, upper = np.clip(ends, 1 / MAX_RATIO, MAX_RATIO) if ratios else ends
    clear = (lower > null) | (upper < null)
    ax.axvline(null, color="0.4", ls="--", lw=1)
    ax.hlines(rows, lower, upper, color="C0", lw=1.5)
    fills = np.where(clear, "C0", "white").tolist()
    ax.scatter(estimate, rows, s=28, c=fills, marker="s", edgecolors="C0", zorder=3)
    if ratios:
        _ratio_axis(ax)
    ax.set_yticks(rows, labels, fontsize=9)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel=label)
    if len(names) < total:
        ax.set_title(f"the {len(names):,} least p-values of {total:,}", fontsize=10)

    # The figures, in the right margin.
    figures = ax.secondary_yaxis("right")
    texts = ["no estimate" if np.isnan(row[0]) else "{:.3g} ({:.3g}, {:.3g})".format(*row) for row in ends.T]
    figures.set_yticks(rows, [text.replace("-", "\N{MINUS SIGN}") for text in texts], fontsize=9)
    figures.tick_params(length=0)
    figures.spines["right"].set_visible(False)
    return ax


def _ratio_axis(ax: Any) -> None:
    """Logarithmic, with ticks in plain figures."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    if high < 8 * low:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        ax.xaxis.set_major_locator(
            ticker.LogLocator(subs=(1, 2, 5) if high < 500 * low else (1,), numticks=7)
        )
    ax.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    ax.xaxis.set_minor_locator(ticker.NullLocator())
