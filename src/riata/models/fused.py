"""Regression whose neighbouring coefficients are fused."""

from collections.abc import Callable
from typing import Any

from riata._common import checks
from riata._common.docstrings import inherits_args
from riata._common.keywords import explains_keywords
from riata.model import Model
from riata.models.options import model_options
from riata.models.regression import lasso
from riata.penalties.base import Penalty
from riata.penalties.elastic_net import L1
from riata.penalties.fused import Fused


@explains_keywords
@inherits_args(lasso)
def fused_lasso(
    X: Any,
    y: Any,
    edges: Any = None,
    sparsity: float = 0,
    *,
    edge_weights: Any = None,
    intercept: bool = True,
    standardize: bool = False,
    unpenalized: Any = None,
    categorical: Any = None,
    reference: Any = None,
    missing: str = "error",
    bounds: Any = None,
    constraints: Callable[[Any], Any] | None = None,
) -> Model:
    """The fused lasso: regression in which neighbouring coefficients tend to be equal.

        minimise    ||y - b0 - X b||^2 / (2N) + lam [sum_e c_e |b_i - b_j| + sparsity sum_j |b_j|]

    Each edge e joins two columns i and j.
    X has N rows, b holds a coefficient for each of its columns, and b0 is the intercept. lam >= 0 is given
    to `fit`, or chosen by `cv`. A `Loss` in place of y replaces the first term.

    Args:
        edges: Pairs (i, j), triples (i, j, c_e), or a sparse adjacency matrix. By default the chain of
            columns, which never joins a factor to another column.
        sparsity: The weight of the l1 term, as a multiple of lam.
        edge_weights: The c_e >= 0, one per edge; by default 1.

    Examples:
        >>> import cvxpy as cp, numpy as np, riata as ri
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((50, 5))
        >>> y = X @ [2, 2, 2, 0, 0] + rng.standard_normal(50)
        >>> fit = ri.fused_lasso(X, y, sparsity=0.5).fit(lam=0.5)
        >>> [(start, stop) for start, stop, value in fit.segments]
        [(0, 3), (3, 5)]

        The same model in plain cvxpy:

        >>> b0, b = cp.Variable(), cp.Variable(5)
        >>> loss = cp.sum_squares(y - b0 - X @ b) / (2 * 50)
        >>> penalty = cp.norm1(cp.diff(b)) + 0.5 * cp.norm1(b)
        >>> _ = cp.Problem(cp.Minimize(loss + 0.5 * penalty)).solve(solver="CLARABEL")
        >>> np.allclose(b.value, fit.coef, atol=1e-4)
        True

    References:
        Tibshirani, Saunders, Rosset, Zhu and Knight (2005). Sparsity and smoothness via the fused lasso.
        JRSS B 67.
    """
    penalty: Penalty = Fused(edges, edge_weights)
    if checks.number(sparsity, "sparsity"):
        penalty = penalty + sparsity * L1()
    return Model(X, y, penalty, **model_options(locals()))
