"""Survival from gene expression: the Cox lasso, and why its risk groups must be pre-validated."""

import numpy as np
from common import full_size, panels, report, save, simulated

import riata as ri

if (study := full_size("lymphoma.npz")) is None:
    rng = simulated("survival of 200 patients with 2,000 genes, of which 10 matter")
    X = rng.standard_normal((200, 2000))
    X[:, :10] += rng.standard_normal((200, 1))
    death, last_seen = rng.exponential(5 * np.exp(-0.07 * X[:, :10].sum(axis=1))), rng.uniform(1, 15, 200)
    study = {"X": X, "time": np.minimum(death, last_seen), "event": death <= last_seen}
X, time, event = study["X"], study["time"], study["event"]

model = ri.lasso(X, ri.Cox(time, event), standardize=True)
lams = model.grid(n_lams=25, min_ratio=0.25)
cv = model.cv(lams=lams)
report(f"Cox lasso with {len(cv.fit_min.support)} genes", cv.fit_min)

figure, axes = panels(3)
cv.plot(axes[0])
scores = {"Naive": cv.fit_min.predict(X, kind="link"), "Pre-validated": model.prevalidate(folds=5, lams=lams)}
for ax, (name, score) in zip(axes[1:], scores.items(), strict=True):
    risk = np.where(score > np.median(score), "high risk", "low risk")
    test = ri.logrank(time, event, risk)
    print(f"{name}: log-rank statistic {test.statistic:.1f}, p = {test.pvalue:.1e}")
    ri.kaplan_meier(time, event, by=risk).plot(ax).set(title=f"{name}: p = {test.pvalue:.1e}", xlabel="years")
print("The naive groups were chosen on the very deaths that they are tested on.")
save(figure)
