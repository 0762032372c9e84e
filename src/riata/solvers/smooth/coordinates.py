"""The unknowns of a problem in one numbering, and the penalty on any selection of them.

Flat coefficient j K + k keeps its number, and the intercepts follow as unpenalised coefficients.
"""

from functools import cached_property

import numpy as np

from riata._common.arrays import Array, frozen
from riata._numerics.penalty_table import (
    FOLDED,
    FOLDED_RATE,
    L1,
    L1_RATE,
    LOWER,
    NORM,
    RIDGE,
    RIDGE_RATE,
    UPPER,
)
from riata.certificate.separable import penalty_table, residuals
from riata.penalties.blocks import Blocks, Level, folded_value
from riata.problem import Problem

UNGROUPED = -1  # the group of a coordinate that is in none


class Coordinates:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.intercepts = problem.size + np.arange(problem.width * problem.intercept)
        self.table = penalty_table(problem, len(self.intercepts))
        self.has_bounds = bool(problem.blocks.bounded.any())

    def in_group_order(self, chosen: Array) -> Array:
        """The flat coefficients in a mask, and the rest of their groups, each group together."""
        blocks = self.problem.blocks
        if not blocks.has_groups:
            return np.flatnonzero(chosen)
        whole = blocks.group_norms(chosen)[blocks.group_of] > 0
        return np.concatenate([blocks.members[whole], np.flatnonzero(chosen & ~blocks.grouped)])

    @cached_property
    def group(self) -> Array:
        group = np.full(self.table.shape[1], UNGROUPED)
        group[self.problem.blocks.members] = self.problem.blocks.group_of
        return group


class CoordinateSubset:
    """Some coordinates, in the order of `index`, where the members of a group stand together."""

    def __init__(self, coordinates: Coordinates, index: Array) -> None:
        self.coordinates = coordinates
        self.index = index
        self.size = len(index)
        self.table = table = frozen(coordinates.table.take(index, axis=1))
        self.norms = table[NORM]
        whole = coordinates.problem.blocks
        members = whole.members
        starts = whole.starts
        weight = whole.group
        if whole.has_groups:
            members = frozen(np.flatnonzero(coordinates.group[index] != UNGROUPED))
            groups = coordinates.group[index[members]]
            first = np.flatnonzero(np.diff(groups, prepend=UNGROUPED))
            starts = frozen(np.append(first, len(members)))
            weight = Level(frozen(weight.fixed[groups[first]]), frozen(weight.rate[groups[first]]))
        self.blocks = Blocks(
            l1=Level(table[L1], table[L1_RATE]),
            l2=Level(table[RIDGE], table[RIDGE_RATE]),
            folded=Level(table[FOLDED], table[FOLDED_RATE]),
            lower=table[LOWER],
            upper=table[UPPER],
            members=members,
            starts=starts,
            group=weight,
            gamma=whole.gamma,
            flat=whole.flat,
        )

    def residuals(self, lams: Array, coefs: Array, gradients: Array) -> tuple[Array, Array]:
        """The certificate's signed residuals at a batch of points, and the largest at each."""
        return residuals(self.table, self.blocks, self.coordinates.problem.null, lams, coefs, gradients)

    def whole_groups(self, chosen: Array) -> Array:
        """Extend a mask, in place, to every member of the groups that it touches."""
        blocks = self.blocks
        if blocks.has_groups:
            chosen[blocks.members] = blocks.group_norms(chosen)[blocks.group_of] > 0
        return chosen

    def penalty(self, coef: Array, lam: float) -> float:
        blocks = self.blocks
        size = np.abs(coef)
        total = blocks.l1.at(lam) @ size + blocks.l2.at(lam) @ size**2 / 2
        if blocks.has_folded:
            total += folded_value(coef, blocks.folded.at(lam), blocks.gamma, blocks.flat)
        if blocks.has_groups:
            total += blocks.group.at(lam) @ blocks.group_norms(coef)
        return float(total)
