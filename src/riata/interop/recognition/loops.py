"""Constraints that a loop wrote entry by entry, such as t[i] <= t[i + 1], as one constraint on vectors."""

from collections import defaultdict
from typing import Any

import cvxpy as cp
import numpy as np

from riata._common.arrays import Expression
from riata._numerics.cones.cvxpy_internals import Index
from riata.problem.reading.linear import value_of

CONSTANT = -1  # in place of a variable's id


class MergedConstraints:
    """`constraints` hold just where the given ones do, and are far fewer to read."""

    def __init__(self, given: list[Any]) -> None:
        alike = defaultdict(list)
        for each in given:
            compares = type(each) in (cp.constraints.Inequality, cp.constraints.Equality) and each.size == 1
            sides = tuple(map(_owner, each.args)) if compares else (None,)
            alike[each.id if None in sides else (type(each), sides)].append(each)
        self._sources = list(alike.values())
        self.constraints = [same[0] if len(same) == 1 else _as_one(same) for same in self._sources]

    def share_duals(self) -> None:
        """Give the constraints as they were written the multipliers of the merged ones."""
        for merged, same in zip(self.constraints, self._sources, strict=True):
            if len(same) > 1:
                for each, dual in zip(same, merged.dual_value, strict=True):
                    each.save_dual_value(np.full(each.shape, dual) if each.shape else float(dual))


def _owner(side: Expression) -> int | None:
    """The id of the variable of which this is an entry."""
    if isinstance(side, Index) and isinstance(side.args[0], cp.Variable):
        return int(side.args[0].id)
    return CONSTANT if side.is_constant() else None


def _as_one(same: list[Any]) -> Any:
    return type(same[0])(*(_stacked([each.args[k] for each in same]) for k in range(2)))


def _stacked(sides: list[Expression]) -> Expression:
    if _owner(sides[0]) == CONSTANT:
        return cp.Constant(np.array([value_of(side).item() for side in sides]))
    (variable,) = sides[0].args
    places = [np.arange(variable.size).reshape(variable.shape)]
    return cp.vec(variable, order="C")[np.array([np.ravel(side.numeric(places))[0] for side in sides], int)]
