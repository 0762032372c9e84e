"""`python -m riata`: the lasso on the diabetes data, from fit to proof."""

import argparse

import numpy as np

from riata.models.regression import lasso

NAMES = ["age", "sex", "bmi", "bp", "tc", "ldl", "hdl", "tch", "ltg", "glu"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m riata", description=__doc__)
    parser.add_argument("--plot", default="riata_diabetes.png", help="where to save the figure")
    parser.add_argument("--compile", action="store_true", help="instead, compile every solver into the cache")
    arguments = parser.parse_args()
    if arguments.compile:
        from riata.models.precompile import compile_all

        compile_all()
    else:
        demonstrate(arguments.plot)


def demonstrate(target: str) -> None:
    from matplotlib.figure import Figure
    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(return_X_y=True, scaled=False)
    model = lasso(np.rec.fromarrays(X.T, dtype=[(name, float) for name in NAMES]), y, standardize=True)
    cv = model.cv(folds=10)
    print("Diabetes data (Efron, Hastie, Johnstone and Tibshirani, 2004), as bundled with scikit-learn.")
    print(f"lam_max = {model.lam_max:.5f}\n{cv}\n\nThe fit by the one-standard-error rule:")
    print(cv.fit_1se.summary(), end="\n\n")
    print(model.cross_check(cv.lam_1se))

    figure = Figure(figsize=(15, 4.5), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    cv.path.plot(left)
    cv.plot(middle)
    cv.fit_1se.explain().plot(right)
    figure.savefig(target, dpi=120)
    print(f"\nSaved the path, the cross-validation curve and the KKT conditions to {target}")


if __name__ == "__main__":
    main()
