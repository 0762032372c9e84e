"""The duals of a fused penalty, recovered from a point and its gradient g alone.

    g + D'u + s = 0,    u_e at its limit wherever the edge steps,    s in the l1 term's subdifferential.

Summed over a piece, this leaves no unknown but s at zero. What that sum misses by is shared out over the
piece, and the rest is routed along its edges. A point from elsewhere has no exact ties, so steps below a
margin are closed first, and the distance moved counts as a violation.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from riata._common.arrays import Array
from riata._numerics.differences.duals import chain_duals, graph_duals
from riata.penalties.fused import TotalVariation

MAX_MARGIN = 0.1  # in the units of `kkt`
NEGLIGIBLE = 1e-10  # a `kkt` that no other margin need improve on


@dataclass(frozen=True, eq=False)
class StepDuals:
    """Duals that are feasible, and complementary to the point with its ties closed."""

    pieces: Array  # a label for each coefficient
    edges: Array  # u
    nodes: Array  # s, with any bound's multiplier
    residual: Array  # g + D'u + s
    moved: Array  # how far each coefficient is from those ties, and from order, times its curvature

    @cached_property
    def violations(self) -> Array:
        return np.maximum(np.abs(self.residual), self.moved)


@dataclass(frozen=True, eq=False)
class StepConditions:
    """The KKT conditions at one point.

    Attributes:
        l1: The l1 weight of each coefficient, or one for all.
        curvature: The loss's along each coefficient, or a positive stand-in.
        shares: How a piece's imbalance is shared among its coefficients.
        units: What each violation is divided by in `kkt`.
        bounds: The lower and the upper ones, which fused coefficients share; or None.
    """

    term: TotalVariation
    strength: float
    l1: Any
    coef: Array
    gradient: Array
    curvature: Array
    shares: Array
    units: Array
    bounds: tuple[Array, Array] | None = None

    def kkt(self, duals: StepDuals) -> float:
        worst = float((duals.violations / self.units).max())
        return np.inf if np.isnan(worst) else worst

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.gradient).all() and np.isfinite(self.coef).all())

    def best(
        self, score: Callable[[StepDuals], float] | None = None, enough: float = NEGLIGIBLE
    ) -> StepDuals:
        """The duals of least `score`, which is `kkt` by default, over ever wider margins."""
        score = score or self.kkt
        best = self.duals(self.coef)
        least = score(best)
        if not least > enough:
            return best
        for margin in self._margins():
            if least <= enough or margin > 10 * least:  # closing such steps would itself cost more
                break
            duals = self.duals(self._tied(margin))
            value = score(duals)
            if value < least:
                best = duals
                least = value
        return best

    def duals(self, coef: Array) -> StepDuals:
        """Those that go with the steps and zeros of `coef`."""
        term = self.term
        steps = self.term.steps(coef)
        lower, upper = term.limits(self.strength)
        moved = self.curvature * np.abs(coef - self.coef)
        if term.is_constraint:  # a step the wrong way counts as a tie that is missed
            wrong = steps * (steps > 0 if term.rise else steps < 0) * (term.costs > 0)
            moved[1:] += np.minimum(self.curvature[1:], self.curvature[:-1]) * np.abs(wrong)
            steps = steps - wrong
        # The dual of an edge that steps is at one of its limits; s is within [low, high].
        lower, upper = np.where(steps > 0, upper, lower), np.where(steps < 0, lower, upper)
        low = np.where(coef > 0, self.l1, -self.l1)
        high = np.where(coef < 0, -self.l1, self.l1)
        if self.bounds:
            low[coef <= self.bounds[0]] = -np.inf
            high[coef >= self.bounds[1]] = np.inf

        tied = lower < upper
        fixed = np.where(tied, 0.0, lower)
        pieces = term.components(tied)
        divergence = term.divergence(fixed)
        total = np.bincount(pieces, self.gradient + divergence)
        total += np.clip(-total, np.bincount(pieces, low), np.bincount(pieces, high))
        mass = np.bincount(pieces, self.shares)
        balanced = self.gradient - self.shares * (total / np.where(mass > 0, mass, 1.0))[pieces]
        if term.network:
            edges = fixed + graph_duals(term.network, balanced + divergence, upper * tied, low, high)
        else:
            edges = chain_duals(balanced, lower, upper, low, high)
        divergence = term.divergence(edges)
        nodes = np.clip(-(balanced + divergence), low, high)
        return StepDuals(pieces, edges, nodes, self.gradient + divergence + nodes, moved)

    def beside_slope(self, duals: StepDuals, rounding: Any) -> float:
        """The largest violation beyond `rounding`, at a coefficient or over a piece, over the slope there."""
        term = self.term
        pieces = duals.pieces
        l1 = np.broadcast_to(self.l1, term.n)
        edge = np.zeros(term.n)
        if not term.is_constraint:
            for ends in (term.graph.tails, term.graph.heads):
                np.maximum.at(edge, ends, self.strength * term.costs)
        steepest = np.zeros(pieces.max() + 1)
        np.maximum.at(steepest, pieces, edge)
        rounding = np.broadcast_to(rounding, term.n)
        totals = np.abs(np.bincount(pieces, duals.residual)) - np.bincount(pieces, rounding)
        violations = np.append(duals.violations - rounding, totals)
        slopes = np.append(edge + l1, steepest + np.bincount(pieces, l1))
        return float(np.max(violations[slopes > 0] / slopes[slopes > 0], initial=0.0))

    @cached_property
    def _sensitivity(self) -> Array:
        """The `kkt` that moving each coefficient by 1 would cause."""
        return self.curvature / self.units

    @cached_property
    def _step_sizes(self) -> Array:
        graph = self.term.graph
        sizes = np.abs(self.term.steps(self.coef)) * np.minimum(
            self._sensitivity[graph.tails], self._sensitivity[graph.heads]
        )
        return np.where(self.strength * self.term.costs > 0, sizes, np.inf)

    @cached_property
    def _kinks(self) -> list[Array]:
        """The values at which a coefficient may be held; infinity where it may not."""
        return [np.where(self.l1 > 0, 0.0, np.inf), *(self.bounds or ())]

    def _margins(self) -> Iterator[float]:
        """The powers of ten at which more steps close, or more coefficients reach a kink."""
        sizes = np.concatenate(
            [self._step_sizes, *(abs(self.coef - at) * self._sensitivity for at in self._kinks)]
        )
        sizes = sizes[(sizes > 0) & (sizes <= MAX_MARGIN)]
        yield from 10 ** np.unique(np.ceil(np.log10(sizes)))

    def _tied(self, margin: float) -> Array:
        pieces = self.term.components(self._step_sizes <= margin)
        anchors = np.empty(pieces.max() + 1)
        anchors[pieces] = self.coef
        shifts = np.bincount(pieces, self.curvature * (self.coef - anchors[pieces]))
        levels = anchors + shifts / np.bincount(pieces, self.curvature)
        for kink in self._kinks:
            kink = np.broadcast_to(kink, len(pieces))
            far = np.bincount(
                pieces, np.isfinite(kink) & (abs(levels[pieces] - kink) * self._sensitivity > margin)
            )
            held = np.isfinite(kink) & (far == 0)[pieces]
            levels[pieces[held]] = kink[held]
        return np.clip(levels[pieces], *self.bounds) if self.bounds else levels[pieces]
