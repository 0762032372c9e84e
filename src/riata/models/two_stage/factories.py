"""Fits that select columns, or weigh them, by an earlier fit."""

from collections.abc import Callable
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.docstrings import inherits_args
from riata._common.keywords import explains_keywords
from riata.data.mutation_guard import checked_once
from riata.losses.gaussian import Gaussian
from riata.model import Model
from riata.models.options import model_options
from riata.models.regression import lasso
from riata.models.two_stage.adaptive import Adaptive, AdaptiveRegression
from riata.penalties.elastic_net import L1, Ridge
from riata.penalties.restricted import SupportConstraint
from riata.problem.regression import Regression
from riata.results.fit import Fit
from riata.results.tuning import Tuning, best_curve
from riata.selection.folds import DEFAULT_FOLDS, make_splits
from riata.selection.subsets import best_columns


@explains_keywords
@inherits_args(lasso)
def adaptive_lasso(
    X: Any,
    y: Any,
    gamma: float = 1.0,
    initial: Any = None,
    *,
    groups: Any = None,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
    categorical: Any = None,
    reference: Any = None,
    missing: str = "error",
    bounds: Any = None,
    constraints: Callable[[Any], Any] | None = None,
) -> Model:
    """The adaptive lasso: a lasso that penalises least the coefficients that a first fit found large.

        minimise    ||y - b0 - X b||^2 / (2N) + lam sum_j |b_j| / |a_j|^gamma

    a holds the coefficients of the first fit. A column with a_j = 0 is left out.
    X has N rows, b holds a coefficient for each of its columns, and b0 is the intercept. lam >= 0 is given
    to `fit`, or chosen by `cv`. A `Loss` in place of y replaces the first term.

    Args:
        gamma: The power, above 0.
        initial: "ridge" or "lasso", fitted on standardised columns at the lam that cross-validation chooses,
            and again at that lam in each fold or resample; by default ridge if N > p. Or a itself.
        groups: A label per row, for that cross-validation: rows with one label are held out together.
            Give them to later calls as well.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((50, 5))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(50)
        >>> fit = ri.adaptive_lasso(X, y).fit(lam=0.1)
        >>> fit.support.tolist()
        [0, 1]

        Its second stage in plain cvxpy:

        >>> a = ri.ridge(X, y, standardize=True).cv().fit_min.coef
        >>> b0, b = cp.Variable(), cp.Variable(5)
        >>> loss = cp.sum_squares(y - b0 - X @ b) / (2 * 50)
        >>> penalty = cp.norm1(b / abs(a))
        >>> _ = cp.Problem(cp.Minimize(loss + 0.1 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Zou (2006). The adaptive lasso and its oracle properties. JASA 101.
    """
    options = model_options(locals())
    gamma = checks.number(gamma, "gamma", strict=True)
    first = None
    if initial is None or isinstance(initial, str):
        standardised: dict[str, Any] = options | {"standardize": True}
        model = Model(X, y, L1(), **standardised)
        n, p = model.declaration.problem.design.shape
        usual = "ridge" if n > p else "lasso"
        if checks.choice(initial or usual, "initial", ("ridge", "lasso")) == "ridge":
            model = Model(X, y, Ridge(), **standardised)
        fit: Any = model.cv(groups=groups).fit_min
        initial = fit.coef
        first = (fit.declaration, fit.lam)
    initial = checks.finite(np.atleast_1d(checks.floats(initial, "initial")), "initial")
    declaration = AdaptiveRegression(X, y, Adaptive(initial, gamma), **options)
    declaration.first = first
    return Model.of(declaration)


