"""SCAD and MCP: penalties that start like the lasso and flatten out."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata.penalties.base import Penalty, explains_fields
from riata.penalties.blocks import Blocks, folded_slopes, folded_value
from riata.penalties.elastic_net import weighted_terms
from riata.penalties.term import Layout, Term


@explains_fields
@dataclass(frozen=True, eq=False)
class SCAD(Penalty):
    """The smoothly clipped absolute deviation penalty.

        sum_j P(|b_j|; f_j lam),   P(0; a) = 0,   P'(t; a) = min(a, max(gamma a - t, 0) / (gamma - 1))

    b_j is the coefficient of column j, and lam is given to `fit`. It starts like the lasso and is flat beyond
    gamma a, so it does not shrink large coefficients. It is not convex: a fit is the stationary point that
    the path from `lam_max` reaches.

    Args:
        gamma: Above 2. The larger it is, the more like the lasso.
        factors: The f_j >= 0, by default 1: one per column, or a mapping from some columns. They are not
            rescaled. An infinite one leaves its column out, at every lam.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> ri.Model(X, y, ri.SCAD()).fit(0.3).coef.round(1)
        array([ 2., -2.,  0.,  0.,  0.])

    References:
        Fan and Li (2001), Variable selection via nonconcave penalized likelihood and its oracle properties.
    """

    gamma: float = 3.7
    factors: Any = None
    formula = "sum SCAD(b_j; {lam})"
    latex = r"\sum_j \operatorname{SCAD}(\beta_j; {lam})"

    def __post_init__(self) -> None:
        checks.number(self.gamma, "gamma of SCAD", 2, strict=True)

    def terms(self, layout: Layout) -> list[Term]:
        return weighted_terms(
            partial(Folded, gamma=float(self.gamma), flat=1.0), layout.factors(self.factors)
        )


@explains_fields
@dataclass(frozen=True, eq=False)
class MCP(Penalty):
    """The minimax concave penalty.

        sum_j P(|b_j|; f_j lam),   P(0; a) = 0,   P'(t; a) = max(a - t / gamma, 0)

    b_j is the coefficient of column j, and lam is given to `fit`. It starts like the lasso and is flat beyond
    gamma a, so it does not shrink large coefficients. It is not convex: a fit is the stationary point that
    the path from `lam_max` reaches.

    Args:
        gamma: Above 1. The larger it is, the more like the lasso.
        factors: The f_j >= 0, by default 1: one per column, or a mapping from some columns. They are not
            rescaled. An infinite one leaves its column out, at every lam.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> ri.Model(X, y, ri.MCP()).fit(0.3).coef.round(1)
        array([ 2., -2.,  0.,  0.,  0.])

    References:
        Zhang (2010), Nearly unbiased variable selection under minimax concave penalty.
    """

    gamma: float = 3.0
    factors: Any = None
    formula = "sum MCP(b_j; {lam})"
    latex = r"\sum_j \operatorname{MCP}(\beta_j; {lam})"

    def __post_init__(self) -> None:
        checks.number(self.gamma, "gamma of MCP", 1, strict=True)

    def terms(self, layout: Layout) -> list[Term]:
        return weighted_terms(
            partial(Folded, gamma=float(self.gamma), flat=0.0), layout.factors(self.factors)
        )


@dataclass(frozen=True, eq=False)
class Folded(Term):
    """At level a = strength * w_j, the slope is a up to flat * a, then falls linearly to 0 at gamma * a."""

    weights: Array
    gamma: float
    flat: float
    convex = False

    def value(self, coef: Array, lam: float) -> float:
        return folded_value(coef, self.strength.at(lam) * self.weights, self.gamma, self.flat)

    def majorant(self, coef: Array, lam: float) -> Array:
        return folded_slopes(coef, self.strength.at(lam) * self.weights, self.gamma, self.flat)

    def size(self, coef: Array) -> float:
        raise ValueError("SCAD and MCP are not lam times a convex function, so they have no bound form")

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        raise ValueError("SCAD and MCP are not convex, so not DCP")

    def merged(self, blocks: Blocks) -> Blocks | None:
        if blocks.has_folded:
            return None
        folded = blocks.folded.plus(self.strength.times(self.weights))
        return replace(blocks, folded=folded, gamma=self.gamma, flat=self.flat)

    def acts_on(self, size: int) -> Array:
        return self.weights > 0
