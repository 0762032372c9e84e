"""The group lasso and the sparse group lasso."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, Expression, frozen
from riata.data.columns import Columns
from riata.penalties.base import Combination, Penalty, explains_fields
from riata.penalties.blocks import Blocks, Level
from riata.penalties.elastic_net import L1, WeightedL1, weighted_terms
from riata.penalties.grouping import Grouping, flat_index, read_groups
from riata.penalties.term import Layout, Strength, Term


@explains_fields
@dataclass(frozen=True, eq=False)
class Group(Penalty):
    """The group lasso: the coefficients of a group are zero together.

        lam sum_g w_g ||b_g||

    b_g holds the coefficients of group g, ||.|| is the Euclidean norm, and lam is given to `fit`. With
    several classes or tasks a group takes whole rows of `coef`. Groups that overlap give a sum of norms,
    whose *zeros* are a union of groups; `LatentOverlap` makes the *support* one.

    Args:
        groups: A label per column; a list or dict of column lists; or a boolean groups-by-columns matrix. A
            column in no group is a group of its own, and so are the dummies of a factor.
        weights: The w_g, by default the square root of each group's number of columns. Give a dict by group
            name, one number for all, or one number a group: labels count in sorted order. An infinite one
            leaves its group out, at every lam.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> ri.Model(X, y, ri.Group(["a", "a", "a", "b", "b"])).fit(0.3).coef.nonzero()[0]
        array([0, 1, 2])

    References:
        Yuan and Lin (2006), Model selection and estimation in regression with grouped variables.
    """

    groups: Any = None
    weights: Any = None
    formula = "sum w_g ||b_g||"
    latex = r"\sum_g w_g \lVert\beta_g\rVert_2"

    def grouping(self, columns: Columns) -> Grouping:
        return read_groups(self.groups, self.weights, columns)

    def terms(self, layout: Layout) -> list[Term]:
        grouping = self.grouping(layout.columns)
        left_out = grouping.within(np.isinf(grouping.weights), layout.columns.count) & layout.penalized
        grouping = grouping.penalizing(layout.penalized & ~left_out)
        return [*group_terms(grouping, layout.width), *left_out_terms(left_out, layout)]


@explains_fields
@dataclass(frozen=True, eq=False)
class SparseGroup(Combination):
    """The sparse group lasso, which has zeros inside the active groups too.

        lam [(1 - a) sum_g w_g ||b_g|| + a sum_j |b_j|]

    b_g holds the coefficients of group g, ||.|| is the Euclidean norm, and lam is given to `fit`.

    Args:
        groups: A label per column; a list or dict of column lists; or a boolean groups-by-columns matrix. A
            column in no group is a group of its own, and so are the dummies of a factor.
        l1_ratio: a, from 0 (the group lasso) to 1 (the lasso).
        weights: The w_g, by default the square root of each group's number of columns. Give a dict by group
            name, one number for all, or one number a group: labels count in sorted order. An infinite one
            leaves its group out, at every lam.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> ri.Model(X, y, ri.SparseGroup(["a", "a", "a", "b", "b"])).fit(0.3).coef.nonzero()[0]
        array([0, 1])

    References:
        Simon, Friedman, Hastie and Tibshirani (2013), A sparse-group lasso.
    """

    groups: Any = None
    l1_ratio: float = 0.5
    weights: Any = None

    def __post_init__(self) -> None:
        checks.number(self.l1_ratio, "l1_ratio", 0, 1)

    def parts(self) -> list[tuple[Strength, Penalty]]:
        return ((1 - self.l1_ratio) * Group(self.groups, self.weights) + self.l1_ratio * L1()).parts()

    def terms(self, layout: Layout) -> list[Term]:
        if self.l1_ratio < 1:
            return super().terms(layout)
        # The groups have no norm, but must still make sense, and may still be left out.
        of_groups = Group(self.groups, self.weights).terms(layout)
        return [*super().terms(layout), *(term for term in of_groups if term.is_constraint)]


def left_out_terms(left_out: Array, layout: Layout) -> list[Term]:
    """An infinite penalty on those columns, if there are any."""
    factors = layout.flat(np.where(left_out, np.inf, 0.0))
    return weighted_terms(WeightedL1, factors) if left_out.any() else []


def group_terms(grouping: Grouping, width: int) -> list[Term]:
    """The sum of norms over those groups of columns, if there are any."""
    members = flat_index(grouping.members, width)
    starts = grouping.starts * width
    return [GroupNorms(members, starts, grouping.weights, names=grouping.names)] if len(members) else []


def norms_of_runs(values: Array, starts: Array) -> Array:
    """||values[starts[g]:starts[g + 1]]|| for each g, along the last axis. No run is empty."""
    return np.sqrt(np.add.reduceat(values**2, starts[:-1], axis=-1))


def sum_of_norms(vector: Expression, members: Array, starts: Array, weights: Array) -> Expression:
    """sum_g w_g ||vector[members[starts[g]:starts[g + 1]]]|| in cvxpy, with one atom for each size."""
    import cvxpy as cp

    sizes = np.diff(starts)
    parts = []
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)
        entries = vector[members[(starts[alike, None] + np.arange(size)).ravel()]]
        table = cp.reshape(entries, (len(alike), size), order="C")
        parts.append(weights[alike] @ (cp.abs(entries) if size == 1 else cp.norm(table, 2, axis=1)))
    return cp.sum(cp.hstack(parts))


@dataclass(frozen=True, eq=False)
class GroupNorms(Term):
    """sum_g w_g ||b_g||, where group g is members[starts[g]:starts[g + 1]]. Groups may overlap."""

    members: Array
    starts: Array
    weights: Array
    names: Any = field(default=None, kw_only=True)  # by default the groups are numbered

    def size(self, coef: Array) -> float:
        return float(self.weights @ norms_of_runs(coef[self.members], self.starts))

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        return sum_of_norms(coef, self.members, self.starts, self.weights), []

    def acts_on(self, size: int) -> Array:
        return np.bincount(self.members, minlength=size) > 0

    def merged(self, blocks: Blocks) -> Blocks | None:
        level = Level(*map(frozen, self.strength.times(self.weights)))
        if np.array_equal(blocks.members, self.members) and np.array_equal(blocks.starts, self.starts):
            return replace(blocks, group=blocks.group.plus(level))
        members = np.concatenate([blocks.members, self.members])
        if np.bincount(members).max() > 1 or blocks.bounded[self.members].any():
            return None
        starts = np.concatenate([blocks.starts, blocks.starts[-1] + self.starts[1:]])
        level = Level(*(frozen(np.concatenate(pair)) for pair in zip(blocks.group, level, strict=True)))
        return replace(blocks, members=frozen(members), starts=frozen(starts), group=level)
