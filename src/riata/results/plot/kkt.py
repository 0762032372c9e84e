"""The KKT conditions as a picture: each gradient against its threshold."""

from typing import Any

import numpy as np

from riata.results.plot.common import ACCENT, axes, plain

MAX_TICKS = 30
MAX_LABELS = 8
HEIGHTS = {"coefficient": "negative gradient", "group": "norm of the gradient", "edge": "dual variable"}


def plot_kkt(explanation: Any, ax: Any = None) -> Any:
    ax = axes(ax)
    table = explanation
    certificate = explanation.certificate
    names = table["name"]
    descent = -table["gradient"]
    threshold = table["threshold"]
    signed = explanation.kind != "group"
    descent = descent if signed else abs(descent)
    n = len(names)
    few = len(names) <= MAX_TICKS
    x = np.arange(n)
    edges = np.arange(n + 1) - 0.5
    band = np.append(threshold, threshold[-1:])
    if n:
        floor = -band if signed else 0 * band
        ax.fill_between(edges, floor, band, step="post", color="0.9", lw=0, label="within the threshold")
    wrong = ~(table["violation"] <= certificate.tol)
    active = (table["coef"] != 0) & ~wrong
    for which, label, style in (
        (~active & ~wrong, "zero", {"facecolors": "white" if few else "0.5", "edgecolors": "0.4"}),
        (active, "non-zero", {"color": "tab:blue"}),
        (wrong, "violated", {"color": ACCENT, "marker": "x"}),
    ):
        if which.any():
            size = 45 if few else max(2, min(20, 2000 / which.sum()))
            ax.scatter(x[which], descent[which], s=size, label=label, zorder=3, rasterized=n > 5000, **style)
    if few:
        labels = [plain(name, 18) for name in names]
        tilt = {"rotation": 45, "ha": "right"} if sum(map(len, labels)) > 45 else {}
        ax.set_xticks(x, labels, **tilt)
    else:
        _name_the_largest(
            ax, names, descent, table["violation"] * wrong if wrong.any() else abs(table["coef"])
        )
    ax.axhline(0, color="black", lw=0.6)
    ax.margins(y=0.12)
    ax.set_xlabel(explanation.kind)
    ax.set_ylabel(HEIGHTS[explanation.kind])
    title = rf"$\lambda$ = {explanation.lam:.3g}: {certificate.status}, kkt = {certificate.kkt:.1e}"
    ax.set_title(title, loc="left", fontsize=10, pad=22)
    if n:
        ax.legend(loc="lower left", bbox_to_anchor=(0, 0.99), ncols=4, fontsize=9, frameon=False, borderpad=0)
    return ax


def _name_the_largest(ax: Any, names: Any, heights: Any, sizes: Any) -> None:
    """Label a few rows, skipping any whose label would run into one already placed."""
    placed: list[int] = []
    for i in np.argsort(-sizes)[: min(np.count_nonzero(sizes), 10 * MAX_LABELS)]:
        clear = all(abs(i - j) > len(names) / 9 or heights[i] * heights[j] < 0 for j in placed)
        if clear and len(placed) < MAX_LABELS:
            placed.append(i)
            offset = (0, 6 if heights[i] >= 0 else -12)
            ax.annotate(
                plain(names[i], 12),
                (i, heights[i]),
                offset,
                textcoords="offset points",
                fontsize=8,
                ha="center",
            )
