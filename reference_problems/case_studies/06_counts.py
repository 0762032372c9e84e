"""Counts: rates through an offset, then over-dispersion and excess zeros."""

import numpy as np
from common import from_r, full_size, panels, report, save
from scipy import stats

import riata as ri

if (cars := full_size("insurance.csv")) is None:
    cars = from_r("MASS", "Insurance")
loss = ri.Poisson(cars["Claims"], offset=np.log(cars["Holders"]))
cv = ri.lasso(cars[["District", "Group", "Age"]], loss, categorical=["District"]).cv()
ratios = {cv.fit_min.names[j]: round(float(np.exp(cv.fit_min.coef[j])), 2) for j in cv.fit_min.support}
print("Claim rate ratios:", ratios)
report("Poisson rates", cv.fit_min)
figure, (left, right) = panels(2)
cv.path.plot(left).set(title="Insurance claims per holder", ylabel="log rate ratio")

if (students := full_size("biochemists.csv")) is None:
    students = from_r("pscl", "bioChemists")
y, X = students["art"], students.drop(columns="art")
poisson, spread, inflated = (
    ri.lasso(X, loss(y), standardize=True).fit(0.01)
    for loss in (ri.Poisson, ri.NegativeBinomial, ri.ZeroInflatedPoisson)
)
k, theta, zero = np.arange(9)[:, None], spread.theta, inflated.zero_probability
print(f"Articles: mean {y.mean():.2f}, variance {y.var():.2f}; theta {theta:.2f}; excess zeros {zero:.0%}")
right.bar(k[:, 0], np.bincount(y)[:9], color="0.85", label="observed")
for name, fit, chances in (
    ("Poisson", poisson, stats.poisson.pmf(k, poisson.predict(X))),
    ("negative binomial", spread, stats.nbinom.pmf(k, theta, theta / (theta + spread.predict(X)))),
    (
        "zero-inflated",
        inflated,
        zero * (k == 0) + (1 - zero) * stats.poisson.pmf(k, inflated.predict(X) / (1 - zero)),
    ),
):
    report(f"{name} expects {chances[0].sum():.0f} zeros, of {np.sum(y == 0)} seen", fit)
    right.plot(k, chances.sum(axis=1), "o-", ms=4, label=name)
right.set(xlabel="articles", ylabel="students", title="Biochemists' articles")
right.legend()
save(figure)
