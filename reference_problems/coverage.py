"""How often the 95% intervals of `fit.inference()` cover the true coefficients.

    python -m reference_problems.coverage [--repeats 40] [--losses gaussian cox] [--shapes wide] ...

Each draw has five non-zero coefficients, of either sign and in random places. Its lam is chosen by the
default cross-validation, and both `lam_min` and `lam_1se` are judged. The false discovery rate is that of
`qvalue < 0.1`. The exit status is 1 if a coverage falls short of its target.
"""

import argparse
import itertools
import warnings

import numpy as np

import riata as ri

SHAPES = {"tall": (400, 40), "wide": (200, 400)}
SIZES = {"gaussian": 1.0, "logistic": 1.0, "poisson": 0.4, "cox": 0.7}  # of the largest coefficient
DESIGNS = ("independent", "autoregressive", "equicorrelated")
NON_ZERO = 5
TARGETS = (0.93, 0.88)  # overall, and for the non-zero coefficients


def draw_columns(rng, design, n, p):
    """Standard normal columns. Correlations are 0.7^|j - k| if autoregressive, and 0.5 if equicorrelated."""
    X = rng.standard_normal((n, p))
    if design == "autoregressive":
        for j in range(1, p):
            X[:, j] = 0.7 * X[:, j - 1] + np.sqrt(1 - 0.7**2) * X[:, j]
    if design == "equicorrelated":
        X = np.sqrt(0.5) * (X + rng.standard_normal((n, 1)))
    return X


def draw_loss(rng, loss, eta):
    n = len(eta)
    if loss == "gaussian":
        return ri.Gaussian(eta + rng.standard_normal(n))
    if loss == "logistic":
        return ri.Binomial(eta > rng.logistic(size=n))
    if loss == "poisson":
        return ri.Poisson(rng.poisson(np.exp(0.5 + eta)))
    death = rng.exponential(np.exp(-eta))
    censoring = rng.exponential(3.0, n)
    return ri.Cox(np.minimum(death, censoring), death <= censoring)


def simulate(loss, shape, design, repeats, seed=0):
    """A row for lam_min and one for lam_1se: both coverages, the false discovery rate and the power."""
    rng = np.random.default_rng([seed, *f"{loss} {shape} {design}".encode()])
    n, p = SHAPES[shape]
    figures = np.empty((repeats, 2, 4))
    for repeat in range(repeats):
        X = draw_columns(rng, design, n, p)
        truth = np.zeros(p)
        sizes = SIZES[loss] * np.linspace(0.5, 1, NON_ZERO)
        truth[rng.choice(p, NON_ZERO, replace=False)] = sizes * rng.choice([-1, 1], NON_ZERO)
        with warnings.catch_warnings(action="ignore"):  # of the least lams, at which classes separate
            cv = ri.lasso(X, draw_loss(rng, loss, X @ truth)).cv(progress=False)
        for rule, fit in enumerate((cv.fit_min, cv.fit_1se)):
            table = fit.inference()
            covered = (table.lower <= truth) & (truth <= table.upper)
            found = table.qvalue < 0.1
            real = truth != 0
            false_share = np.sum(found & ~real) / max(found.sum(), 1)
            figures[repeat, rule] = covered.mean(), covered[real].mean(), false_share, found[real].mean()
    return figures.mean(axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    for name, choices in (("losses", SIZES), ("shapes", SHAPES), ("designs", DESIGNS)):
        parser.add_argument(f"--{name}", nargs="+", choices=list(choices), default=list(choices))
    options = parser.parse_args()
    print("Each cell is for lam_min / lam_1se.\n")
    print("| Loss | Shape | Columns | All | Non-zero | False discoveries | Power |\n" + "|---" * 7 + "|")
    met = True
    for case in itertools.product(options.losses, options.shapes, options.designs):
        figures = simulate(*case, options.repeats, options.seed)
        cells = [" / ".join(f"{100 * share:.1f}" for share in pair) for pair in figures.T]
        print(f"| {' | '.join([*case, *cells])} |", flush=True)
        met &= bool((figures[:, :2] >= TARGETS).all())
    raise SystemExit(not met)


if __name__ == "__main__":
    main()
