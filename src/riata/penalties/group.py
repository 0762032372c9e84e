"""The group lasso and the sparse group lasso."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata import checks
from riata.arrays import Array, Expression, frozen
from riata.penalties.base import Penalty
from riata.penalties.blocks import Blocks, Level
from riata.penalties.elastic_net import L1
from riata.penalties.term import Layout, Term


@dataclass(frozen=True, eq=False)
class Group(Penalty):
    """sum_g w_g ||b_g||."""

    groups: Any = None
    weights: Any = None
    formula = "sum w_g ||b_g||"
    latex = r"\sum_g w_g \lVert\beta_g\rVert_2"

    def terms(self, layout: Layout) -> list[Term]:
        source = layout.columns.source
        labels = source if self.groups is None else np.asarray(self.groups)[source]
        names, group_of = np.unique(labels, return_inverse=True)
        weights = np.sqrt(np.bincount(group_of)) if self.weights is None else self.weights
        if isinstance(weights, Mapping):
            weights = [weights[name] for name in names]
        weights = checks.nonnegative(checks.vector(weights, "weights", len(names)), "weights")
        inside = np.flatnonzero(layout.flat(layout.penalized & (weights[group_of] > 0)))
        kept, group_of = np.unique(layout.flat(group_of)[inside], return_inverse=True)
        starts = np.concatenate([[0], np.cumsum(np.bincount(group_of))])
        return [GroupNorms(inside[np.argsort(group_of, kind="stable")], starts, weights[kept])]


@dataclass(frozen=True, eq=False)
class SparseGroup(Penalty):
    """(1 - a) sum_g w_g ||b_g|| + a sum_j |b_j|, with a = `l1_ratio`."""

    groups: Any = None
    l1_ratio: float = 0.5
    weights: Any = None

    def _sum(self) -> Penalty:
        return (1 - self.l1_ratio) * Group(self.groups, self.weights) + self.l1_ratio * L1()

    def parts(self) -> list[Any]:
        return self._sum().parts()

    def terms(self, layout: Layout) -> list[Term]:
        return self._sum().terms(layout)


@dataclass(frozen=True, eq=False)
class GroupNorms(Term):
    """sum_g w_g ||b_g||, where group g is members[starts[g]:starts[g + 1]]."""

    members: Array
    starts: Array
    weights: Array

    def size(self, coef: Array) -> float:
        return float(self.weights @ np.sqrt(np.add.reduceat(coef[self.members] ** 2, self.starts[:-1])))

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        groups = np.split(self.members, self.starts[1:-1])
        return self.weights @ cp.hstack([cp.norm(coef[group], 2) for group in groups]), []

    def merged(self, blocks: Blocks) -> Blocks | None:
        if blocks.has_groups or blocks.bounded[self.members].any():
            return None
        level = Level(*map(frozen, self.strength.times(self.weights)))
        return replace(blocks, members=frozen(self.members), starts=frozen(self.starts), group=level)
