"""What scikit-learn's feature selectors read of an estimator.

They take `coef_` to have one entry for each column of X, which a factor's dummies break. `SelectFromModel`
keeps what is not zero only if `penalty == "l1"`, and otherwise what is above the mean. Neither has a hook, so
those two attributes answer the two functions that ask in the terms that they expect. Any other reader gets
the attribute itself.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata.penalties.base import Penalty
from riata.penalties.elastic_net import ElasticNet, Ridge

THRESHOLD = 1e-5  # below which SelectFromModel takes an importance for zero


class ReadBySelectors:
    """A plain attribute, but `answer(estimator)` to the function of sklearn.feature_selection so named."""

    def __init__(self, function: str, answer: Callable[[Any], Any]) -> None:
        self.function = function
        self.answer = answer

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, estimator: Any, value: Any) -> None:
        vars(estimator)[self.name] = value

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        if estimator is None or self.name not in vars(estimator):
            raise AttributeError(f"{getattr(owner, '__name__', '')} has no attribute {self.name!r}")
        reader = sys._getframe(1)
        is_selector = reader.f_globals.get("__name__", "").startswith("sklearn.feature_selection")
        if is_selector and reader.f_code.co_name == self.function:
            return self.answer(estimator)
        return vars(estimator)[self.name]


def column_sizes(estimator: Any) -> Array:
    """A row for each output, with the norm of each of X's columns on the scale that the penalty saw.

    What is not zero is lifted over `THRESHOLD`, so that small units of y drop nothing.
    """
    squares = (np.atleast_2d(estimator.coef_) * estimator._scale) ** 2
    sizes = np.sqrt([np.bincount(estimator.columns_.given, row) for row in squares])
    return sizes + THRESHOLD * (sizes > 0)


def penalty_kind(estimator: Any) -> str:
    """A penalty that sets nothing to zero is "l2", and any other is "l1"."""
    penalty = estimator.penalty
    if not isinstance(penalty, Penalty):
        return "l1" if penalty is None else penalty
    return "l2" if all(_is_ridge(part) for _, part in penalty.parts()) else "l1"


def _is_ridge(penalty: Penalty) -> bool:
    return isinstance(penalty, Ridge) or (isinstance(penalty, ElasticNet) and penalty.l1_ratio == 0)
