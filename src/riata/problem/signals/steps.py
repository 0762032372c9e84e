"""Signals that move in steps: fused on a chain or a network, isotonic and nearly isotonic.

minimise  sum w (y - b0 - t)^2 / 2 + strength(lam) * TotalVariation(t) + sparsity * lam * sum |t|
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riata._numerics.differences.chain import packed
from riata.penalties.fused import TotalVariation
from riata.problem.signals.base import SignalProblem


@dataclass(frozen=True, eq=False)
class StepProblem(SignalProblem):
    """Its terms are a `TotalVariation` and, for sparsity, an l1 term."""

    @property
    def term(self) -> TotalVariation:
        assert isinstance(self.terms[0], TotalVariation)
        return self.terms[0]

    @cached_property
    def sparsity(self) -> Any:
        """The l1 weight of each coefficient per unit of lam, or 0."""
        return self.blocks.l1.rate if len(self.terms) > 1 else 0.0

    @cached_property
    def unit(self) -> float:
        return self.unit_of(self.loss.y, 0.0) if self._shrinks_to_zero else super().unit

    @cached_property
    def least_slope(self) -> float:
        """The least positive weight of an edge or of the l1 term, per unit of lam; else infinity."""
        costs = packed(self.term.costs) * self.term.strength.rate
        least = float(costs.min(where=costs > 0, initial=np.inf))
        return min(least, self.terms[1].strength.rate) if len(self.terms) > 1 else least

    @cached_property
    def free_range(self) -> float:
        """How far apart two values may be that the loss does not fix: an intercept, or one of zero weight."""
        if not self.intercept and packed(self.loss.weights).all():
            return 0.0
        extremes = self.loss.extremes
        return float(np.ptp(np.append(extremes, 0.0) if self._shrinks_to_zero else extremes))

    @property
    def _shrinks_to_zero(self) -> bool:
        """With sparsity and no intercept, the null model is zero rather than the mean."""
        return len(self.terms) > 1 and not self.intercept
