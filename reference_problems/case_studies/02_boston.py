"""Boston housing with noise columns added: what the lasso keeps, how surely, and what ridge does instead."""

import numpy as np
from common import from_r, full_size, panels, report, save

import riata as ri

if (table := full_size("boston.csv")) is None:
    table = from_r("MASS", "Boston").drop(columns="black")  # a race-based column, left out
y, X = table["medv"], table.drop(columns="medv")
noise = np.random.default_rng(0).standard_normal((20, len(y)))
X = X.assign(**{f"noise{j}": column for j, column in enumerate(noise, 1)})
X = (X - X.mean()) / X.std(ddof=0)
is_noise = X.columns.str.startswith("noise")

model = ri.lasso(X, y)
cv = model.cv()
for rule in ("min", "1se"):
    kept = is_noise[cv.fit(rule).support]
    print(f"Rule {rule} keeps {np.sum(~kept)} of 12 real columns and {kept.sum()} of 20 noise columns")
report("Lasso", cv.fit_1se)
selection = model.bootstrap(cv.lam_1se)
print(f"The luckiest noise column is selected in {selection.frequency[is_noise].max():.0%} of resamples")

figure, axes = panels(3)
cv.path.plot(axes[0]).axvline(cv.lam_1se, color="black", ls=":")
axes[0].set_title("Lasso, with the one-SE choice")
selection.plot(axes[1]).set_title("Bootstrap")

# Ridge shrinks principal component j by d_j^2 / (d_j^2 + N lam).
_, d, components = np.linalg.svd(X, full_matrices=False)
ridge = ri.ridge(X, y)
for lam in (0.05, 0.5, 5):
    shrinkage = components @ ridge.fit(lam).coef / (components @ ridge.fit(0).coef)
    (line,) = axes[2].plot(np.arange(1, 33), d**2 / (d**2 + len(y) * lam), lw=1, label=rf"$\lambda$ = {lam}")
    axes[2].plot(np.arange(1, 33), shrinkage, ".", color=line.get_color())
axes[2].set(xlabel="principal component", ylabel="shrinkage factor", title="Ridge: fits (dots) and formula")
axes[2].legend()
save(figure)
