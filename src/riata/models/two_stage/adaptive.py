"""A lasso whose penalty factors come from a first fit."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from riata._common.arrays import Array
from riata.penalties.base import Penalty
from riata.penalties.elastic_net import WeightedL1
from riata.penalties.restricted import SupportConstraint
from riata.penalties.term import Layout, Term
from riata.problem.regression import Regression
from riata.solvers.base import Settings
from riata.solvers.dispatch import choose, solve


@dataclass(frozen=True, eq=False)
class Adaptive(Penalty):
    """sum_j |b_j| / |a_j|^gamma for the `initial` coefficients a; b_j is 0 where a_j is."""

    initial: Array  # in the caller's units; with several outputs, a_j is the norm of row j
    gamma: float
    formula = "sum |b_j| / |a_j|^gamma"
    latex = r"\sum_j \lvert\beta_j\rvert / \lvert a_j\rvert^\gamma"

    def terms(self, layout: Layout) -> list[Term]:
        if len(self.initial) != layout.columns.count:
            raise ValueError(
                f"initial has length {len(self.initial)}, but there are {layout.columns.count} columns"
            )
        sizes = np.linalg.norm(self.initial.reshape(len(self.initial), -1), axis=1) * layout.scale
        kept = np.flatnonzero(sizes)
        factors = np.where(sizes > 0, sizes, 1.0) ** -self.gamma * layout.penalized
        return [WeightedL1(layout.flat(factors)), *SupportConstraint(kept).terms(layout)]


class AdaptiveRegression(Regression):
    """A fold or resample repeats the first fit, so that held-out rows do not shape its penalty."""

    penalty: Adaptive
    first: tuple[Regression, float] | None = None  # the first model and its lam; None if a was given

    def reweighted(self, multiples: Array) -> Self:
        other = copy.copy(self)
        if self.first is not None:
            first = self.first[0].reweighted(multiples)
            lam = self.first[1]
            solution = solve(first.problem, choose(first.problem), np.array([lam]), Settings())
            initial = first.to_caller(solution)[0].toarray().reshape(first.shape)
            other.first = (first, lam)
            other.penalty = Adaptive(initial, self.penalty.gamma)
        return Regression.reweighted(other, multiples)

    def min_ratio(self) -> float:
        # A column enters at a lam of about |a_j|^(1 + gamma), so the path must run further than the lasso's.
        return max(super().min_ratio() ** (1 + self.penalty.gamma), 1e-6)

    def notes(self) -> list[str]:
        source = "were given"
        if self.first is not None:
            source = f"come from {type(self.first[0].penalty).__name__} at lam = {self.first[1]:.4g}"
        return [*super().notes(), f"gamma = {self.penalty.gamma:g}; the first coefficients a {source}."]
