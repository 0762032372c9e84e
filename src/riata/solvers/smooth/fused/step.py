"""One proximal-point step of the fused solver, by a semismooth Newton method on its dual.

With g and Q the loss's gradient and Hessian at z_0, and M a diagonal metric, the step minimises

    <g, z - z_0> + (z - z_0)' Q (z - z_0) / 2 + penalty(z) + (z - z_0)' M (z - z_0) / 2.

A guess e at z - z_0 leads to z(e) = prox(z_0 - (g + Q e) / M), and the answer has e = z(e) - z_0. The dual
objective is convex in e, with gradient Q (e - (z(e) - z_0)). The prox is exact, and linear wherever its
pieces stay the same, so a Newton step has one unknown a piece. Pieces merge and split many at a time.

See Li, Sun and Toh (2018), "On efficiently solving the subproblems of a level-set method for fused lasso
problems", SIAM Journal on Optimization 28.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import EPS, Array
from riata._numerics.line_search import Line
from riata._numerics.newton import damped_newton
from riata.solvers.smooth.fused.hessian import PieceHessian
from riata.solvers.smooth.fused.penalty import FusedPenalty

MAX_NEWTON_STEPS = 25
PATIENCE = 5  # Newton steps without progress
FORCING = 0.2  # the dual gradient that may be left, as a share of the residual that the metric leaves anyway


class _DualIterate(NamedTuple):
    guess: Array  # e
    curved: Array  # Q e
    z: Array  # z(e)
    value: float  # of the dual objective
    penalty: float  # at z


class ProximalPointStep:
    """`units` turn a gradient into a KKT residual, of which `tol` is enough."""

    def __init__(
        self,
        start: Array,
        gradient: Array,
        hessian: PieceHessian,
        penalty: FusedPenalty,
        metric: Array,
        units: Array,
        tol: float,
    ) -> None:
        self.start = start
        self.gradient = gradient
        self.hessian = hessian
        self.penalty = penalty
        self.metric = metric
        self.units = units
        self.tol = tol
        self.size = penalty.problem.size

    def solve(self) -> tuple[Array, int]:
        """The step's end; and the Newton steps that it took, which is their limit if they failed."""
        guess = self._first_guess()
        _, first = self._evaluate(guess, self.hessian.times(guess))
        result = damped_newton(
            first, self._residual, self._line, tol=1.0, max_steps=MAX_NEWTON_STEPS, patience=PATIENCE
        )
        return result.state.z, result.steps if result.status == "converged" else MAX_NEWTON_STEPS

    def _evaluate(self, guess: Array, curved: Array) -> tuple[float, _DualIterate]:
        size = self.size
        slope = self.gradient + curved
        z = self.start - slope / self.metric
        z[:size] = self.penalty.prox(self.start[:size], slope[:size], self.metric[:size])
        move = z - self.start
        penalty = self.penalty.value(z[:size])
        value = guess @ curved / 2 - (slope + self.metric * move / 2) @ move - penalty
        return value, _DualIterate(guess, curved, z, value, penalty)

    def _residual(self, now: _DualIterate) -> float:
        """At most 1 where the dual gradient is small, and the step is sure to lower the objective."""
        move = now.z - self.start
        self.error = now.guess - move
        self.dual_gradient = self.hessian.times(self.error)
        allowed = max(FORCING * np.abs(self.metric * move / self.units).max(), self.tol / 10)
        # The duality gap is error' Q error / 2, and must be below the proximal term.
        gap = float(self.dual_gradient @ self.error) / max(float(self.metric @ move**2), 1e-300)
        return max(float(np.abs(self.dual_gradient / self.units).max() / allowed), gap)

    def _line(self, now: _DualIterate, _: float) -> Line[_DualIterate]:
        along = self._along_pieces(now.z, self.dual_gradient)
        direction = along - self.error
        curved = self.hessian.times(along) - self.dual_gradient
        return Line(
            lambda length: self._evaluate(now.guess + length * direction, now.curved + length * curved),
            now.value,
            float(self.dual_gradient @ direction),
            rounding=1e3 * EPS * (abs(now.value) + now.penalty),
            min_length=1e-11,
            shrink=None,
        )

    def _first_guess(self) -> Array:
        """The step if every piece, and every sign, stays as it is."""
        penalty = self.penalty
        coef = self.start[: self.size]
        duals = penalty.strength * penalty.term.costs * np.sign(penalty.term.steps(coef))
        slope = self.gradient.copy()
        slope[: self.size] += penalty.term.divergence(duals) + penalty.l1 * np.sign(coef) + penalty.l2 * coef
        return -self._along_pieces(self.start, slope)

    def _along_pieces(self, z: Array, slope: Array) -> Array:
        """Newton's step for `slope`, keeping the pieces of z whole, and at zero or a bound."""
        penalty = self.penalty
        blocks = penalty.problem.blocks
        coef = z[: self.size]
        labels = penalty.term.pieces(coef) if penalty.strength else np.arange(self.size)
        held = (np.bincount(labels, penalty.l1) > 0)[labels] & (coef == 0)
        held |= (coef == blocks.lower) | (coef == blocks.upper)
        labels = np.concatenate((np.where(held, -1, labels), np.arange(self.size, len(z))))
        order = labels.argsort(kind="stable")[np.count_nonzero(held) :]
        step = np.zeros(len(z))
        if len(order):
            sizes = np.bincount(labels[order])
            sizes = sizes[sizes > 0]
            starts = np.concatenate(([0], sizes.cumsum()))
            members = sp.csr_array((np.ones(len(order)), order, starts), (len(sizes), len(z)))
            weights = self.metric + np.concatenate((penalty.l2, np.zeros(len(z) - self.size)))
            diagonal, rhs = np.add.reduceat([weights[order], slope[order]], starts[:-1], axis=1)
            step[order] = self.hessian.solve(members, diagonal, rhs).repeat(sizes)
        return step
