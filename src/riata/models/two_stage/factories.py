"""Fits that select columns, or weigh them, by an earlier fit. `y` and other keywords are as for `lasso`."""

from typing import Any

import numpy as np

from riata._common import checks
from riata.data.mutation_guard import checked_once
from riata.losses.gaussian import Gaussian
from riata.model import Model
from riata.models.two_stage.adaptive import Adaptive, AdaptiveRegression
from riata.penalties.elastic_net import L1, Ridge
from riata.penalties.restricted import Only
from riata.problem.regression import Regression
from riata.results.fit import Fit
from riata.results.tuning import Tuning, best_curve
from riata.selection.folds import DEFAULT_FOLDS, make_splits
from riata.selection.subsets import best_columns


def adaptive_lasso(
    X: Any, y: Any, gamma: float = 1.0, initial: Any = None, *, groups: Any = None, **options: Any
) -> Model:
    """loss + lam sum_j |b_j| / |a_j|^gamma, for first coefficients a. A column with a_j = 0 is left out.

    Args:
        gamma: The power, above 0.
        initial: "ridge" or "lasso", fitted on standardised columns at the lam that cross-validation chooses,
            and again at that lam in each fold or resample; by default ridge if N > p. Or a itself.
        groups: As for `Model.cv`, for that cross-validation. Give them to later calls as well.
    """
    gamma, first = checks.number(gamma, "gamma", strict=True), None
    if initial is None or isinstance(initial, str):
        standardised: dict[str, Any] = options | {"standardize": True}
        model = Model(X, y, L1(), **standardised)
        n, p = model.declaration.problem.design.shape
        usual = "ridge" if n > p else "lasso"
        if checks.choice(initial or usual, "initial", ("ridge", "lasso")) == "ridge":
            model = Model(X, y, Ridge(), **standardised)
        fit: Any = model.cv(groups=groups).fit_min
        initial, first = fit.coef, (fit.declaration, fit.lam)
    initial = checks.finite(np.atleast_1d(checks.floats(initial, "initial")), "initial")
    declaration = AdaptiveRegression(X, y, Adaptive(initial, gamma), **options)
    declaration.first = first
    return Model.of(declaration)


@checked_once()
def relaxed_lasso(
    X: Any,
    y: Any,
    relaxations: Any = None,
    *,
    factors: Any = None,
    folds: Any = DEFAULT_FOLDS,
    groups: Any = None,
    lams: Any = None,
    measure: str = "deviance",
    seed: int | None = 0,
    n_jobs: int | None = None,
    progress: bool = True,
    **options: Any,
) -> Tuning:
    """Select columns by the lasso at lam, refit the lasso on those at relaxation * lam, and tune both by CV.

    The result's `lam_min` is the lam that selects; `fit_min.lam` is that times the best relaxation.

    Args:
        relaxations: Values from 1 (the lasso) to 0 (no shrinkage). By default 1, 0.75, 0.5, 0.25 and 0; or
            0.05 for the last if the loss is not Gaussian, as there may be no finite fit at 0.
        folds: As for `Model.cv`, like `groups`, `lams`, `measure`, `seed`, `n_jobs` and `progress`.
    """
    _refuse(options, "relaxed_lasso")
    model = Model(X, y, L1(factors), **options)
    if relaxations is None:
        relaxations = [1, 0.75, 0.5, 0.25, 0 if model.loss.quadratic else 0.05]
    values = [checks.number(each, "each of relaxations", 0, 1) for each in np.ravel(relaxations).tolist()]
    checks.count(len(values), "the length of relaxations")
    splits = make_splits(model.declaration, folds, seed, groups)
    curves, attempts = model._cross_validate(
        splits, lams=lams, measure=measure, n_jobs=n_jobs, progress=progress, relaxations=np.array(values)
    )
    attempts.warn(curves[0].path.tol, "the relaxed lasso")
    best = best_curve(curves)

    def relaxed(lasso: Fit) -> Fit:
        kept = np.union1d(lasso.support, model.declaration.problem.free)
        return Model(X, y, L1(factors) + Only(kept), **options).fit(values[best] * lasso.lam)

    return Tuning("relaxation", values, curves, relaxed(curves[best].fit_min), relaxed(curves[best].fit_1se))


def best_subset(X: Any, y: Any, k: int, **options: Any) -> Fit:
    """The least-squares fit on the k columns that give the least residual sum of squares.

    The search is exact, by branch and bound. It takes any k for p <= 40 if N > p + 1; otherwise up to
    p = 5,000 if there are at most 200 million subsets of size k and 200,000 of size k - 2. It refuses more.

    Args:
        k: The most columns to use, besides any that are `unpenalized`. Each dummy of a factor is a column.
    """
    _refuse(options, "best_subset")
    declaration = Regression(X, y, L1(), **options)
    if type(declaration.loss) is not Gaussian or declaration.loss.outputs:
        raise ValueError("best_subset needs a single Gaussian response")
    k = checks.count(k, "k", 0, int(declaration.penalized.sum()))
    return Model(X, y, Only(best_columns(declaration.problem, k)), **options).fit()


def _refuse(options: dict[str, Any], function: str) -> None:
    for name in ("bounds", "constraints"):
        if options.get(name) is not None:
            raise ValueError(f"{function} takes no {name}")
