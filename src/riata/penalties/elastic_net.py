"""The lasso, ridge and elastic-net penalties."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata.penalties.base import Combination, Penalty, explains_fields
from riata.penalties.blocks import Blocks
from riata.penalties.bounds import leaving_out
from riata.penalties.term import Layout, Strength, Term


@explains_fields
@dataclass(frozen=True, eq=False)
class L1(Penalty):
    """The lasso penalty, which sets coefficients to exactly zero.

        lam sum_j f_j |b_j|

    b_j is the coefficient of column j, and lam is given to `fit`.

    Args:
        factors: The f_j >= 0, by default 1: one per column, or a mapping from some columns. They are not
            rescaled. An infinite one leaves its column out, at every lam.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> ri.Model(X, y, ri.L1(factors={1: 100})).fit(0.5).coef.nonzero()[0]
        array([0])

    References:
        Tibshirani (1996), Regression shrinkage and selection via the lasso.
    """

    factors: Any = None
    formula = "sum |b_j|"
    latex = r"\lVert\beta\rVert_1"

    def terms(self, layout: Layout) -> list[Term]:
        return weighted_terms(WeightedL1, layout.factors(self.factors))


@explains_fields
@dataclass(frozen=True, eq=False)
class Ridge(Penalty):
    """The ridge penalty, which shrinks every coefficient and sets none to zero.

        lam sum_j f_j b_j^2 / 2

    b_j is the coefficient of column j, and lam is given to `fit`.

    Args:
        factors: The f_j >= 0, by default 1: one per column, or a mapping from some columns. They are not
            rescaled. An infinite one leaves its column out, at every lam.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> ri.Model(X, y, ri.Ridge()).fit(0.5).coef.nonzero()[0]
        array([0, 1, 2, 3, 4])

    References:
        Hoerl and Kennard (1970), Ridge regression: biased estimation for nonorthogonal problems.
    """

    factors: Any = None
    formula = "sum b_j^2 / 2"
    latex = r"\tfrac12 \lVert\beta\rVert_2^2"

    def terms(self, layout: Layout) -> list[Term]:
        return weighted_terms(SquaredL2, layout.factors(self.factors))


@explains_fields
@dataclass(frozen=True, eq=False)
class ElasticNet(Combination):
    """A mixture of the lasso and ridge penalties, which keeps correlated columns together.

        lam sum_j f_j [a |b_j| + (1 - a) b_j^2 / 2]

    b_j is the coefficient of column j, and lam is given to `fit`.

    Args:
        l1_ratio: a, from 0 (ridge) to 1 (the lasso).
        factors: The f_j >= 0, by default 1: one per column, or a mapping from some columns. They are not
            rescaled. An infinite one leaves its column out, at every lam.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> ri.Model(X, y, ri.ElasticNet(0.9)).fit(0.5).coef.nonzero()[0]
        array([0, 1])

    References:
        Zou and Hastie (2005), Regularization and variable selection via the elastic net.
    """

    l1_ratio: float = 0.5
    factors: Any = None

    def __post_init__(self) -> None:
        checks.number(self.l1_ratio, "l1_ratio", 0, 1)

    def parts(self) -> list[tuple[Strength, Penalty]]:
        return (self.l1_ratio * L1(self.factors) + (1 - self.l1_ratio) * Ridge(self.factors)).parts()


def weighted_terms(kind: Callable[[Array], Term], factors: Array) -> list[Term]:
    """The term with those flat factors. An infinite factor becomes a finite one and the bound b_j = 0."""
    left_out = np.isinf(factors)
    return [kind(np.where(left_out, 1.0, factors)), *leaving_out(left_out)]


@dataclass(frozen=True, eq=False)
class WeightedL1(Term):
    """sum_j w_j |b_j|."""

    weights: Array

    def size(self, coef: Array) -> float:
        return float(self.weights @ abs(coef))

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        return cp.norm1(cp.multiply(self.weights, coef)), []

    def merged(self, blocks: Blocks) -> Blocks:
        return replace(blocks, l1=blocks.l1.plus(self.strength.times(self.weights)))

    def acts_on(self, size: int) -> Array:
        return self.weights > 0


@dataclass(frozen=True, eq=False)
class SquaredL2(Term):
    """sum_j w_j b_j^2 / 2."""

    weights: Array

    def size(self, coef: Array) -> float:
        return float(self.weights @ coef**2) / 2

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        import cvxpy as cp

        return cp.sum_squares(cp.multiply(self.weights**0.5, coef)) / 2, []

    def merged(self, blocks: Blocks) -> Blocks:
        return replace(blocks, l2=blocks.l2.plus(self.strength.times(self.weights)))

    def acts_on(self, size: int) -> Array:
        return self.weights > 0
