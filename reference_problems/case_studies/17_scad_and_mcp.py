"""SCAD and MCP find the lasso's zeros without its shrinkage."""

import numpy as np
from common import panels, report, save, simulated

import riata as ri

rng = simulated("regression with 150 rows and 1,000 columns, of which 5 matter")
X = rng.standard_normal((150, 1000)) + 0.5 * rng.standard_normal((150, 1))
X /= X.std(axis=0)
truth = np.append([3, -2.5, 2, -1.5, 1], np.zeros(995))
y = X @ truth + rng.standard_normal(150)

figure, axes = panels(3, sharey=True)
for ax, name, factory in zip(axes, ("Lasso", "SCAD", "MCP"), (ri.lasso, ri.scad, ri.mcp), strict=True):
    cv = factory(X, y).cv(5, min_ratio=0.02)
    fit = cv.fit_min
    error = np.linalg.norm(fit.coef - truth)
    report(f"{name}: error {error:.2f}, {np.sum(fit.support >= 5)} false selections", fit)
    cv.path.plot(ax, labels=5).set_title(f"{name} (dotted: the truth; dashed: CV)")
    ax.hlines(truth[:5], cv.lams[0], cv.lams[-1], color="0.5", ls=":", lw=0.8)
    ax.axvline(cv.lam_min, color="black", ls="--", lw=1)
save(figure)
