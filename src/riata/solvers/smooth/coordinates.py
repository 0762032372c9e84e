"""The unknowns of a problem in one numbering, and the penalty on any selection of them.

Flat coefficient j K + k keeps its number, and the intercepts follow as unpenalised coefficients.
"""

from functools import cached_property

import numpy as np

from riata._common.arrays import Array, frozen
from riata.certificate.separable import penalty_table, residuals
from riata.penalties.blocks import Blocks, Level
from riata.problem import Problem

LONE = -1  # the group of a coordinate that is in none


class Coordinates:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.intercepts = problem.size + np.arange(problem.width * problem.intercept)
        self.table = penalty_table(problem, len(self.intercepts))

    def in_group_order(self, chosen: Array) -> Array:
        """The flat coefficients in a mask, and the rest of their groups, each group together."""
        blocks = self.problem.blocks
        if not blocks.has_groups:
            return np.flatnonzero(chosen)
        whole = blocks.group_norms(chosen)[blocks.group_of] > 0
        return np.concatenate([blocks.members[whole], np.flatnonzero(chosen & ~blocks.grouped)])

    @cached_property
    def group(self) -> Array:
        group = np.full(self.table.shape[1], LONE)
        group[self.problem.blocks.members] = self.problem.blocks.group_of
        return group


class Selection:
    """Some coordinates, in the order of `index`, where the members of a group stand together."""

    def __init__(self, coordinates: Coordinates, index: Array) -> None:
        self.coordinates, self.index, self.size = coordinates, index, len(index)
        self.table = table = frozen(coordinates.table.take(index, axis=1))
        self.norms, whole = table[8], coordinates.problem.blocks
        members, starts, level = whole.members, whole.starts, whole.group
        if whole.has_groups:
            members = frozen(np.flatnonzero(coordinates.group[index] != LONE))
            groups = coordinates.group[index[members]]
            first = np.flatnonzero(np.diff(groups, prepend=LONE))
            starts = frozen(np.append(first, len(members)))
            level = Level(frozen(level.fixed[groups[first]]), frozen(level.rate[groups[first]]))
        l1, l2, folded = Level(table[0], table[1]), Level(table[2], table[3]), Level(table[4], table[5])
        self.blocks = Blocks(
            l1, l2, folded, table[6], table[7], members, starts, level, whole.gamma, whole.flat
        )

    def residuals(self, lams: Array, coefs: Array, gradients: Array) -> tuple[Array, Array]:
        """The certificate's signed residuals at a batch of points, and the largest at each."""
        return residuals(self.table, self.blocks, self.coordinates.problem.null, lams, coefs, gradients)

    def by_group(self, scores: Array) -> Array:
        """The scores, with each member of a group given the length of its group's."""
        if (blocks := self.blocks).has_groups:
            scores[blocks.members] = blocks.group_norms(scores)[blocks.group_of]
        return scores

    def penalty(self, coef: Array, lam: float) -> float:
        blocks, size = self.blocks, np.abs(coef)
        total = blocks.l1.at(lam) @ size + blocks.l2.at(lam) @ size**2 / 2
        if blocks.has_folded:
            # The slope is `level` up to flat * level, then falls evenly to 0 at gamma * level.
            level = blocks.folded.at(lam)
            size = np.minimum(size, blocks.gamma * level)
            bent = np.maximum(size - blocks.flat * level, 0)
            total += level @ size - bent @ bent / (2 * (blocks.gamma - blocks.flat))
        if blocks.has_groups:
            total += blocks.group.at(lam) @ blocks.group_norms(coef)
        return float(total)
