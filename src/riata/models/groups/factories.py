"""Regression with a penalty on groups of coefficients.

In every factory `y` is a response, meaning least squares, or any `Loss`; other keywords go to `Model`.
`groups` and `weights` are as for `Group`: these `weights` are the groups', and the rows' belong to the loss.
"""

from typing import Any

from riata._common import checks
from riata.model import Model
from riata.models.groups.orthonormal import OrthonormalRegression
from riata.penalties.group import Group, SparseGroup
from riata.penalties.orthonormal import OrthonormalGroup
from riata.penalties.overlap import LatentOverlap


def group_lasso(
    X: Any, y: Any, groups: Any = None, orthonormalize: bool = False, weights: Any = None, **options: Any
) -> Model:
    """loss + lam sum_g w_g ||b_g||.

    With `orthonormalize` the norm is the root mean square of the group's centred fitted values X_g b_g,
    so the fit does not depend on how a group is coded.
    """
    if checks.flag(orthonormalize, "orthonormalize"):
        return Model.of(OrthonormalRegression(X, y, OrthonormalGroup(groups, weights), **options))
    return Model(X, y, Group(groups, weights), **options)


def sparse_group_lasso(
    X: Any, y: Any, groups: Any = None, l1_ratio: float = 0.5, weights: Any = None, **options: Any
) -> Model:
    """loss + lam [(1 - a) sum_g w_g ||b_g|| + a sum_j |b_j|], with a = `l1_ratio`."""
    return Model(X, y, SparseGroup(groups, l1_ratio, weights), **options)


def overlap_group_lasso(X: Any, y: Any, groups: Any, weights: Any = None, **options: Any) -> Model:
    """loss + lam sum_g w_g ||v_g||, with b = sum_g v_g: the support is a union of groups."""
    return Model(X, y, LatentOverlap(groups, weights), **options)


def multitask_lasso(X: Any, y: Any, weights: Any = None, **options: Any) -> Model:
    """loss + lam sum_j w_j ||B[j, :]||: a column of X serves all the columns of y, or classes, or none."""
    return Model(X, y, Group(None, weights), **options)
