"""Pathways that share genes: the latent overlap penalty selects a union of whole pathways."""

import numpy as np
from common import full_size, panels, report, save, simulated

import riata as ri

if (study := full_size("p53.npz")) is not None:
    X, y = np.log2(study["X"]), study["y"]
    pathways = {
        str(name): np.flatnonzero(row)
        for name, row in zip(study["group_names"], study["groups"], strict=True)
    }
else:
    rng = simulated("expression of 600 genes in 59 overlapping pathways, of which two matter")
    X = rng.standard_normal((120, 600))
    pathways = {f"pathway {g}": np.arange(10 * g, 10 * g + 20) for g in range(59)}
    y = X[:, 100:120].sum(axis=1) - X[:, 300:320].sum(axis=1) > 0

loss = ri.Binomial(y)
figure, (left, right) = panels(2)
cv = ri.overlap_group_lasso(X, loss, pathways, standardize=True).cv(5, n_lams=30, min_ratio=0.05)
lasso = ri.lasso(X, loss, standardize=True).cv(5, n_lams=30, min_ratio=0.05)
for name, each in (("Pathways", cv), ("Single genes", lasso)):
    genes = each.fit_min.support
    touched = sum(np.isin(members, genes).any() for members in pathways.values())
    report(
        f"{name}: deviance {each.mean.min():.2f}, {len(genes)} genes that touch {touched} pathways",
        each.fit_min,
    )
cv.plot(left)

sizes = {name: np.linalg.norm(cv.fit_min.latent[name]) for name in cv.fit_min.active_groups}
leading = sorted(sizes, key=sizes.get)[-12:]
print(f"{len(sizes)} pathways are selected, led by", ", ".join(leading[:-4:-1]))
right.barh([name[:28] for name in leading], [sizes[name] for name in leading])
right.set(xlabel="norm of the latent coefficients", title="Selected pathways")
right.tick_params(axis="y", labelsize=8)
save(figure)
