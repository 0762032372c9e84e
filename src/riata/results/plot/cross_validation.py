"""Held-out scores along a path."""

from typing import Any

import numpy as np

from riata.results.plot.common import ACCENT, axes, lam_axis

MEASURES = {
    "mse": "mean squared error",
    "mae": "mean absolute error",
    "class": "misclassification rate",
    "auc": "AUC",
}


def plot_cross_validation(cv: Any, ax: Any = None) -> Any:
    ax = axes(ax)
    order = np.argsort(-cv.lams)
    lams = cv.lams[order]
    mean = cv.mean[order]
    se = cv.se[order]
    usable = np.isfinite(mean) & np.isfinite(se)
    lams = lams[usable]
    mean = mean[usable]
    se = se[usable]
    ax.fill_between(lams, mean - se, mean + se, alpha=0.2, lw=0, label="± one standard error")
    ax.plot(lams, mean, ".-", ms=4, lw=1, label=f"mean of {cv.n_folds} folds")
    for fit, rule, style in ((cv.fit_min, "best", "--"), (cv.fit_1se, "one-SE rule", ":")):
        label = rf"{rule}: $\lambda$ = {fit.lam:.3g}, {fit.extent}"
        ax.axvline(fit.lam, color=ACCENT, ls=style, lw=1.2, label=label)
    lam_axis(ax, lams)
    ax.set_ylabel(f"held-out {MEASURES.get(cv.measure, cv.measure)}")
    ax.legend(fontsize=9, framealpha=0.9, edgecolor="none")
    return ax
