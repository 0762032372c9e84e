"""Groups that arise by themselves: the levels of a factor, and one predictor across many tasks."""

import numpy as np
from common import from_r, full_size, panels, report, save, simulated

import riata as ri

if (births := full_size("birthwt.csv")) is None:
    births = from_r("MASS", "birthwt")
X, factors = births.drop(columns=["bwt", "low"]), ["race", "smoke", "ht", "ui"]
cv = ri.group_lasso(X, births["bwt"], categorical=factors, standardize=True).cv(min_ratio=0.01)
report(f"Birth weight depends on {list(cv.fit_min.active_groups)}", cv.fit_min)
figure, (left, right) = panels(2)
cv.path.plot(left).set(title="Birth weight: a factor's levels enter together", ylabel="coefficient (grams)")

if (yeast := full_size("yeast.npz")) is None:
    rng = simulated("expression at 18 times, driven by 8 of 100 factors")
    X = rng.standard_normal((500, 100))
    waves = np.cos(np.arange(18) * 0.7 + rng.uniform(0, 6, (8, 1))) * rng.uniform(0.1, 0.4, (8, 1))
    yeast = {"X": X, "y": X[:, :8] @ waves + rng.standard_normal((500, 18))}
    yeast["feature_names"] = np.array([f"factor {j}" for j in range(100)])
fit = ri.multitask_lasso(yeast["X"], yeast["y"]).cv(5, n_lams=30, min_ratio=0.03).fit_1se
report(f"Multitask lasso with {len(fit.support)} factors", fit)
top = np.argsort(-np.linalg.norm(fit.coef, axis=1))[: min(15, len(fit.support))]
limit = abs(fit.coef).max()
image = right.imshow(fit.coef[top], cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
right.set_yticks(range(len(top)), yeast["feature_names"][top], fontsize=8)
right.set(xlabel="time point", xticks=range(0, 18, 3), title="Cell cycle: the leading factors")
figure.colorbar(image, label="coefficient")
save(figure)
