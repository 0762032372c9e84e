"""Four links for a binary response, and least squares on the same zeros and ones."""

import numpy as np
from common import full_size, panels, report, save
from sklearn.datasets import load_breast_cancer

import riata as ri

if (table := full_size("saheart.csv")) is not None:
    X, y, shown, outcome = table.drop(columns="chd"), table["chd"], "ldl", "heart disease"
else:
    print("Data: Wisconsin breast cancer, as shipped in scikit-learn")
    X, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    X, y, shown, outcome = X.iloc[:, :10], 1 - benign, "mean radius", "malignancy"

losses = {link: ri.Binomial(y, link=link) for link in ("logit", "probit", "cloglog", "cauchit")}
losses["linear"] = ri.Gaussian(y)
grid = np.linspace(X[shown].min(), X[shown].max() * 1.2, 200)[:, None]
figure, (left, right) = panels(2)
left.plot(X[shown], y, "|", color="0.5", alpha=0.4)
for name, loss in losses.items():
    left.plot(grid, ri.lasso(X[[shown]].to_numpy(), loss).fit(0).predict(grid), label=name)
    cv = ri.lasso(X, loss, standardize=True).cv(
        np.arange(len(y)) % 5, measure="mse", n_lams=30, min_ratio=0.005
    )
    chances = cv.fit_min.predict(X)
    outside = np.sum((chances < 0) | (chances > 1))
    report(f"{name:8} Brier score {cv.mean.min():.4f}, {outside} predictions outside [0, 1]", cv.fit_min)
    right.semilogx(cv.lams / cv.lams[0], cv.mean, label=name)
left.set(
    xlabel=shown, ylabel=f"probability of {outcome}", title="One predictor, no penalty", ylim=(-0.2, 1.3)
)
left.legend()
right.set(xlabel=r"$\lambda / \lambda_{\max}$", ylabel="held-out Brier score", title="All predictors, lasso")
right.invert_xaxis()
save(figure)
