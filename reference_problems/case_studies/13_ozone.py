"""Ozone and the weather: three sparse additive models, with three columns of noise added."""

import numpy as np
from common import from_r, full_size, panels, report, save

import riata as ri

if (table := full_size("ozone.csv")) is not None:
    X, y = table.drop(columns="upo3"), np.log(table["upo3"])
else:
    table = from_r("datasets", "airquality").dropna()
    X, y = table.drop(columns="Ozone"), np.log(table["Ozone"])
noise = np.random.default_rng(0).random((3, len(y)))
X = X.assign(noise1=noise[0], noise2=noise[1], noise3=noise[2])

models = {"SpAM": ri.spam(X, y), "COSSO": ri.cosso(X, y), "both penalties": ri.additive(X, y)}
figure, axes = panels(3, rows=-(-X.shape[1] // 3), height=2.6, sharey=True)
for name, model in models.items():
    cv = model.cv(5, n_lams=30)
    fit = cv.fit_1se
    report(
        f"{name}: least held-out error {cv.mean.min():.3f}; keeps {', '.join(X.columns[fit.support])}", fit
    )
    for ax, column in zip(axes.flat, X, strict=False):
        x = np.linspace(X[column].min(), X[column].max(), 100)
        ax.plot(x, fit.component(column, x), label=name)
        ax.set_xlabel(column)
for ax in axes[:, 0]:
    ax.set_ylabel("effect on log ozone")
for ax in axes.flat[X.shape[1] :]:
    ax.remove()
axes[0, 0].legend()
save(figure)
