"""The method of multipliers for f(x) + sum_g w_g ||d_g||, with d = D x + c, by primal-dual Newton steps.

About the multipliers u0, and with v = u0 + sigma d, the augmented Lagrangian is f plus a Huber function of
each v_g. Its minimiser has grad f + D'u = 0 and max(w_g, ||v_g||) u_g = w_g v_g. Newton's method on that pair
takes far longer steps than on x alone (Chan, Golub and Mulet, 1999; Hintermüller and Stadler, 2006).
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.jit import leaf_kernel
from riata._numerics.line_search import Line, backtrack
from riata._numerics.newton import NEAR_ROUNDING
from riata.problem import Point, Problem
from riata.problem.norm_sum import NormDuals, NormSum
from riata.problem.scaled_design import scaled_design
from riata.problem.units import units_of
from riata.solvers.conic.norms.system import NormSystem, pairs_within

FIRST_SIGMA = 1e3
MAX_SIGMA = 1e11  # times EPS, this must stay well below the loss's curvature, which is about 1
MAX_FIRST_SIGMA = 1e13  # for an ill-conditioned D, where a rough step is better than a short one
MAX_GUESSED_DUAL = 1e4  # at a cold start, where only the weights tell of the duals' size
GROWTH = 10.0  # of sigma, at each step ...
DECAY = 1 / 3  # ... unless the misalignment is below BALANCE times the gradient
BALANCE = 1e-2
# The first steps treat each u_g as this share short of its ball's surface, so that none runs far past a kink.
FIRST_INSET = 1e-2
INSET_RATIO = 0.5  # from one step to the next
DAMPING = 1e-3  # times the gradient: keeps steps short along directions that nothing curves
MIN_DAMPING = 1e-10
MIN_LENGTH = 1e-12  # of a step
MAX_STEPS = 200  # at one lam
PATIENCE = 4  # steps that do not halve an error that is already near rounding


class NormIterate(NamedTuple):
    x: Array  # the coefficients, then the intercepts, in the units of `NormSum`
    duals: Array
    error: float = np.inf


class _Expansion(NamedTuple):
    x: Array
    duals: Array
    eta: Array
    image: Array  # d
    gradient: Array  # of the loss and the penalty's linear part


class NormNewton:
    """All that the lams of one problem share."""

    def __init__(self, problem: Problem, norms: NormSum) -> None:
        self.problem = problem
        self.norms = norms
        self.units = units = units_of(problem)
        self.steps = units.predictor_scale / problem.flat_norms
        self.design, self.centre = scaled_design(problem)
        self.transposed = self.design.T.tocsr()
        self.origin = problem.eta(np.zeros(problem.size), units.intercept)
        self.operator = norms.widened(self.design.shape[1])
        self.adjoint = self.operator.T.tocsr()
        self.left, self.right = pairs_within(norms.starts)
        self.system = NormSystem(self.design, self.operator, self.left, self.right)

    def start(self, near: Point | None = None) -> NormIterate:
        problem = self.problem
        x = np.zeros(self.design.shape[1])
        duals = np.zeros(len(self.norms.offset))
        if near is None:
            return NormIterate(x, duals)
        x[: problem.size] = near.coef / self.steps
        if problem.intercept:
            shift = np.ravel(near.intercept - self.point(NormIterate(x, duals), near.lam).intercept)
            x[problem.size :] = shift / self.units.predictor_scale
        return NormIterate(x, near.witness.values if isinstance(near.witness, NormDuals) else duals)

    def point(self, found: NormIterate, lam: float) -> Point:
        problem = self.problem
        coef = found.x[: problem.size] * self.steps
        intercept = self.units.intercept
        if problem.intercept:
            shift = found.x[problem.size :] * self.units.predictor_scale
            shift = shift + self.centre @ coef.reshape(-1, problem.width)
            intercept = intercept + shift.reshape(intercept.shape)
        return Point(lam, coef, np.asarray(intercept), NormDuals(found.duals))

    def eta(self, x: Array) -> Array:
        return self.origin + (self.design @ x).reshape(self.origin.shape)

    def gradient(self, eta: Array) -> Array:
        return self.transposed @ self.problem.loss.gradient(eta).ravel() / self.units.cost

    def solve(self, lam: float, start: NormIterate, tol: float, max_steps: int) -> NormIterate:
        """The iterate with the least error, which is the certificate's residual. Each step renews u0."""
        norms = self.norms
        weights, slope = norms.at(lam)
        slope = np.append(slope, np.zeros(len(start.x) - len(slope)))
        x = start.x
        duals = norms.projected(start.duals, weights)
        image = self.operator @ x + norms.offset  # only updated hereafter: sigma would magnify new rounding
        # Large duals mean that D has small singular values, about their inverse, which sigma must outweigh.
        dual_size = max(1.0, abs(duals).max() or min(weights.max(), MAX_GUESSED_DUAL))
        sigma = first_sigma = min(FIRST_SIGMA * dual_size**2, MAX_FIRST_SIGMA)
        inset = FIRST_INSET
        best = NormIterate(x, duals)
        idle_steps = 0
        for count in range(max_steps + 1):
            eta = self.eta(x)
            now = _Expansion(x, duals, eta, image, self.gradient(eta) + slope)
            stationarity = abs(now.gradient + self.adjoint @ duals).max()
            misalignment = norms.misalignment(duals, image, weights)
            error = float(np.maximum(stationarity, misalignment))
            idle_steps = 0 if error < best.error / 2 or best.error > NEAR_ROUNDING else idle_steps + 1
            if error < best.error:
                best = NormIterate(x, duals, error)
            if error <= tol or count == max_steps or idle_steps == PATIENCE:
                break
            if count:
                factor = GROWTH if misalignment > BALANCE * stationarity else DECAY
                sigma = max(min(factor * sigma, MAX_SIGMA), first_sigma)
            moved = self._step(now, weights, slope, sigma, inset, MIN_DAMPING + DAMPING * stationarity)
            if moved is None:
                break
            x, image, duals = moved
            inset = min(INSET_RATIO * inset, error * error)
        return best

    def _step(
        self, now: _Expansion, weights: Array, slope: Array, sigma: float, inset: float, damping: float
    ) -> tuple[Array, Array, Array] | None:
        norms = self.norms
        loss = self.problem.loss
        cost = self.units.cost
        v = now.duals + sigma * now.image
        nearest = norms.projected(v, weights)
        blocks = np.empty(len(self.left))
        _fill_blocks(norms.starts, weights, (1 - inset) * now.duals, v, sigma, blocks)
        gradient = now.gradient + self.adjoint @ nearest
        try:
            dx = self.system.solve(
                loss.curvature(now.eta).diagonal.ravel() / cost, blocks, damping, -gradient
            )
        except (RuntimeError, ValueError):
            return None
        d_eta = (self.design @ dx).reshape(now.eta.shape)
        d_image = self.operator @ dx

        def trial(length: float) -> tuple[float, None]:
            value = loss.value(now.eta + length * d_eta) / cost + length * (slope @ dx)
            return value + _huber(norms.starts, weights, v + length * sigma * d_image) / sigma, None

        value = trial(0.0)[0]
        rounding = 64 * EPS * (1 + abs(value) + abs(now.duals).sum() * abs(now.x).max())
        accepted = backtrack(Line(trial, value, float(gradient @ dx), rounding, min_length=MIN_LENGTH))
        if accepted is None:
            return None
        duals = nearest + np.bincount(self.left, blocks * d_image[self.right])
        return (
            now.x + accepted.length * dx,
            now.image + accepted.length * d_image,
            norms.projected(duals, weights),
        )


@leaf_kernel
def _huber(starts: Array, weights: Array, v: Array) -> float:
    total = 0.0
    for g in range(len(weights)):
        squares = 0.0
        for i in range(starts[g], starts[g + 1]):
            squares += v[i] * v[i]
        length = np.sqrt(squares)
        within = min(length, weights[g])
        total += within * (length - within / 2)
    return total


@leaf_kernel
def _fill_blocks(starts: Array, weights: Array, u: Array, v: Array, sigma: float, blocks: Array) -> None:
    """sigma I for a group whose v is in its ball; else less (u v' + v u') / (2 w ||v||), times w / ||v||."""
    entry = 0
    for g in range(len(weights)):
        squares = 0.0
        for i in range(starts[g], starts[g + 1]):
            squares += v[i] * v[i]
        outside = squares > weights[g] * weights[g]
        diagonal = sigma * weights[g] / np.sqrt(squares) if outside else sigma
        turn = sigma / (2 * squares) if outside and weights[g] > 0 else 0.0
        for i in range(starts[g], starts[g + 1]):
            for j in range(starts[g], starts[g + 1]):
                blocks[entry] = (diagonal if i == j else 0.0) - turn * (u[i] * v[j] + v[i] * u[j])
                entry += 1
