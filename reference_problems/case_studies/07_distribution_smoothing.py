"""The distribution nearest a reference that stays within delta of the data, and its dual, a Poisson lasso."""

import numpy as np
from common import panels, report, save, simulated
from scipy import stats

import riata as ri

rng = simulated("counts from a mixture of two bumps")
draws = np.where(rng.random(600) < 0.75, rng.normal(12, 3.5, 600), rng.normal(23, 2, 600))
observed = np.bincount(np.clip(draws.round().astype(int), 0, 29), minlength=30) / 600
cells = np.arange(30)
reference = stats.norm.pdf(cells, draws.mean(), draws.std())
reference /= reference.sum()

delta = 0.012
primal = ri.smooth_distribution(observed, reference).fit(delta)
dual = ri.lasso(np.eye(30), ri.Poisson(observed, offset=np.log(reference))).fit(delta / 30)
difference = abs(primal.coef - dual.predict(np.eye(30), offset=np.log(reference))).max()
print(f"The two routes differ by {difference:.1e}; {len(dual.support)} of 30 cells touch the band")
report("Entropy problem", primal)
report("Poisson lasso", dual)

figure, (left, right) = panels(2)
left.fill_between(
    cells, observed - delta, observed + delta, color="0.88", step="mid", label=r"observed $\pm\,\delta$"
)
left.plot(cells, reference, "--", label="reference")
left.plot(cells, primal.coef, ".-", color="tab:red", label="smoothed")
left.set(xlabel="cell", ylabel="probability", title="The primal")
left.legend()
right.stem(cells, dual.coef, basefmt="k-")
right.set(xlabel="cell", ylabel="lasso coefficient", title="The dual: non-zero only where the band binds")
save(figure)
