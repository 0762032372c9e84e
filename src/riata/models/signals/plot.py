"""A signal and its fit."""

from typing import Any

import numpy as np

from riata.problem.signals.base import members_of
from riata.problem.signals.distribution import DistributionProblem
from riata.results.plot.common import ACCENT, MUTED, axes, plain

MAX_POINTS = 20_000  # of the data; more are thinned
MAX_KNOTS = 60
MAX_RUN_LABELS = 30


def plot_signal(fit: Any, ax: Any = None) -> Any:
    declaration = fit.declaration
    observed = np.where(declaration.loss.weights > 0, declaration.loss.y, np.nan)
    ax = axes(ax)
    if fit.coef.ndim > 1:
        _image(ax, fit.fitted, declaration.channel_axis)
    elif isinstance(declaration.problem, DistributionProblem):
        _distribution(ax, observed, fit.coef, declaration.loss.reference)
    elif hasattr(declaration, "axis"):
        _series(ax, fit, observed)
    else:
        ax.plot(observed, ".", color=MUTED, label="observed")
        ax.plot(fit.fitted, "_", color=ACCENT, mew=2, label="fitted")
        ax.set(xlabel="node", ylabel="y")
    if fit.coef.ndim == 1:
        ax.legend(loc="best" if len(observed) <= MAX_POINTS else "upper right", fontsize=9)
    lam = any(term.strength.rate for term in declaration.problem.terms) * rf"$\lambda$ = {fit.lam:.3g}, "
    ax.set_title(f"{lam}df = {fit.df:,}", fontsize=10)
    return ax


def _image(ax: Any, values: Any, channel_axis: int | None) -> None:
    """An image as it is; of a volume, or of channels that are no colours, the middle slice."""
    colour = channel_axis is not None and values.ndim > 2 and values.shape[channel_axis] in (3, 4)
    if channel_axis is not None and values.ndim > 2:
        values = np.moveaxis(values, channel_axis, -1 if colour else 0)
    while values.ndim > 2 + colour:
        values = values[len(values) // 2]
    if colour:  # in 0 to 1, or in 0 to 255 or more
        white = 1.0 if values.max() < 2 else max(255.0, values.max())
        ax.imshow(np.clip(values / white, 0, 1))
    else:
        ax.figure.colorbar(ax.imshow(values, cmap="gray"), ax=ax, label="fitted value")
    ax.set(xlabel="column", ylabel="row")


def _distribution(ax: Any, observed: Any, smoothed: Any, reference: Any) -> None:
    edges = np.arange(len(observed) + 1) - 0.5
    ax.stairs(np.nan_to_num(observed), edges, fill=True, color="0.85", label="observed")
    ax.plot(reference, color="black", ls="--", lw=1, label="reference")
    ax.stairs(smoothed, edges, baseline=None, color=ACCENT, lw=1.8, label="smoothed")
    ax.set(xlabel="cell", ylabel="probability")


def _series(ax: Any, fit: Any, observed: Any) -> None:
    """Runs that share a range of x are drawn side by side."""
    axis, degree, fitted = fit.declaration.axis, fit.declaration.degree, fit.fitted
    runs = [axis.sorted_rows[run] for run in members_of(axis.runs[axis.sorted_rows])]
    x = axis.shown(axis.x)
    if len(runs) > 1:
        widths = np.array([np.ptp(axis.x[rows]) for rows in runs])
        edges = np.append(0, np.cumsum(widths + (0.05 * widths.mean() or 1)))
        x = axis.x + (edges[:-1] - [axis.x[rows[0]] for rows in runs])[axis.runs]
        middles = edges[:-1] + widths / 2
        named = [0]
        for run, middle in enumerate(middles):  # as many names as have room
            named += [run] * int(middle - middles[named[-1]] >= edges[-1] / MAX_RUN_LABELS)
        names = [plain(axis.labels[run], 10) for run in named]
        ax.set_xticks(middles[named], names, fontsize=8, rotation=90 * (sum(map(len, names)) > 70))
        for left, width in list(zip(edges[1:-1:2], widths[1::2], strict=True))[: 50 * (len(runs) <= 100)]:
            ax.axvspan(left, left + width, color="0.95", lw=0, zorder=0)
    shown = axis.sorted_rows[:: -(-axis.n // MAX_POINTS)]
    ax.plot(x[shown], observed[shown], ".", color="0.65", ms=7 if axis.n < 200 else 2.5, label="observed")
    for number, rows in enumerate(runs):
        style = {"drawstyle": "default" if degree else "steps-mid", "marker": "_" if len(rows) == 1 else None}
        ax.plot(x[rows], fitted[rows], color=ACCENT, lw=1.8, label=None if number else "fitted", **style)
    if degree and 0 < len(knots := fit.knot_rows) <= MAX_KNOTS:
        ax.plot(x[knots], fitted[knots], "o", color="black", ms=3.5, label="knots")
    ax.set(xlabel="run" if len(runs) > 1 else "position" if axis.given is None else "x", ylabel="y")
