"""Regression with a penalty on each coefficient."""

from collections.abc import Callable
from typing import Any

from riata._common.docstrings import inherits_args
from riata._common.keywords import explains_keywords
from riata.model import Model
from riata.models.options import model_options
from riata.penalties.elastic_net import L1, ElasticNet, Ridge
from riata.penalties.folded import MCP, SCAD


@explains_keywords
@inherits_args(Model)
def lasso(
    X: Any,
    y: Any,
    factors: Any = None,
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
    """The lasso: regression that sets some coefficients exactly to zero.

        minimise    ||y - b0 - X b||^2 / (2N) + lam sum_j f_j |b_j|

    X has N rows, b holds a coefficient for each of its columns, and b0 is the intercept. lam >= 0 is given
    to `fit`, or chosen by `cv`. A `Loss` in place of y replaces the first term.

    Args:
        y: The response, for least squares; or any `Loss`, such as `Binomial(y)`. Row weights and an offset
            are given to the loss: `Gaussian(y, weights=w)`.
        factors: The penalty factors f_j >= 0, by default 1: one per column, or a mapping from some columns.
            They are not rescaled. An infinite one leaves its column out.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((50, 5))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(50)
        >>> fit = ri.lasso(X, y).fit(lam=0.3)
        >>> fit.support.tolist()
        [0, 1]

        The same model in plain cvxpy:

        >>> b0, b = cp.Variable(), cp.Variable(5)
        >>> loss = cp.sum_squares(y - b0 - X @ b) / (2 * 50)
        >>> penalty = cp.norm1(b)
        >>> _ = cp.Problem(cp.Minimize(loss + 0.3 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Tibshirani (1996). Regression shrinkage and selection via the lasso. JRSS B 58.
    """
    return Model(X, y, L1(factors), **model_options(locals()))


@explains_keywords
@inherits_args(lasso)
def ridge(
    X: Any,
    y: Any,
    factors: Any = None,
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
    """Ridge regression: every coefficient is shrunk, and none is set to zero.

        minimise    ||y - b0 - X b||^2 / (2N) + lam sum_j f_j b_j^2 / 2

    X has N rows, b holds a coefficient for each of its columns, and b0 is the intercept. lam >= 0 is given
    to `fit`, or chosen by `cv`. A `Loss` in place of y replaces the first term.

    Args:
        factors: The penalty factors f_j >= 0, by default 1: one per column, or a mapping from some columns.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((50, 5))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(50)
        >>> fit = ri.ridge(X, y).fit(lam=0.3)
        >>> fit.support.tolist()
        [0, 1, 2, 3, 4]

        The same model in plain cvxpy:

        >>> b0, b = cp.Variable(), cp.Variable(5)
        >>> loss = cp.sum_squares(y - b0 - X @ b) / (2 * 50)
        >>> penalty = cp.sum_squares(b) / 2
        >>> _ = cp.Problem(cp.Minimize(loss + 0.3 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Hoerl and Kennard (1970). Ridge regression: biased estimation for nonorthogonal problems.
        Technometrics 12.
    """
    return Model(X, y, Ridge(factors), **model_options(locals()))


@explains_keywords
@inherits_args(lasso)
def elastic_net(
    X: Any,
    y: Any,
    l1_ratio: float = 0.5,
    factors: Any = None,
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
    """The elastic net: a mix of the lasso and ridge, which tends to keep correlated columns together.

        minimise    ||y - b0 - X b||^2 / (2N) + lam sum_j f_j [a |b_j| + (1 - a) b_j^2 / 2]

    X has N rows, b holds a coefficient for each of its columns, and b0 is the intercept. lam >= 0 is given
    to `fit`, or chosen by `cv`. A `Loss` in place of y replaces the first term.

    Args:
        l1_ratio: The share a of the lasso, from 0 (ridge) to 1 (the lasso). glmnet calls it alpha.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((50, 5))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(50)
        >>> fit = ri.elastic_net(X, y, l1_ratio=0.8).fit(lam=0.4)
        >>> fit.support.tolist()
        [0, 1]

        The same model in plain cvxpy:

        >>> b0, b = cp.Variable(), cp.Variable(5)
        >>> loss = cp.sum_squares(y - b0 - X @ b) / (2 * 50)
        >>> penalty = 0.8 * cp.norm1(b) + 0.2 * cp.sum_squares(b) / 2
        >>> _ = cp.Problem(cp.Minimize(loss + 0.4 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Zou and Hastie (2005). Regularization and variable selection via the elastic net. JRSS B 67.
    """
    return Model(X, y, ElasticNet(l1_ratio, factors), **model_options(locals()))


@explains_keywords
@inherits_args(lasso)
def scad(
    X: Any,
    y: Any,
    gamma: float = 3.7,
    factors: Any = None,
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
    """The smoothly clipped absolute deviation: like the lasso, but large coefficients are not shrunk.

        minimise    ||y - b0 - X b||^2 / (2N) + sum_j P(|b_j|; f_j lam)
        where       P(0; lam) = 0  and  P'(t; lam) = min(lam, max(gamma lam - t, 0) / (gamma - 1))

    X has N rows, b holds a coefficient for each of its columns, and b0 is the intercept. lam >= 0 is given
    to `fit`, or chosen by `cv`. A `Loss` in place of y replaces the first term.

    P is not convex, so a fit is the stationary point that the path from `lam_max` reaches.

    Args:
        gamma: Above 2. The penalty is flat from gamma lam on, and tends to the lasso as gamma grows.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((50, 5))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(50)
        >>> fit = ri.scad(X, y, gamma=3.7).fit(lam=0.4)
        >>> fit.support.tolist()
        [0, 1]

        A stationary point solves the lasso whose weights are the slopes P' at that point. In plain cvxpy:

        >>> slopes = np.clip((3.7 * 0.4 - abs(fit.coef)) / (3.7 - 1), 0, 0.4)
        >>> b0, b = cp.Variable(), cp.Variable(5)
        >>> loss = cp.sum_squares(y - b0 - X @ b) / (2 * 50)
        >>> _ = cp.Problem(cp.Minimize(loss + slopes @ cp.abs(b))).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Fan and Li (2001). Variable selection via nonconcave penalized likelihood and its oracle properties.
        JASA 96.
    """
    return Model(X, y, SCAD(gamma, factors), **model_options(locals()))


@explains_keywords
@inherits_args(lasso)
def mcp(
    X: Any,
    y: Any,
    gamma: float = 3.0,
    factors: Any = None,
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
    """The minimax concave penalty: like the lasso, but the shrinkage fades as a coefficient grows.

        minimise    ||y - b0 - X b||^2 / (2N) + sum_j P(|b_j|; f_j lam)
        where       P(0; lam) = 0  and  P'(t; lam) = max(lam - t / gamma, 0)

    X has N rows, b holds a coefficient for each of its columns, and b0 is the intercept. lam >= 0 is given
    to `fit`, or chosen by `cv`. A `Loss` in place of y replaces the first term.

    P is not convex, so a fit is the stationary point that the path from `lam_max` reaches.

    Args:
        gamma: Above 1. The penalty is flat from gamma lam on, and tends to the lasso as gamma grows.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((50, 5))
        >>> y = 2 * X[:, 0] - X[:, 1] + rng.standard_normal(50)
        >>> fit = ri.mcp(X, y, gamma=3.0).fit(lam=0.4)
        >>> fit.support.tolist()
        [0, 1]

        A stationary point solves the lasso whose weights are the slopes P' at that point. In plain cvxpy:

        >>> slopes = np.maximum(0.4 - abs(fit.coef) / 3.0, 0)
        >>> b0, b = cp.Variable(), cp.Variable(5)
        >>> loss = cp.sum_squares(y - b0 - X @ b) / (2 * 50)
        >>> _ = cp.Problem(cp.Minimize(loss + slopes @ cp.abs(b))).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Zhang (2010). Nearly unbiased variable selection under minimax concave penalty.
        Annals of Statistics 38.
    """
    return Model(X, y, MCP(gamma, factors), **model_options(locals()))
