"""Regression with a penalty on groups of coefficients."""

from collections.abc import Callable
from typing import Any

from riata._common import checks
from riata._common.docstrings import inherits_args
from riata._common.keywords import explains_keywords
from riata.model import Model
from riata.models.groups.orthonormal import OrthonormalRegression
from riata.models.options import model_options
from riata.models.regression import lasso
from riata.penalties.group import Group, SparseGroup
from riata.penalties.orthonormal import OrthonormalGroup
from riata.penalties.overlap import LatentOverlap


@explains_keywords
@inherits_args(lasso)
def group_lasso(
    X: Any,
    y: Any,
    groups: Any = None,
    orthonormalize: bool = False,
    weights: Any = None,
    *,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
    categorical: Any = None,
    reference: Any = None,
    missing: str = "error",
    bounds: Any = None,
    constraints: Callable[[Any], Any] | None = None,
) -> Model:
    """The group lasso: regression that keeps or drops whole groups of columns.

        minimise    ||y - b0 - X b||^2 / (2N) + lam sum_g w_g ||b_g||

    b_g is the part of b for the columns in group g, and ||.|| is the Euclidean norm.
    X has N rows, b holds a coefficient for each of its columns, and b0 is the intercept. lam >= 0 is given
    to `fit`, or chosen by `cv`. A `Loss` in place of y replaces the first term.

    Args:
        groups: A label per column, a list or dict of column lists, or a boolean groups-by-columns matrix.
            A column in no group is a group of its own, and so, with all its dummies, is a factor.
        orthonormalize: Whether to put the root mean square of the group's centred fitted values X_g b_g in
            place of ||b_g||, so that the fit does not depend on how a group is coded.
        weights: The w_g >= 0 of the groups, not of the rows: one each, one for all, or a dict by name.
            By default the square root of the group's number of columns.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((50, 5))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(50)
        >>> fit = ri.group_lasso(X, y, ["a", "a", "b", "b", "b"]).fit(lam=0.3)
        >>> fit.active_groups
        ['a']

        The same model in plain cvxpy:

        >>> b0, b = cp.Variable(), cp.Variable(5)
        >>> loss = cp.sum_squares(y - b0 - X @ b) / (2 * 50)
        >>> penalty = np.sqrt(2) * cp.norm(b[:2]) + np.sqrt(3) * cp.norm(b[2:])
        >>> _ = cp.Problem(cp.Minimize(loss + 0.3 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Yuan and Lin (2006). Model selection and estimation in regression with grouped variables. JRSS B 68.
    """
    options = model_options(locals())
    if checks.flag(orthonormalize, "orthonormalize"):
        return Model.of(OrthonormalRegression(X, y, OrthonormalGroup(groups, weights), **options))
    return Model(X, y, Group(groups, weights), **options)


@explains_keywords
@inherits_args(group_lasso)
def sparse_group_lasso(
    X: Any,
    y: Any,
    groups: Any = None,
    l1_ratio: float = 0.5,
    weights: Any = None,
    *,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
    categorical: Any = None,
    reference: Any = None,
    missing: str = "error",
    bounds: Any = None,
    constraints: Callable[[Any], Any] | None = None,
) -> Model:
    """The sparse group lasso: regression that selects groups, and columns within them.

        minimise    ||y - b0 - X b||^2 / (2N) + lam [(1 - a) sum_g w_g ||b_g|| + a sum_j |b_j|]

    b_g is the part of b for the columns in group g, and ||.|| is the Euclidean norm.
    X has N rows, b holds a coefficient for each of its columns, and b0 is the intercept. lam >= 0 is given
    to `fit`, or chosen by `cv`. A `Loss` in place of y replaces the first term.

    Args:
        l1_ratio: The share a of the lasso, from 0 (the group lasso) to 1 (the lasso).

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((50, 5))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(50)
        >>> fit = ri.sparse_group_lasso(X, y, [[0, 1, 2], [3, 4]], l1_ratio=0.7).fit(lam=0.4)
        >>> fit.active_groups, fit.support.tolist()
        ([0], [0, 1])

        The same model in plain cvxpy:

        >>> b0, b = cp.Variable(), cp.Variable(5)
        >>> loss = cp.sum_squares(y - b0 - X @ b) / (2 * 50)
        >>> by_group = np.sqrt(3) * cp.norm(b[:3]) + np.sqrt(2) * cp.norm(b[3:])
        >>> penalty = 0.3 * by_group + 0.7 * cp.norm1(b)
        >>> _ = cp.Problem(cp.Minimize(loss + 0.4 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Simon, Friedman, Hastie and Tibshirani (2013). A sparse-group lasso.
        Journal of Computational and Graphical Statistics 22.
    """
    return Model(X, y, SparseGroup(groups, l1_ratio, weights), **model_options(locals()))


