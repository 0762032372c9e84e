"""Estimates with their confidence intervals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata.results.plot.common import axes, plain, plain_log_ticks

MAX_NAME = 40  # characters
MAX_DIGITS = 6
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
        ax.set_xscale("log")
        low, high = ax.get_xlim()
        plain_log_ticks(ax.xaxis, high / low)
    ax.set_yticks(rows, labels, fontsize=9)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(ylim=(len(names) - 0.4, -0.6), xlabel=label)
    if len(names) < total:
        ax.set_title(f"the {len(names):,} least p-values of {total:,}", fontsize=10)

    # The figures, in the right margin.
    figures = ax.secondary_yaxis("right")
    figures.set_yticks(rows, [_in_figures(*row) for row in ends.T], fontsize=9)
    figures.tick_params(length=0)
    figures.spines["right"].set_visible(False)
    return ax


def _in_figures(estimate: float, lower: float, upper: float) -> str:
    """With three digits, or as many more as tell the three numbers apart."""
    for digits in range(3, MAX_DIGITS + 1):
        texts = [f"{value:#.{digits}g}".rstrip(".") for value in (estimate, lower, upper)]
        if len(set(texts)) == len(texts):
            break
    return "{} ({}, {})".format(*texts).replace("-", "\N{MINUS SIGN}")
