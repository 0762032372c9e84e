"""Coefficients along a path."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.collections import LineCollection

from riata._common import checks
from riata.results.plot.common import MUTED, axes, label_at_right, lam_axis

MAX_CURVES = 2_000


def plot_path(path: Any, ax: Any = None, against: str = "lam", labels: int = 10) -> Any:
    checks.choice(against, "against", ("lam", "norm", "deviance"))
    if against == "lam" and hasattr(path.declaration, "plot_path"):  # a signal is drawn along its own axis
        return path.declaration.plot_path(path, ax)
    order = np.argsort(-path.lams, kind="stable")
    names, curves, quantity = path.declaration.profiles(path.solutions.take(order))
    # Curves are ranked by their area, so that those which enter early and stay are the ones named.
    area = np.asarray(abs(curves).sum(axis=0)).ravel()
    shown = np.argsort(-area, kind="stable")[: min(np.count_nonzero(area), MAX_CURVES)]
    heights = curves[:, shown].toarray().T
    if against == "lam":
        x = path.lams[order]
    else:
        x = abs(curves).sum(axis=1) if against == "norm" else path.deviance_explained[order]

    ax = axes(ax)
    named = min(checks.count(labels, "labels", 0), len(shown))
    palette = plt.get_cmap("tab10").colors  # type: ignore[attr-defined]
    colours = [palette[i % len(palette)] for i in range(named)]
    rest = [np.column_stack([x, height]) for height in heights[named:]]
    ax.add_collection(LineCollection(rest, colors=MUTED, linewidths=0.6))
    ax.plot(x, np.zeros_like(x), color="black", lw=0.6)
    for height, colour in zip(heights, colours, strict=False):
        ax.plot(x, height, color=colour, lw=1.6, marker="o" if len(x) == 1 else None)
    if against == "lam":
        lam_axis(ax, x)
    else:
        ax.set_xlabel(r"$\ell_1$ norm of the coefficients" if against == "norm" else "deviance explained")
    ax.margins(x=0)
    ax.set_ylabel(quantity)
    label_at_right(ax, heights[:named, -1], [names(j) for j in shown[:named]], colours)
    return ax
