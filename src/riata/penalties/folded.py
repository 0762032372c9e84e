"""SCAD and MCP: penalties that start like the lasso and flatten out."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata.penalties.base import Penalty
from riata.penalties.blocks import Blocks, folded_slope
from riata.penalties.elastic_net import weighted_terms
from riata.penalties.term import Layout, Term


@dataclass(frozen=True, eq=False)
class SCAD(Penalty):
    """The penalty on t = |b_j| with slope min(lam, max(gamma lam - t, 0) / (gamma - 1)), for gamma > 2.

    Args:
        factors: As for `L1`: column j is penalised at f_j lam in place of lam.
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


@dataclass(frozen=True, eq=False)
class MCP(Penalty):
    """The penalty on t = |b_j| with slope max(lam - t / gamma, 0), for gamma > 1.

    Args:
        factors: As for `L1`: column j is penalised at f_j lam in place of lam.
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
        level = self.strength.at(lam) * self.weights
        t = np.minimum(abs(coef), self.gamma * level)
        bent = np.maximum(t - self.flat * level, 0) ** 2 / (2 * (self.gamma - self.flat))
        return float(np.sum(level * t - bent))

    def majorant(self, coef: Array, lam: float) -> Array:
        return folded_slope(coef, self.strength.at(lam) * self.weights, self.gamma, self.flat)

    def size(self, coef: Array) -> float:
        raise ValueError("SCAD and MCP are not lam times a convex function, so they have no bound form")

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        raise ValueError("SCAD and MCP are not convex, so not DCP")

    def merged(self, blocks: Blocks) -> Blocks | None:
        if blocks.has_folded:
            return None
        folded = blocks.folded.plus(self.strength.times(self.weights))
        return replace(blocks, folded=folded, gamma=self.gamma, flat=self.flat)

    def reach(self, size: int) -> Array:
        return self.weights > 0
