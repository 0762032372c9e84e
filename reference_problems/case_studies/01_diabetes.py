"""Diabetes: the lasso path, what standardising changes, and the level at which noise starts to enter."""

import numpy as np
from common import panels, report, save
from sklearn.datasets import load_diabetes

import riata as ri

print("Data: diabetes, as shipped in scikit-learn (the full set)")
X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X.columns = ["age", "sex", "bmi", "bp", "tc", "ldl", "hdl", "tch", "ltg", "glu"]

figure, axes = panels(3)
for ax, title, columns in (
    (axes[0], "Standardised", (X - X.mean()) / X.std(ddof=0)),
    (axes[1], "Raw units", X),
):
    path = ri.lasso(columns, y).path(n_lams=400, min_ratio=1e-4)
    print(f"{title}, order of entry:", *X.columns[np.argsort((path.coefs != 0).argmax(axis=0))])
    path.plot(ax).set_title(title)

# With pure noise as the response, lam_max is the level below which something is selected.
model = ri.lasso(X, y, standardize=True)
sigma = np.sqrt(np.sum((y - model.fit(0).predict(X)) ** 2) / (len(y) - 11))
noise = np.random.default_rng(0).normal(0, sigma, (500, len(y)))
levels = np.array([ri.lasso(X.to_numpy(), e, standardize=True).lam_max for e in noise])
universal = ri.universal_lam(X / X.std(ddof=0), sigma)
alarms = np.mean(levels > universal)
print(f"At the universal lam, {universal:.2f}, noise selects something {alarms:.0%} of the time")
fit = model.fit(universal)
print("The data select", *X.columns[fit.support])
report("Universal threshold", fit)

axes[2].hist(levels, 30, color="0.7")
axes[2].axvline(universal, color="tab:red", label=r"$\sigma \sqrt{2 \log(p) / N}$")
axes[2].set(xlabel=r"$\lambda_{\max}$", ylabel="responses, of 500", title="Pure noise")
axes[2].legend()
save(figure)
