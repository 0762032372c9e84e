"""Signals that move in steps: fused on a chain or a network, isotonic and nearly isotonic.

minimise  sum w (y - b0 - t)^2 / 2 + strength(lam) * Steps(t) + sparsity * lam * sum |t|
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import brentq

from riata.arrays import EPS, Array
from riata.differences.chain import fuse_chain, packed
from riata.differences.chain_check import chain_residual
from riata.differences.graph import graph_residual
from riata.penalties.blocks import Level
from riata.penalties.fused import Steps, nearest_zero
from riata.penalties.gauge import chain_lam, least_lam
from riata.problem import Point
from riata.signals.base import NO_INTERCEPT, SignalProblem

IN_THE_FIT = "implied"  # the witness on a chain: partial sums of the residuals
NEAR = 0.75  # on a network, a fit starts from the one before if its lam is at least this share of that one's


@dataclass(frozen=True, eq=False)
class StepProblem(SignalProblem):
    """Its terms are a `Steps` and, for sparsity, an l1 term. On a network the witness is the edges' flow."""

    @property
    def term(self) -> Steps:
        assert isinstance(self.terms[0], Steps)
        return self.terms[0]

    @cached_property
    def sparsity(self) -> Any:
        """The l1 weight of each coefficient per unit of lam, or 0."""
        return self.blocks.l1.rate if len(self.terms) > 1 else 0.0

    @cached_property
    def unit(self) -> float:
        """With sparsity and no intercept, the null model is zero rather than the mean."""
        return self.unit_of(self.loss.y, 0.0) if len(self.terms) > 1 and not self.intercept else super().unit

    def lam_max(self) -> float | None:
        term, y, w = self.term, self.loss.y, self.loss.weights
        if term.is_constraint:
            return None
        if term.rise != term.fall:
            null = fuse_chain(y, w, term.costs, *((np.inf, 0.0) if term.rise else (0.0, np.inf)))
        elif len(self.terms) > 1:
            null = np.full(term.n, self.loss.centre * self.intercept)
        else:
            labels = term.pieces(np.zeros(term.n))
            mass = np.bincount(labels, w)[labels]
            null = np.bincount(labels, w * (y - self.loss.centre))[labels] / np.where(mass > 0, mass, 1.0)
            y = y - self.loss.centre
        pull = w * (y - null)
        if np.abs(y - null).max(where=w > 0, initial=0.0) <= 4 * EPS * np.abs(self.loss.extremes).max():
            return 0.0
        if term.rise != term.fall:
            return chain_lam(term, 1.0, pull)
        zeros = np.zeros(term.n)
        return least_lam(term, term.strength, Level(zeros, zeros + self.sparsity), pull, w)

    def solve(self, lams: Array, max_iter: int | None = None) -> Iterator[tuple[Point, float]]:
        term, w, point = self.term, self.loss.weights, None
        centre = self.loss.centre if self.intercept else 0.0
        y = self.loss.y - centre if self.intercept else self.loss.y
        for lam in lams:
            strength, l1 = term.strength.at(lam), lam * self.sparsity
            guess = self._guess(point, lam) if point and term.network and lam > NEAR * point.lam else None
            low, high, flow = term.brackets(y, w, strength, l1, guess)
            shift = self._shift(y, low, high) if self.intercept and np.any(l1) else 0.0
            coef = nearest_zero(low - shift, high - shift) if shift else nearest_zero(low, high)
            if low is not high:
                coef[np.abs(coef) <= 4 * EPS * (abs(shift) + np.abs(high - low))] = 0.0
            intercept = np.array(centre + shift) if self.intercept else NO_INTERCEPT
            if term.network and flow is None:
                flow = term.duals(coef, w * (coef + shift - y), w, strength, l1)
            point = Point(float(lam), coef, intercept, flow if term.network else IN_THE_FIT)
            yield point, self.check(point)

    def _guess(self, before: Point, lam: float) -> Array:
        """The flow of the fit before, scaled so that its saturated edges stay exactly so."""
        old, new = (self.term.strength.at(each) * self.term.costs for each in (before.lam, lam))
        return new * np.divide(before.witness, old, out=np.zeros(len(old)), where=old > 0)

    def _shift(self, y: Array, low: Array, high: Array) -> float:
        """The intercept at which the residuals sum to zero. Both brackets just move with it."""

        def total(shift: float) -> float:
            return float(np.sum(self.loss.weights * (y - shift - nearest_zero(low - shift, high - shift))))

        reach = 2 * float(np.abs(y).max())
        if not total(-reach) > 0 > total(reach):  # the threshold is below the rounding of y
            return float(np.median(low + high)) / 2
        return brentq(total, -reach, reach, xtol=EPS**2 * reach, rtol=4 * EPS, maxiter=200, disp=False)

    def check(self, point: Point) -> float:
        term, w, l1 = self.term, self.loss.weights, point.lam * self.sparsity
        strength = term.strength.at(point.lam)
        y = self.loss.y - point.intercept if self.intercept else self.loss.y
        if term.network:
            gradient, costs = w * (point.coef - y), strength * packed(term.costs)
            residual = graph_residual(term.network, gradient, costs, point.coef, point.witness)
            if np.any(l1):
                residual += np.where(
                    point.coef == 0, np.clip(-residual, -l1, l1), np.copysign(l1, point.coef)
                )
            worst = np.abs(residual / self.norms).max()
        else:
            rise, fall = strength * term.rise, strength * term.fall
            worst = chain_residual(y, w, term.costs, rise, fall, l1, point.coef)
        if self.intercept:
            worst = max(worst, abs(np.sum(w * (point.coef - y))) / np.sqrt(w.sum()))
        return float(worst / self.unit)
