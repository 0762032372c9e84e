"""Among near copies the lasso picks erratically; the elastic net shares the weight, within a known bound."""

import numpy as np
import pandas as pd
from common import panels, report, save, simulated

import riata as ri

rng = simulated("y = 3 Z1 - 1.5 Z2 + 2 e, with three noisy copies of each Z")
Z = rng.standard_normal((100, 2))
y = Z @ [3, -1.5] + 2 * rng.standard_normal(100)
X = pd.DataFrame(np.repeat(Z, 3, axis=1) + rng.standard_normal((100, 6)) / 5)
X.columns = [f"Z{z}{copy}" for z in (1, 2) for copy in "abc"]
X = (X - X.mean()) / X.std(ddof=0)

figure, axes = panels(3)
paths = {"Lasso": ri.lasso(X, y).path(), "Elastic net": ri.elastic_net(X, y, l1_ratio=0.3).path()}
for ax, (name, path) in zip(axes, paths.items(), strict=False):
    path.plot(ax).set_title(name)
    report(f"{name} {path[40].coef.round(2)}", path[40])

# |b_i - b_j| <= sd(y) sqrt(2 (1 - rho)) / (lam (1 - l1_ratio))
path = paths["Elastic net"][1:]
bound = y.std() * np.sqrt(2 * (1 - X["Z1a"].corr(X["Z1b"]))) / (0.7 * path.lams)
apart = abs(path.coefs[:, 0] - path.coefs[:, 1])
print(f"Z1a and Z1b are never further apart than {np.max(apart / bound):.0%} of the grouping bound")
axes[2].loglog(path.lams, bound, "--", label="grouping bound")
axes[2].loglog(path.lams, apart, label="elastic net")
axes[2].set(xlabel=r"$\lambda$", ylabel="distance between Z1a and Z1b")
axes[2].invert_xaxis()
axes[2].legend()
save(figure)