@explains_keywords
@inherits_args(lasso, Model.cv)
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
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
    categorical: Any = None,
    reference: Any = None,
    missing: str = "error",
    bounds: Any = None,
    constraints: Callable[[Any], Any] | None = None,
) -> Tuning:
    """The relaxed lasso: select columns by the lasso, then refit them with less shrinkage.

        minimise    ||y - b0 - X b||^2 / (2N) + relaxation lam sum_j f_j |b_j|
        subject to  b_j = 0 wherever the lasso at lam has b_j = 0

    X has N rows, b holds a coefficient for each of its columns, and b0 is the intercept. Cross-validation
    chooses both lam and the relaxation. A `Loss` in place of y replaces the first term.

    Args:
        relaxations: Values from 1 (the lasso) to 0 (no shrinkage). By default 1, 0.75, 0.5, 0.25 and 0; or
            0.05 for the last if the loss is not Gaussian, as there may be no finite fit at 0.
        lams: The lams that select. By default 100, evenly spaced in logarithm from `lam_max` down.
        bounds: Only None.
        constraints: Only None.

    Returns:
        The tuning. Its `lam_min` is the lam that selects, and `fit_min.lam` is that times `best_value`.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((50, 5))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(50)
        >>> tuning = ri.relaxed_lasso(X, y, relaxations=[1, 0.25], lams=[1, 0.5, 0.25], folds=5)
        >>> fit = tuning.fit_min
        >>> tuning.best_value, fit.support.tolist()
        (0.25, [0, 1])

        Its second stage in plain cvxpy:

        >>> dropped = ri.lasso(X, y).fit(tuning.lam_min).coef == 0
        >>> b0, b = cp.Variable(), cp.Variable(5)
        >>> loss = cp.sum_squares(y - b0 - X @ b) / (2 * 50)
        >>> objective = cp.Minimize(loss + 0.25 * tuning.lam_min * cp.norm1(b))
        >>> _ = cp.Problem(objective, [b[dropped] == 0]).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Meinshausen (2007). Relaxed lasso. Computational Statistics and Data Analysis 52.
    """
    options = model_options(locals())
    _refuse_constraints(options, "relaxed_lasso")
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

    def relaxed(selecting: Fit) -> Fit:
        kept = np.union1d(selecting.support, model.declaration.problem.free)
        return Model(X, y, L1(factors) + SupportConstraint(kept), **options).fit(values[best] * selecting.lam)

    return Tuning("relaxation", values, curves, relaxed(curves[best].fit_min), relaxed(curves[best].fit_1se))


@explains_keywords
@inherits_args(lasso)
def best_subset(
    X: Any,
    y: Any,
    k: int,
    *,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
    categorical: Any = None,
    reference: Any = None,
    missing: str = "error",
    bounds: Any = None,
    constraints: Callable[[Any], Any] | None = None,
) -> Fit:
    """Best subset selection: the least-squares fit on the best k columns.

        minimise    ||y - b0 - X b||^2 / (2N)    subject to at most k of the b_j being non-zero

    X has N rows and p columns, b holds a coefficient for each column, and b0 is the intercept.

    The search is exact, by branch and bound. It takes any k for p <= 40 if N > p + 1; otherwise up to
    p = 5,000 if there are at most 200 million subsets of size k and 200,000 of size k - 2. It refuses more.

    Args:
        y: The response, or a `Gaussian` loss with its weights and offset.
        k: The most columns to use, besides any that are `unpenalized`. Each dummy of a factor is a column.
        standardize: It has no effect, as nothing is shrunk.
        unpenalized: Columns that are always used, by name or position.
        bounds: Only None.
        constraints: Only None.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((50, 5))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(50)
        >>> fit = ri.best_subset(X, y, k=2)
        >>> fit.support.tolist()
        [0, 1]

        The same in plain cvxpy, by trying each way to drop three columns:

        >>> from itertools import combinations
        >>> b0, b = cp.Variable(), cp.Variable(5)
        >>> loss = cp.sum_squares(y - b0 - X @ b) / (2 * 50)
        >>> problems = [cp.Problem(cp.Minimize(loss), [b[list(j)] == 0]) for j in combinations(range(5), 3)]
        >>> best = min(problems, key=lambda problem: problem.solve(solver="CLARABEL"))
        >>> _ = best.solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Furnival and Wilson (1974). Regressions by leaps and bounds. Technometrics 16.
    """
    options = model_options(locals())
    _refuse_constraints(options, "best_subset")
    declaration = Regression(X, y, L1(), **options)
    if type(declaration.loss) is not Gaussian or declaration.loss.outputs:
        raise ValueError("best_subset needs a single Gaussian response")
    k = checks.count(k, "k", 0, int(declaration.penalized.sum()))
    return Model(X, y, SupportConstraint(best_columns(declaration.problem, k)), **options).fit()


def _refuse_constraints(options: dict[str, Any], function: str) -> None:
    for name in ("bounds", "constraints"):
        if options[name] is not None:
            raise ValueError(f"{function} takes no {name}")
