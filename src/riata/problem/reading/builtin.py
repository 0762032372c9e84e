"""The built-in terms that absolute values, squares and 2-norms of linear maps make."""

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata.penalties.elastic_net import SquaredL2, WeightedL1
from riata.penalties.fused import TotalVariation
from riata.penalties.generalized import GeneralizedL1
from riata.penalties.group import GroupNorms
from riata.penalties.grouping import offsets
from riata.penalties.term import Term
from riata.problem.reading.linear import Unrecognised
from riata.problem.reading.pieces import AffineRows, canonical

ROUNDING = 1e-14  # weights that differ by less than this share are equal


def are_coordinates(rows: AffineRows) -> bool:
    """Whether each row is a multiple of one coefficient."""
    return not rows.constant.any() and rows.counts().max(initial=0) <= 1


def distinct(members: Array) -> Array:
    if np.bincount(members).max(initial=0) > 1:
        raise Unrecognised("it has a coefficient more than once in one atom")
    return members.astype(np.intp)


def absolute_terms(rows: AffineRows) -> list[Term]:
    """sum_i w_i |a_i'b|, as an l1 norm, a total variation and a generalised lasso of the other rows."""
    matrix = canonical(sp.diags_array(rows.weights) @ canonical(rows.matrix))
    size = matrix.shape[1]
    counts = np.diff(matrix.indptr)
    is_step = (counts == 2) & (matrix.sum(axis=1) == 0)
    is_general = (counts > 1) & ~is_step
    terms: list[Term] = []
    if is_step.any():
        steps = matrix[is_step]
        tails, heads = steps.indices.astype(np.intp).reshape(-1, 2).T
        terms.append(TotalVariation.of(size, tails, heads, abs(steps.data[::2])))
    if is_general.any():
        terms.append(GeneralizedL1(matrix[is_general]))
    if (counts == 1).any():
        terms.append(WeightedL1(abs(matrix[counts == 1]).sum(axis=0)))
    return terms


def ridge_terms(rows: AffineRows) -> list[Term]:
    """sum_i w_i (a_i b_j)^2."""
    weights = 2 * rows.weights @ canonical(rows.matrix).power(2)
    return [SquaredL2(weights)] if weights.any() else []


def as_groups(rows: AffineRows) -> GroupNorms:
    """The groups of coefficients, and their weights, in a sum of norms. Each group's members are sorted."""
    if not are_coordinates(rows):
        raise Unrecognised("it takes a norm of combinations of the coefficients")
    rows = rows.take(np.flatnonzero(rows.counts() * rows.weights))
    columns, values = (entries[:, 0] for entries in rows.entries(1))
    order = np.lexsort((columns, rows.groups))
    members = columns[order].astype(np.intp)
    weights = (rows.weights * abs(values))[order]
    _, first, group_of, sizes = np.unique(
        rows.groups[order], return_index=True, return_inverse=True, return_counts=True
    )
    repeated = (np.diff(members) == 0) & (np.diff(group_of) == 0)
    if repeated.any() or (abs(weights - weights[first][group_of]) > ROUNDING * weights).any():
        raise Unrecognised("it takes a norm that weights the members of a group unequally")
    return GroupNorms(members, offsets(sizes), weights[first])


def without_singletons(groups: GroupNorms, size: int) -> tuple[GroupNorms, Array]:
    """The groups of two or more, and the l1 weights that stand for the others."""
    sizes = np.diff(groups.starts)
    alone = sizes == 1
    l1 = np.bincount(groups.members[groups.starts[:-1][alone]], groups.weights[alone], size)
    members = groups.members[np.repeat(~alone, sizes)]
    return GroupNorms(members, offsets(sizes[~alone]), groups.weights[~alone]), l1
