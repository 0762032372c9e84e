"""Minimise a quadratic q plus terms h with an exact prox.

Accelerated gradient steps find the face, and Newton steps along it finish. Where q is too badly conditioned
for that, the proximal point method takes over.

It takes c to the x that minimises q(x) + h(x) + ||x - c||^2 / (2 t), with t growing.
That x is the fixed point of y -> prox(c - t q'(y), t), and semismooth Newton steps find it, as in Li, Sun and
Toh (2018). They descend on the dual, whose gradient is M (y - x), so each may change the face in many places.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.line_search import Line, backtrack
from riata.penalties.atoms.combined import ExactProx
from riata.solvers.proximal.quadratic import QuadraticModel

MAX_GRADIENT_STEPS = 2_000
STEP_GROWTH = 1.05  # so that a gradient step follows the curvature along the face, which is below M's
MAX_OVERSHOOT = 1.25  # of the step times the curvature; momentum is stable below 4 / 3
BLOCK = 6  # gradient steps between two looks at the residual and the face
MIN_GAIN = 1.1  # by which a block must divide the residual, on average over the last SLOW_BLOCKS
SLOW_BLOCKS = 10
MAX_FACE_STEPS = 6
REACH = 1e2  # t subgradient, over the Newton step that it must stop at the edge of the face
LONG = 1e10  # times a gradient step: the t of a Newton step that is all but undamped

MAX_NEWTON_STEPS = 200
MAX_TRIALS = 30  # in a line search
FIRST_STEP = 10.0  # t, over the longest that a gradient step might take
GROWTH = 4.0  # of t, after a centre that took at most EASY line searches
EASY = 3
HARD = 30  # line searches for one centre, after which t is cut
RETREAT = 100.0  # by this factor, as it also is where rounding takes over
MAX_RETREATS = 4
INNER_SHARE = 0.9  # the centre moves on once the fixed point's error is below this share of its own pull
CURVATURE_SHARE = 0.5  # a line search ends where the slope is within this share of the first


class ProxQuadratic(NamedTuple):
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


def accelerated_gradient(
    sub: ProxQuadratic, start: Array, tol: float, cheap_face: bool
) -> tuple[Array, float]:
    """FISTA, with backtracking and restarts. Returns the last x and its residual.

    With a `cheap_face`, it tries a Newton step whenever the face has settled, and gives up once it is slow.
    """
    safe_step = 1 / sub.model.diagonal.sum()
    step = 1 / sub.model.diagonal.max()
    x = ahead = start
    slope = slope_ahead = sub.slope(start)
    since_restart = 0
    residuals = [np.inf] * SLOW_BLOCKS  # the least after each block
    levels = 0
    look_at = BLOCK
    residual = np.inf
    for count in range(1, MAX_GRADIENT_STEPS):
        new = sub.prox(ahead - step * slope_ahead, step)
        move = new - ahead
        new_slope = sub.slope(new)
        change = new_slope - slope_ahead
        length = move @ move
        curvature = change @ move
        if step * curvature > MAX_OVERSHOOT * length and step > safe_step:
            step = max(length / curvature, safe_step)
            continue
        if not length > 0:
            return new, 0.0 if length == 0 else np.inf
        advance = new - x
        since_restart = 0 if move @ advance < 0 else since_restart + 1
        if count >= look_at:
            look_at = count + BLOCK
            left = change - move / step
            residual = sub.measure(left)
            residuals.append(min(residual, residuals[-1]))
            is_slow = MIN_GAIN**SLOW_BLOCKS * residuals[-1] > residuals[-1 - SLOW_BLOCKS]
            if not residual > tol or (cheap_face and is_slow):
                return new, residual
            before = levels
            levels = len(np.unique(abs(new)))  # a face that changes seldom keeps this count
            if cheap_face and levels == before:
                nearer = _along_face(sub, new, new_slope, left - new_slope, step)
                if nearer is not new:
                    new = nearer
                    new_slope = sub.slope(new)
                    since_restart = 0
                    look_at = count + 1
                    levels = 0  # so that the next look only tests for the end
        momentum = since_restart / (since_restart + 3)
        ahead = new + momentum * advance
        slope_ahead = new_slope + momentum * (new_slope - slope)
        x = new
        slope = new_slope
        step *= STEP_GROWTH
    return sub.prox(x - step * slope, step), residual


def _along_face(sub: ProxQuadratic, x: Array, slope: Array, subgradient: Array, step: float) -> Array:
    """Newton steps on the face, which narrows whenever one reaches its edge, as in More and Toraldo (1991).

    For a long t, prox(x + t subgradient + d, t) is x + d stopped at that edge, if h is flat on the face.
    """
    for _ in range(MAX_FACE_STEPS):
        face = sub.prox.face(x, subgradient)
        direction = -sub.model.solve_on(face, LONG * step, slope + subgradient)
        t = step
        if not (face.diagonal.any() or face.rank_ones or face.rotated):
            t = max(step, REACH * abs(direction).max() / (abs(subgradient).max() or np.inf))
        accepted = backtrack(_face_line(sub, x, slope, subgradient, direction, t))
        if accepted is None:
            break
        expected = x + direction
        x, slope, subgradient = accepted.state
        if t == step or abs(x - expected).max() <= 1e-6 * abs(direction).max():
            break
    return x


def _face_line(
    sub: ProxQuadratic, x: Array, slope: Array, subgradient: Array, direction: Array, t: float
) -> Line[tuple[Array, Array, Array]]:
    size = sub.prox.size(x)

    def trial(length: float) -> tuple[float, tuple[Array, Array, Array]]:
        target = x + t * subgradient + length * direction
        end = sub.prox(target, t)
        its_slope = sub.slope(end)
        rise = (slope + its_slope) @ (end - x) / 2 + sub.prox.size(end) - size
        return rise, (end, its_slope, (target - end) / t)

    rounding = 16 * EPS * (size + float(abs(slope) @ abs(x)))
    return Line(trial, 0.0, rounding=rounding, min_length=0.05, shrink=0.4)


def proximal_point(sub: ProxQuadratic, start: Array, tol: float) -> tuple[Array, float]:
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
