"""The lasso, ridge and elastic-net penalties."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata.penalties.base import Combination, Penalty
from riata.penalties.blocks import Blocks
from riata.penalties.bounds import leaving_out
from riata.penalties.term import Layout, Strength, Term


@dataclass(frozen=True, eq=False)
class L1(Penalty):
    """sum_j f_j |b_j|.

    Args:
        factors: The f_j >= 0: one per column, or a mapping from some columns. They are not rescaled.
            An infinite one leaves its column out, at every lam.
    """

    factors: Any = None
    formula = "sum |b_j|"
    latex = r"\lVert\beta\rVert_1"

    def terms(self, layout: Layout) -> list[Term]:
        return weighted_terms(WeightedL1, layout.factors(self.factors))


@dataclass(frozen=True, eq=False)
class Ridge(Penalty):
    """sum_j f_j b_j^2 / 2, with `factors` as for `L1`."""

    factors: Any = None
    formula = "sum b_j^2 / 2"
    latex = r"\tfrac12 \lVert\beta\rVert_2^2"

    def terms(self, layout: Layout) -> list[Term]:
        return weighted_terms(SquaredL2, layout.factors(self.factors))


@dataclass(frozen=True, eq=False)
class ElasticNet(Combination):
    """sum_j f_j [a |b_j| + (1 - a) b_j^2 / 2], with a = `l1_ratio` and `factors` as for `L1`."""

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

    def reach(self, size: int) -> Array:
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

    def reach(self, size: int) -> Array:
        return self.weights > 0
