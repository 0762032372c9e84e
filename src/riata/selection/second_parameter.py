"""Cross-validation over lam and one other parameter."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

from riata.results.tuning import Tuning, best_curve
from riata.selection.folds import make_splits


def cv_over(
    build: Callable[[Any], Any], values: Iterable[Any], folds: Any = 10, seed: int | None = 0, **options: Any
) -> Tuning:
    """Cross-validate the model `build(value)` for each value, on the same folds.

    For example, `cv_over(lambda l1_ratio: elastic_net(X, y, l1_ratio), [0.1, 0.5, 1])`. Each model has its
    own grid of lams. The result names the parameter after the first argument of `build`.

    Args:
        build: A function from a value to a Model. The models must share their rows and the kind of loss.
        values: The values to try.
        folds: As for `Model.cv`, like `seed` and any other keywords.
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
    splits = make_splits(models[0].declaration, folds, seed)
    curves = [model.cv(splits, **options) for model in models]
    best, name = curves[best_curve(curves)], next(iter(inspect.signature(build).parameters))
    return Tuning(name, values, curves, best.fit_min, best.fit_1se)
