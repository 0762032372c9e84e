"""A signal and its fit."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps

from riata.losses.poisson import Counts
from riata.models.signals.images import COLOUR_CHANNELS
from riata.problem.signals.base import members_of
from riata.problem.signals.distribution import DistributionProblem
from riata.results.plot.common import ACCENT, MUTED, axes, plain

MAX_POINTS = 20_000  # of the data; more are thinned
PATH_CURVES = 5
MAX_KNOTS = 60
MAX_RUN_LABELS = 30
MAX_SHADED_RUNS = 100  # with more, the bands would hide the data


def plot_signal(fit: Any, ax: Any = None) -> Any:
    declaration = fit.declaration
    observed = _observed(declaration.loss)
    ax = axes(ax)
    if fit.coef.ndim > 1:
        _image(ax, fit.fitted, declaration.channel_axis)
    elif isinstance(declaration.problem, DistributionProblem):
        _distribution(ax, observed, fit.coef, declaration.loss.reference)
    elif hasattr(declaration, "axis"):
        _series(ax, fit, observed)
    else:
        ax.plot(observed, ".", color=MUTED, label="observed")
        ax.plot(_means(fit), "_", color=ACCENT, mew=2, label="fitted")
        ax.set(xlabel="node", ylabel="y")
    if fit.coef.ndim == 1:
        ax.legend(loc="best" if len(observed) <= MAX_POINTS else "upper right", fontsize=9)
    title = f"df = {fit.df:,}"
    if any(term.strength.rate for term in declaration.problem.terms):
        title = rf"$\lambda$ = {fit.lam:.3g}, {title}"
    ax.set_title(title, fontsize=10)
    return ax


def _image(ax: Any, values: Any, channel_axis: int | None) -> None:
    """An image as it is; of a volume, or of channels that are no colours, the middle slice."""
    colour = channel_axis is not None and values.ndim > 2 and values.shape[channel_axis] in COLOUR_CHANNELS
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
    axis = fit.declaration.axis
    degree = fit.declaration.degree
    fitted = _means(fit)
    x, runs = _draw_data(ax, axis, observed)
    for number, rows in enumerate(runs):
        style = {"drawstyle": "default" if degree else "steps-mid", "marker": "_" if len(rows) == 1 else None}
        ax.plot(x[rows], fitted[rows], color=ACCENT, lw=1.8, label=None if number else "fitted", **style)
    if degree and 0 < len(fit.knot_rows) <= MAX_KNOTS:
        knots = fit.knot_rows
        ax.plot(x[knots], fitted[knots], "o", color="black", ms=3.5, label="knots")


def _draw_data(ax: Any, axis: Any, observed: Any) -> tuple[Any, list[Any]]:
    """Returns each row's place on the x axis, and the rows of each run."""
    runs = [axis.sorted_rows[run] for run in members_of(axis.runs[axis.sorted_rows])]
    x = _side_by_side(ax, axis, runs) if len(runs) > 1 else axis.shown(axis.x)
    shown = axis.sorted_rows[:: math.ceil(axis.n / MAX_POINTS)]
    ax.plot(x[shown], observed[shown], ".", color="0.75", ms=7 if axis.n < 200 else 2.5, label="observed")
    label = "position" if axis.given is None else "x"
    ax.set(xlabel="run" if len(runs) > 1 else label, ylabel="y")
    return x, runs


def plot_series_path(path: Any, ax: Any = None) -> Any:
    """The data, and a few fits from the stiffest to the loosest. The stiffer lie on top."""
    ax = axes(ax)
    declaration = path.declaration
    x, runs = _draw_data(ax, declaration.axis, _observed(declaration.loss))
    order = np.argsort(-path.lams, kind="stable")
    df = np.maximum.accumulate(path.df[order])
    wanted = np.geomspace(max(df[0], 1), max(min(df[-1], max(declaration.axis.n / 5, 20)), 1), PATH_CURVES)
    chosen = np.unique(np.searchsorted(df, wanted * (1 - 1e-9)).clip(max=len(df) - 1))
    colours = colormaps["viridis"](np.linspace(0, 0.85, len(chosen)))
    drawstyle = "default" if declaration.degree else "steps-mid"
    for rank, (fit, colour) in enumerate(zip((path[i] for i in order[chosen]), colours, strict=True)):
        label = rf"$\lambda$ = {fit.lam:.3g}, df = {fit.df:,}"
        style = {"color": colour, "lw": 2 - rank / PATH_CURVES, "drawstyle": drawstyle, "zorder": 9 - rank}
        fitted = _means(fit)
        for number, rows in enumerate(runs):
            ax.plot(x[rows], fitted[rows], label=None if number else label, **style)
    ax.legend(loc="upper left", bbox_to_anchor=(1.01, 1), fontsize=9, frameon=False)
    return ax


def _observed(loss: Any) -> Any:
    """The response, per unit of any exposure."""
    values = loss.y / np.exp(loss.offset) if isinstance(loss, Counts) and loss.offset is not None else loss.y
    return np.where(loss.weights > 0, values, np.nan)


def _means(fit: Any) -> Any:
    """The fit on the scale of the response, with no offset. An ordinal fit stays on the link scale."""
    means = fit.loss.mean(fit.fitted)
    return means if means.shape == fit.fitted.shape else fit.fitted


def _side_by_side(ax: Any, axis: Any, runs: list[Any]) -> Any:
    """Name and shade a stretch of the x axis for each run, and return each row's place on it."""
    widths = np.array([np.ptp(axis.x[rows]) for rows in runs])
    gap = 0.05 * widths.mean() or 1
    edges = np.append(0, np.cumsum(widths + gap))
    middles = edges[:-1] + widths / 2
    named = [0]
    for run, middle in enumerate(middles):  # as many names as fit
        if middle - middles[named[-1]] >= edges[-1] / MAX_RUN_LABELS:
            named.append(run)
    names = [plain(axis.labels[run], 10) for run in named]
    ax.set_xticks(middles[named], names, fontsize=8, rotation=90 if sum(map(len, names)) > 70 else 0)
    if len(runs) <= MAX_SHADED_RUNS:
        for left, width in zip(edges[1:-1:2], widths[1::2], strict=True):
            ax.axvspan(left, left + width, color="0.95", lw=0, zorder=0)
    shifts = edges[:-1] - [axis.x[rows[0]] for rows in runs]
    return axis.x + shifts[axis.runs]
