"""Regression with a penalty on each coefficient.

In every factory `y` is a response, meaning least squares, or any `Loss`; other keywords go to `Model`.
"""

from typing import Any

from riata.model import Model
from riata.penalties.elastic_net import L1, ElasticNet, Ridge
from riata.penalties.folded import MCP, SCAD


def lasso(X: Any, y: Any, factors: Any = None, **options: Any) -> Model:
    """loss + lam sum_j f_j |b_j|, with the f_j given by `factors` (default 1)."""
    return Model(X, y, L1(factors), **options)


def ridge(X: Any, y: Any, factors: Any = None, **options: Any) -> Model:
    """loss + lam sum_j f_j b_j^2 / 2."""
    return Model(X, y, Ridge(factors), **options)


def elastic_net(X: Any, y: Any, l1_ratio: float = 0.5, factors: Any = None, **options: Any) -> Model:
    """loss + lam sum_j f_j [a |b_j| + (1 - a) b_j^2 / 2], with a = `l1_ratio`."""
    return Model(X, y, ElasticNet(l1_ratio, factors), **options)


def scad(X: Any, y: Any, gamma: float = 3.7, factors: Any = None, **options: Any) -> Model:
    """loss + sum_j SCAD(b_j; f_j lam). Not convex: a fit is the stationary point reached along the path."""
    return Model(X, y, SCAD(gamma, factors), **options)


def mcp(X: Any, y: Any, gamma: float = 3.0, factors: Any = None, **options: Any) -> Model:
    """loss + sum_j MCP(b_j; f_j lam). Not convex: a fit is the stationary point reached along the path."""
    return Model(X, y, MCP(gamma, factors), **options)
