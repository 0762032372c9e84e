"""Cross-validation over lam and one other parameter."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from riata._common.keywords import explains_keywords
from riata.data.mutation_guard import checked_once
from riata.results.tuning import Tuning, best_curve
from riata.selection.folds import DEFAULT_FOLDS, make_splits
from riata.selection.refitting import FitLog


@explains_keywords
@checked_once()
def cv_over(
    build: Callable[[Any], Any],
    values: Iterable[Any],
    folds: Any = DEFAULT_FOLDS,
    seed: int | None = 0,
    *,
    groups: Any = None,
    lams: Any = None,
    measure: str = "deviance",
    n_jobs: int | None = None,
    n_lams: int = 100,
    min_ratio: float | None = None,
    solver: str = "auto",
    tol: float = 1e-6,
    max_iter: int | None = None,
    progress: bool = True,
) -> Tuning:
    """Choose lam and one other parameter: cross-validate `build(value)` for each value, on the same folds.

    Args:
        build: A function from a value to a Model. The models must share their rows and the kind of loss. The
            result names the parameter after its first argument.
        values: The values to try.
        folds: A count, a label per row, a scikit-learn splitter or its splits. By default 10, or one for each
            row or group if there are fewer. A fold that is lost to one model is left out for all.
        seed: For the assignment of rows to folds.
        groups: A label per row. Rows with one label are held out together.
        lams: The lams to try. By default each model has its own geometric grid, down from its `lam_max`.
        measure: What is scored: one of `model.loss.measures`, such as "deviance", "mse", "class" or "auc".
        n_jobs: How many fits run at once, through joblib; by default one a core. Results do not vary.
        n_lams: The length of a default grid.
        min_ratio: The last lam of a default grid over its first. By default it goes on down while the best
            score is at its end.
        solver: "auto", "fast", or a solver of the cvxpy reference such as "clarabel".
        tol: The KKT residual that each fit must reach.
        max_iter: A limit on the solver's iterations at each lam.
        progress: Whether to show a bar once the work has taken two seconds.

    Returns:
        A `Tuning`, with a curve of scores for each value and the fit at the best.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> tuning = ri.cv_over(lambda l1_ratio: ri.elastic_net(X, y, l1_ratio), [0.5, 1.0], folds=3)
        >>> tuning.fit_min.coef[:2].round()
        array([ 2., -2.])
    """
    if not callable(build):
        raise TypeError(f"build must be a function from a value to a Model, not {type(build).__name__}")
    if not (values := list(values)):
        raise ValueError("values is empty")
    models = [build(value) for value in values]
    if not all(hasattr(model, "declaration") and hasattr(model, "cv") for model in models):
        raise TypeError("build must return a Model")
    if len({(len(model.loss), type(model.loss)) for model in models}) > 1:
        raise ValueError("build must return models with the same rows and kind of loss, or no scores compare")
    splits = make_splits(models[0].declaration, folds, seed, groups)
    grid = {"lams": lams, "n_lams": n_lams, "min_ratio": min_ratio}
    fitting = {"solver": solver, "tol": tol, "max_iter": max_iter, "n_jobs": n_jobs, "progress": progress}
    outcomes = [model._cross_validate(splits, measure=measure, **grid, **fitting) for model in models]
    lost = {number: cause for (cv,), _ in outcomes for number, cause in cv.lost_folds.items()}
    curves = [cv.without_folds(lost) for (cv,), _ in outcomes]
    best = curves[best_curve(curves)]
    name = next(iter(inspect.signature(build).parameters))
    tuning = Tuning(name, values, curves, best.fit_min, best.fit_1se)
    log = FitLog.of([log for _, log in outcomes], *tuning.notes())
    log.warn(best.path.tol, "cross-validation")
    return tuning
