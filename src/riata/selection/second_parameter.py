"""Cross-validation over lam and one other parameter."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from riata.data.mutation_guard import checked_once
from riata.results.tuning import Tuning, best_curve
from riata.selection.folds import DEFAULT_FOLDS, make_splits
from riata.selection.refitting import Attempts


@checked_once()
def cv_over(
    build: Callable[[Any], Any],
    values: Iterable[Any],
    folds: Any = DEFAULT_FOLDS,
    seed: int | None = 0,
    *,
    groups: Any = None,
    **options: Any,
) -> Tuning:
    """Cross-validate the model `build(value)` for each value, on the same folds.

    For example, `cv_over(lambda l1_ratio: elastic_net(X, y, l1_ratio), [0.1, 0.5, 1])`. Each model has its
    own grid of lams. The result names the parameter after the first argument of `build`.

    Args:
        build: A function from a value to a Model. The models must share their rows and the kind of loss.
        values: The values to try.
        folds: As for `Model.cv`, like `seed`, `groups` and any other keywords. A fold that is lost to one
            model is left out for all.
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
    outcomes = [model._cross_validate(splits, **options) for model in models]
    lost = {number: cause for (cv,), _ in outcomes for number, cause in cv.lost_folds.items()}
    curves = [cv.without_folds(lost) for (cv,), _ in outcomes]
    best, name = curves[best_curve(curves)], next(iter(inspect.signature(build).parameters))
    tuning = Tuning(name, values, curves, best.fit_min, best.fit_1se)
    Attempts.of([attempts for _, attempts in outcomes], *tuning.notes()).warn(
        best.path.tol, "cross-validation"
    )
    return tuning
