"""Minimise a quadratic q plus terms h with an exact prox.

The proximal point method takes c to the x that minimises q(x) + h(x) + ||x - c||^2 / (2 t), with t growing.
That x is the fixed point of y -> prox(c - t q'(y), t), and semismooth Newton steps find it, as in Li, Sun and
Toh (2018). They descend on the dual, whose gradient is M (y - x), so each may change the face in many places.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import EPS, Array
from riata.penalties.atoms.combined import ExactProx
from riata.solvers.proximal.quadratic import QuadraticModel

MAX_NEWTON_STEPS = 200
MAX_GRADIENT_STEPS = 2_000
MAX_TRIALS = 30  # in a line search
FIRST_STEP = 10.0  # t, over the longest that a gradient step might take
GROWTH = 4.0  # of t, after a centre that took at most EASY line searches
EASY = 3
HARD = 30  # line searches for one centre, after which t is cut
RETREAT = 100.0  # by this factor, as it also is where rounding takes over
MAX_RETREATS = 4
BLOCK = 8  # gradient steps that cost about as much as a Newton step
MIN_GAIN = 1.5  # by which a block must divide the residual, to be worth another
INNER_SHARE = 0.9  # the centre moves on once the fixed point's error is below this share of its own pull
CURVATURE_SHARE = 0.5  # a line search ends where the slope is within this share of the first


class Subproblem(NamedTuple):
    """q(x) = gradient'(x - origin) + (x - origin)' M (x - origin) / 2."""

    model: QuadraticModel
    prox: ExactProx
    origin: Array
    gradient: Array
    units: Array  # of the gradient, in which a residual is measured

    def slope(self, x: Array) -> Array:
        return self.gradient + self.model.product(x - self.origin)

    def measure(self, residual: Array) -> float:
        return float(abs(residual / self.units).max())


def accelerated_gradient(sub: Subproblem, start: Array, tol: float, min_steps: int) -> tuple[Array, float]:
    """FISTA, with backtracking and restarts. Returns the last x and its residual.

    After `min_steps` it stops once it slows down or its face has settled, as Newton steps then do better.
    """
    step = 1 / sub.model.diagonal.max()
    x = ahead = start
    slope = slope_ahead = sub.slope(start)
    since_restart = 0
    residual = np.inf
    last_residual = np.inf
    last_levels = 0
    for count in range(1, MAX_GRADIENT_STEPS):
        new = sub.prox(ahead - step * slope_ahead, step)
        move = new - ahead
        change = sub.model.product(move)
        curvature = change @ move
        if step * curvature > 1.01 * (move @ move):
            step = 0.9 * (move @ move) / curvature
            continue
        residual = sub.measure(change - move / step)
        if not residual > tol:
            return new, residual
        since_restart = 0 if move @ (new - x) < 0 else since_restart + 1
        momentum = since_restart / (since_restart + 3)
        new_slope = slope_ahead + change if since_restart % 16 else sub.slope(new)  # lest rounding build up
        ahead = new + momentum * (new - x)
        slope_ahead = new_slope + momentum * (new_slope - slope)
        x = new
        slope = new_slope
        if count % BLOCK == 0:
            levels = len(np.unique(abs(x)))
            if count >= min_steps and (levels == last_levels or MIN_GAIN * residual > last_residual):
                break
            last_residual = residual
            last_levels = levels
    return x, residual


def proximal_point(sub: Subproblem, start: Array, tol: float) -> tuple[Array, float]:
    """The x with the least residual found, and that residual."""
    model = sub.model
    shortest = 1 / model.diagonal.max()
    step = FIRST_STEP * shortest
    sensitivity = sub.measure(model.diagonal)
    centre = y = best = start
    slope = sub.slope(y)
    x = sub.prox(centre - step * slope, step)
    least = np.inf
    searches = 0  # since the centre moved
    retreats = 0
    for _ in range(MAX_NEWTON_STEPS):
        pull = (centre - x) / step
        error = model.product(x - y)
        residual = sub.measure(error + pull)
        if residual < least:
            best = x
            least = residual
        if not residual > tol or retreats > MAX_RETREATS:
            break
        face = sub.prox.face(x, pull - slope)
        # x is the difference of numbers as large as t q'(y), so a long step drowns a small residual.
        noise = 4 * EPS * step * abs(slope).max() * sensitivity
        if error @ error <= INNER_SHARE**2 * (pull @ pull) or sub.measure(error) <= noise:
            if residual <= 10 * noise:
                retreats += 1
                step = max(step / RETREAT, shortest)
            elif searches <= EASY:
                step *= GROWTH if searches else GROWTH**2
            searches = 0
            centre = x
            y = x - model.solve_on(face, step, error + pull)  # the next centre, if this face holds
        else:
            direction = x - y - model.solve_on(face, step, error)
            change = model.product(direction)
            descent = float(error @ direction)
            searches += 1
            if descent > 0 and searches <= HARD:
                length, x = _line_search(sub.prox, centre - step * slope, step, y, direction, change, descent)
                y = y + length * direction
                slope = slope + length * change
                continue
            retreats += 1
            searches = 0
            step = max(step / RETREAT, shortest)
            y = centre
        slope = sub.slope(y)
        x = sub.prox(centre - step * slope, step)
    return best, least


def _line_search(
    prox: ExactProx, target: Array, step: float, y: Array, direction: Array, change: Array, descent: float
) -> tuple[float, Array]:
    """A length at which the dual's slope, which rises from -descent, is near 0; and x there.

    Only slopes are used, by false position, since the dual's value is lost to rounding long before them.
    """
    low = 0.0
    high = length = 1.0
    at_low = -descent
    at_high = np.inf
    for _ in range(MAX_TRIALS):
        x = prox(target - (step * length) * change, step)
        slope = float(change @ (y + length * direction - x))
        if not slope > CURVATURE_SHARE * descent and (length == 1 or not slope < -CURVATURE_SHARE * descent):
            break
        if slope > 0:
            high = length
            at_high = slope
        else:
            low = length
            at_low = slope
        share = min(max(at_low / (at_low - at_high), 0.2), 0.8)
        length = low + share * (high - low)
    return length, x
