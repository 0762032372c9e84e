"""Selection frequencies, and held-out scores over two parameters."""

from typing import Any

import numpy as np

from riata._common import checks
from riata.results.plot.common import ACCENT, axes, lam_axis, plain
from riata.results.plot.cross_validation import MEASURES


def plot_selection(selection: Any, ax: Any, most: int) -> Any:
    shown = selection.ranked(checks.count(most, "most"))
    total = len(selection.names)
    ax = axes(ax, (7.0, max(2.5, 1.0 + 0.2 * len(shown))))
    ax.barh(np.arange(len(shown)), selection.frequency[shown], height=0.7)
    ax.set_yticks(np.arange(len(shown)), [plain(selection.names[j]) for j in shown], fontsize=9)
    ax.set(xlim=(0, 1), ylim=(len(shown) - 0.4, -0.6))
    ax.set_ylabel("variable" if len(shown) == total else f"the top {len(shown)} of {total:,} variables")
    if selection.lam is None:
        label = f"threshold: at most {selection.error_bound:.2g} expected in error"
        ax.axvline(selection.threshold, color=ACCENT, ls="--", lw=1.2, label=label)
        ax.legend(loc="lower right", fontsize=9, framealpha=0.9, edgecolor="none")
        ax.set_xlabel(f"share of {selection.n} halves in which it is among the first {selection.q} to enter")
    else:
        ax.set_xlabel(
            rf"share of {selection.n} resamples in which it is selected, at $\lambda$ = {selection.lam:.3g}"
        )
    return ax


def plot_tuning(tuning: Any, ax: Any) -> Any:
    ax = axes(ax)
    for i, (value, lams, mean, se) in enumerate(
        zip(tuning.values, tuning.lams, tuning.mean, tuning.se, strict=True)
    ):
        order = np.argsort(lams)
        best = i == tuning.best_index
        label = plain(f"{tuning.parameter} = {value}", 40) + (" (best, ± one standard error)" if best else "")
        (line,) = ax.plot(lams[order], mean[order], lw=2 if best else 1, label=label)
        if best:
            low = (mean - se)[order]
            high = (mean + se)[order]
            ax.fill_between(lams[order], low, high, color=line.get_color(), alpha=0.15, lw=0)
    ax.axvline(tuning.lam_min, color="black", ls="--", lw=1, label=rf"best $\lambda$ = {tuning.lam_min:.3g}")
    lam_axis(ax, np.concatenate(tuning.lams))
    ax.set_ylabel(f"held-out {MEASURES.get(tuning.measure, tuning.measure)}")
    ax.legend(fontsize=9, framealpha=0.9, edgecolor="none")
    return ax
