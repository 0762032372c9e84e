"""Logistic regression tends to the hard-margin SVM as lam falls; kernels bend the boundary."""

import numpy as np
from common import panels, report, save, simulated
from sklearn.datasets import make_moons

import riata as ri

rng = simulated("separable classes, and two half-moons")
X = rng.standard_normal((60, 2)) * [2, 1]
s = np.sign(X @ [0.3, 1] - 0.3)
X[:, 1] += 0.3 * s
hard = ri.svm(X, s).fit(0)
report(f"Hard margin {hard.margin:.4f}", hard)

figure, axes = panels(3)
lams = np.geomspace(1, 1e-7, 30)
for name, model in (("logistic", ri.ridge(X, ri.Binomial(s))), ("hinge", ri.svm(X, s))):
    path = model.path(lams)
    margins = (s * path.predict(X, kind="link")).min(axis=1) / np.linalg.norm(path.coefs, axis=1)
    report(f"{name} reaches the margin {margins[-1]:.4f}", path[-1])
    axes[0].semilogx(lams, margins, label=name)
axes[0].axhline(hard.margin, color="black", ls=":", label="hard margin")
axes[0].set(xlabel=r"$\lambda$", ylabel="distance to the nearest point")
axes[0].invert_xaxis()
axes[0].legend()

X, y = make_moons(200, noise=0.22, random_state=0)
u, v = np.meshgrid(np.linspace(-1.8, 2.8, 100), np.linspace(-1.3, 1.8, 100))
for ax, kernel in zip(axes[1:], ("linear", "gaussian"), strict=True):
    cv = ri.svm(X, y, kernel=kernel).cv(5, lams=np.geomspace(1, 1e-4, 12), measure="class")
    report(f"{kernel} kernel, held-out error {cv.mean.min():.1%}", cv.fit_min)
    link = cv.fit_min.predict(np.column_stack([u.ravel(), v.ravel()]), kind="link").reshape(u.shape)
    ax.contour(u, v, link, [-1, 0, 1], colors="black", linestyles=["--", "-", "--"], linewidths=1)
    ax.scatter(*X.T, c=np.where(y, "tab:blue", "tab:orange"), s=12)
    ax.scatter(*X[cv.fit_min.support_vectors].T, s=55, facecolors="none", edgecolors="0.3", lw=0.6)
    ax.set(xlabel="$x_1$", ylabel="$x_2$", title=f"{kernel} kernel, support vectors circled")
save(figure)
