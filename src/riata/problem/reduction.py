"""Latent overlap and orthonormalised groups, as a plain group lasso on the columns X T.

A point is optimal exactly when its coordinates v are optimal for that group lasso, so it is judged there.
The witness is the flat v, followed by the coefficients of the unpenalised columns.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from riata.data.columns import Columns
from riata.data.combined import Combined
from riata.penalties.group import group_terms
from riata.penalties.grouping import flat_index
from riata.penalties.reducible import Reducible
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions


class Reduction:
    """The plain group lasso, `problem`, and the way to it and back."""

    def __init__(self, original: Problem, term: Reducible) -> None:
        self.term = term
        free = original.free
        width = original.width
        self.free = flat_index(free, width)
        recipe = sp.hstack([term.basis, sp.eye_array(original.shape[0], format="csc")[:, free]], format="csc")
        self.recipe = recipe if width == 1 else sp.kron(recipe, sp.eye_array(width), format="csc")
        grouping = replace(term.grouping, members=np.arange(len(term.grouping.members)))
        names = [f"{name}" for name in grouping.names[grouping.group_of]] if len(free) else []
        labels = names + [original.columns.name(column) for column in free]
        self.problem = replace(
            original,
            design=Combined(original.design, recipe),
            terms=tuple(replace(each, strength=term.strength) for each in group_terms(grouping, width)),
            norms=np.concatenate([term.norms(original.norms), original.norms[free]]),
            columns=Columns(recipe.shape[1], labels or None),
        )

    def up(self, point: Point) -> Point:
        """The point of the group lasso that stands for a point of the original problem."""
        coef = np.concatenate([self.term.coordinates(point.coef, point.witness), point.coef[self.free]])
        return Point(point.lam, coef, point.intercept)

    def down(self, solutions: Solutions) -> Solutions:
        """Solutions of the group lasso, as solutions of the original problem."""
        coefs = self.term.shortest(sp.csr_array(solutions.coefs) @ self.recipe.T)
        return replace(solutions, coefs=coefs.sorted_indices(), witnesses=_Coefficients(solutions))


class _Coefficients(Sequence[Any]):
    """The coefficients of each solution, made dense only when asked for."""

    def __init__(self, solutions: Solutions) -> None:
        self.solutions = solutions

    def __len__(self) -> int:
        return len(self.solutions)

    def __getitem__(self, i: Any) -> Any:
        return self.solutions.point(range(len(self))[i]).coef


_REDUCTIONS: WeakKeyDictionary[Problem, Reduction] = WeakKeyDictionary()


def is_reducible(problem: Problem) -> bool:
    return len(problem.terms) == 1 and isinstance(problem.terms[0], Reducible)


def reduction_of(problem: Problem) -> Reduction | None:
    """The reduction of a problem whose one term has one."""
    return reduce(problem) if is_reducible(problem) else None


def reduce(problem: Problem) -> Reduction:
    if problem not in _REDUCTIONS:
        (term,) = problem.terms
        assert isinstance(term, Reducible)
        _REDUCTIONS[problem] = Reduction(problem, term)
    return _REDUCTIONS[problem]
