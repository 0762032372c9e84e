"""The terms that only signals have."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import EPS, Array, Expression, Sparse
from riata._numerics.differences.stages import places_in
from riata.penalties.base import Penalty
from riata.penalties.term import Term


@dataclass(frozen=True, eq=False)
class DisplayedPenalty(Penalty):
    """How a signal's penalty reads. Its declaration builds the terms, on the rows that it keeps."""

    formula: str
    latex: str


@dataclass(frozen=True, eq=False)
class TrendNorm(Term):
    """|D b|_1 for differences of order degree + 1 at x, within each run bounds[j]:bounds[j + 1]."""

    x: Array
    bounds: Array
    degree: int

    @property
    def runs(self) -> list[slice]:
        return [slice(start, stop) for start, stop in pairwise(self.bounds)]

    @cached_property
    def places(self) -> Array:
        return places_in(self.bounds)

    @cached_property
    def stages(self) -> list[Sparse]:
        """Matrices that take each stage of differences to the next, and the last to its jumps."""
        place = self.places
        matrices = []
        for m in range(1, self.degree + 2):
            rows = np.flatnonzero(place >= m)
            scale = m / (self.x[rows] - self.x[rows - m]) if m <= self.degree else np.ones(len(rows))
            columns = (np.cumsum(place >= m - 1) - 1)[rows]
            where = np.tile(np.arange(len(rows)), 2), np.append(columns, columns - 1)
            shape = len(rows), np.count_nonzero(place >= m - 1)
            matrices.append(sp.csr_array((np.append(scale, -scale), where), shape))
        return matrices

    @cached_property
    def operator(self) -> Sparse:
        """D, with a row for each point that has `degree + 1` before it in its run."""
        product = self.stages[0]
        for stage in self.stages[1:]:
            product = stage @ product
        return product

    def jumps(self, coef: Array) -> Array:
        """D b, less the entries that the rounding of b alone could explain."""
        jumps = self.operator @ coef
        return np.where(
            np.abs(jumps) > 8 * EPS * np.abs(coef).max() * abs(self.operator).sum(axis=1), jumps, 0
        )

    def size(self, coef: Array) -> float:
        return float(np.abs(self.jumps(coef)).sum())

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        """Above degree 1, D b loses most of its digits: each stage is then a variable, scaled like b."""
        import cvxpy as cp

        if not self.operator.shape[0]:
            return cp.Constant(0.0), []
        longest = self.runs[int(np.argmax(np.diff(self.bounds)))]
        spacing = float(np.diff(self.x[longest]).mean())
        if self.degree == 1:
            return cp.norm1(spacing * self.operator @ coef) / spacing, []
        span = max((longest.stop - longest.start) / 10, 1.0)
        rules = []
        unit = 1.0
        for m, stage in enumerate(self.stages):
            scale = span * (spacing if m < self.degree else 1.0)
            scaled = cp.Variable(stage.shape[0])
            rules.append(scaled == scale * stage @ coef)
            coef = scaled
            unit *= scale
        return cp.norm1(coef) / unit, rules


@dataclass(frozen=True, eq=False)
class Radius(Term):
    """Marks lam as the radius of a constraint, which adds nothing to the objective. Its problem states it."""

    def size(self, coef: Array) -> float:
        return 0.0

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        return 0.0, []