@explains_keywords
@inherits_args(group_lasso)
def overlap_group_lasso(
    X: Any,
    y: Any,
    groups: Any,
    weights: Any = None,
    *,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
    categorical: Any = None,
    reference: Any = None,
    missing: str = "error",
    bounds: Any = None,
    constraints: Callable[[Any], Any] | None = None,
) -> Model:
    """The latent overlapping group lasso: regression whose selected columns are a union of groups.

        minimise    ||y - b0 - X b||^2 / (2N) + lam sum_g w_g ||v_g||,    with b = sum_g v_g

    Each latent part v_g is zero outside group g, and ||.|| is the Euclidean norm. `fit.latent` holds them.
    X has N rows, b holds a coefficient for each of its columns, and b0 is the intercept. lam >= 0 is given
    to `fit`, or chosen by `cv`. A `Loss` in place of y replaces the first term.

    Args:
        groups: A list or dict of column lists, or a boolean groups-by-columns matrix. Groups may share
            columns. A column in no group is a group of its own.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((50, 5))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(50)
        >>> fit = ri.overlap_group_lasso(X, y, {"left": [0, 1, 2], "right": [2, 3, 4]}).fit(lam=0.3)
        >>> fit.support.tolist()
        [0, 1, 2]

        The same model in plain cvxpy:

        >>> b0, left, right = cp.Variable(), cp.Variable(3), cp.Variable(3)
        >>> b = cp.hstack([left, np.zeros(2)]) + cp.hstack([np.zeros(2), right])
        >>> loss = cp.sum_squares(y - b0 - X @ b) / (2 * 50)
        >>> penalty = np.sqrt(3) * (cp.norm(left) + cp.norm(right))
        >>> _ = cp.Problem(cp.Minimize(loss + 0.3 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Jacob, Obozinski and Vert (2009). Group lasso with overlap and graph lasso. ICML.
    """
    return Model(X, y, LatentOverlap(groups, weights), **model_options(locals()))


@explains_keywords
@inherits_args(lasso)
def multitask_lasso(
    X: Any,
    y: Any,
    weights: Any = None,
    *,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
    categorical: Any = None,
    reference: Any = None,
    missing: str = "error",
    bounds: Any = None,
    constraints: Callable[[Any], Any] | None = None,
) -> Model:
    """The multitask lasso: several regressions that use the same columns.

        minimise    sum_k ||y_k - b0_k - X B[:, k]||^2 / (2N) + lam sum_j w_j ||B[j, :]||

    X has N rows and p columns. Task k has the response y_k and the intercept b0_k, and B is the p x K matrix
    of coefficients. ||.|| is the Euclidean norm. lam >= 0 is given to `fit`, or chosen by `cv`.

    Args:
        y: The N x K responses; or a `Loss` to replace the first term, such as `Multinomial(labels)`, whose
            classes are then the tasks.
        weights: The w_j >= 0 of the columns, not of the rows: one each, one for all, or a dict by name.
            By default 1. A factor is one group, and its default is the square root of its number of dummies.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((50, 5))
        >>> Y = X[:, :2] @ [[2, 1, 0], [-1, 1, 1]] + rng.standard_normal((50, 3))
        >>> fit = ri.multitask_lasso(X, Y).fit(lam=0.5)
        >>> fit.coef.shape, fit.support.tolist()
        ((5, 3), [0, 1])

        The same model in plain cvxpy:

        >>> b0, B = cp.Variable((1, 3)), cp.Variable((5, 3))
        >>> loss = cp.sum_squares(Y - np.ones((50, 1)) @ b0 - X @ B) / (2 * 50)
        >>> penalty = cp.sum(cp.norm(B, 2, axis=1))
        >>> _ = cp.Problem(cp.Minimize(loss + 0.5 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose(B.value, fit.coef, atol=1e-4)
        True

    References:
        Obozinski, Taskar and Jordan (2010). Joint covariate selection and joint subspace selection for
        multiple classification problems. Statistics and Computing 20.
    """
    return Model(X, y, Group(None, weights), **model_options(locals()))
