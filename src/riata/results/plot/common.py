"""What all figures share."""

from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import ticker

from riata._common.arrays import Array

MUTED = "0.75"
ACCENT = "tab:red"
SHORT_PATH = 30  # a ratio of lams below which the powers of ten are too few to label an axis


def axes(ax: Any = None, size: tuple[float, float] = (7.0, 4.5)) -> Any:
    """`ax`, or the axes of a new figure."""
    if ax is None:
        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plain(text: Any, most: int = 28) -> str:
    """A user's text, shortened, and escaped so that Matplotlib does not read it as mathematics."""
    text = " ".join(str(text).split())
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def lam_axis(ax: Any, lams: Array) -> None:
    """A logarithmic axis on which lam falls from left to right. It has room for lam = 0."""
    if (lams > 0).all():
        ax.set_xscale("log")
        if len(lams) and lams.max() < SHORT_PATH * lams.min():
            plain_log_ticks(ax.xaxis, lams.max() / lams.min())
    elif lams.any():
        ax.set_xscale("symlog", linthresh=lams[lams > 0].min())
    if not ax.xaxis_inverted():
        ax.invert_xaxis()
    ax.set_xlabel(r"$\lambda$")


def plain_log_ticks(axis: Any, span: float) -> None:
    """A few round numbers in plain figures, for a logarithmic axis whose ends have the ratio `span`."""
    if span < 8:
        axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 2.5, 5, 10], min_n_ticks=3))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if span < 500 else (1,), numticks=7))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def label_at_right(ax: Any, heights: Array, names: Sequence[str], colours: Sequence[Any]) -> None:
    """Name curves in the right margin, level with their ends as far as overlaps allow."""
    low, high = ax.get_ylim()
    order = np.argsort(heights)
    wanted = (heights[order] - low) / (high - low)
    steps = np.arange(len(order)) * min(0.045, 1 / max(len(order), 1))
    # Push the labels a line apart, once upwards and once downwards, and take the mean.
    slack = wanted - steps
    placed = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    placed = np.clip(placed, 0.0, 1 - steps.max(initial=0.0)) + steps
    for i, end in zip(order, low + placed * (high - low), strict=True):
        line = {"arrowstyle": "-", "color": colours[i], "lw": 0.5, "relpos": (0, 0.5), "shrinkB": 0}
        style = {"color": colours[i], "va": "center", "fontsize": 9, "arrowprops": line}
        ax.annotate(plain(names[i]), (1, heights[i]), (1.04, end), xycoords=ax.get_yaxis_transform(), **style)
