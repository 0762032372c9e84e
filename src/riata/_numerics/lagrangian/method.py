"""The proximal method of multipliers (Rockafellar, 1976), with semismooth Newton steps.

To minimise f(x) + x'Px / 2 + q'x with b - Ax in a cone, each round minimises the smooth function

    f(x) + x'Px / 2 + q'x + ||proj(z + sigma (Ax - b))||^2 / (2 sigma) + damping ||x - x_last||^2 / 2,

where proj is onto the dual cone, and then takes that projection as the new z. A line search makes it converge
from anywhere, even where the multipliers are not unique. Once the face is right it ends in a step or two.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import scipy.sparse as sp
from scipy.optimize import brentq

from riata._common.arrays import EPS, Array, Sparse
from riata._numerics.cones.form import Answer, Form
from riata._numerics.lagrangian.projection import DualProjection
from riata._numerics.lagrangian.system import HessianRoot, LagrangianHessian

FIRST_SIGMA = 10.0  # in an equilibrated program: low enough for a step to cross many kinks
MAX_SIGMA = 1e7  # past this, rounding in the Newton system hides the loss's curvature
GROWTH = 3.0  # of sigma, from one round to the next; its square after a round of a single step
DAMPING = 1e-2  # times 1 / sigma
INNER_SHARE = 0.1  # a round ends at a gradient of this times sqrt(sigma) times the residual that remains
ACCURATE = 1e-12  # the error at which to stop
ACCEPTABLE = 1e-9  # an error at which to stop if progress has
PATIENCE = 5  # rounds that do not halve the error
MAX_STEPS = 400


class Smooth(Protocol):
    """f, as a function of x and of `extra` further unknowns that the cone program does not have."""

    extra: int

    def move_to(self, x: Array) -> None: ...

    def gradient(self) -> Array: ...

    def root(self) -> HessianRoot: ...

    def slope_along(self, step: Array) -> Callable[[float], float]:
        """t -> the derivative of f(x + t step) in t."""

    def advance(self, length: float) -> None:
        """Move that far along the last line."""


class AugmentedLagrangian:
    """For programs that share the constraints of `form`, and the pattern of its P."""

    def __init__(self, form: Form, smooth: Smooth) -> None:
        self.smooth = smooth
        self.size = len(form.q) + smooth.extra
        self.A = sp.csr_array(form.A)
        self.A.resize(len(form.b), self.size)
        self.transposed = self.A.T.tocsr()
        self.magnitudes = abs(self.A)
        self.b = form.b
        self.project = DualProjection(form.cones)
        self.hessian = LagrangianHessian(self._padded(form.P), self.A, self.project)

    def _padded(self, P: Sparse) -> Sparse:
        starts = np.pad(P.indptr, (0, self.smooth.extra), mode="edge")
        return sp.csr_array((P.data, P.indices, starts), shape=(self.size, self.size))

    def solve(self, form: Form, x: Array, z: Array, max_steps: int = MAX_STEPS) -> Answer:
        """From x, which has the extra unknowns at its end, and z. It may fail: see the `error`."""
        P = self._padded(form.P)
        q = np.pad(form.q, (0, self.smooth.extra))
        self.smooth.move_to(x)
        best = Answer(x, np.zeros(len(z)), z)
        sigma = FIRST_SIGMA
        idle = 0  # rounds that have not halved the error
        while max_steps > 0 and best.error > ACCURATE and (idle < PATIENCE or best.error > ACCEPTABLE):
            this = _Round(self, P, q, x, z, sigma)
            steps = this.minimise(max_steps)
            max_steps -= max(steps, 1)
            found = this.answer
            if not np.isfinite(found.error):
                break
            idle = 0 if found.error < best.error / 2 else idle + 1
            best = min(best, found, key=lambda each: each.error)
            x = found.x
            z = found.z
            growth = GROWTH if steps > 1 else GROWTH**2
            sigma = min(growth * sigma, MAX_SIGMA) if this.remaining > this.noise else sigma / GROWTH
        return best


class _Round:
    """The minimisation over x, for one z and sigma."""

    def __init__(
        self, method: AugmentedLagrangian, P: Sparse, q: Array, x: Array, z: Array, sigma: float
    ) -> None:
        self.method = method
        self.P = P
        self.q = q
        self.sigma = sigma
        self.damping = DAMPING / sigma
        self.first_x = x
        self.first_z = z
        self.v = z + sigma * (method.A @ x - method.b)  # then updated, so sigma magnifies no new rounding
        self.row_sizes = 1 + method.magnitudes @ abs(x) + abs(method.b)
        self.noise = 4 * EPS * abs(self.v[method.project.flat :]).max(initial=0.0)  # of a curved projection
        self._measure(x)

    def minimise(self, max_steps: int) -> int:
        """Take Newton steps, and count them."""
        method = self.method
        for steps in range(max_steps):
            enough = max(INNER_SHARE * self.remaining * np.sqrt(self.sigma), ACCURATE / 2, self.noise)
            if not self.answer.error > ACCURATE or (steps and abs(self.gradient).max() <= enough):
                return steps
            root = method.smooth.root()
            step = method.hessian.solve(self.P, self.v, self.sigma, self.damping, root, -self.gradient)
            if not self._advance(step):
                return steps + 1
        return max_steps

    def _measure(self, x: Array) -> None:
        method = self.method
        z = method.project(self.v)
        of_loss = method.smooth.gradient()
        dual = self.P @ x + self.q + of_loss + method.transposed @ z
        primal = abs(z - self.first_z) / self.sigma  # this is |Ax + s - b|
        pull = self.damping * (x - self.first_x)
        errors = np.concatenate([primal / self.row_sizes, abs(dual) / (1 + abs(self.q) + abs(of_loss))])
        self.answer = Answer(x, (z - self.v) / self.sigma, z, float(errors.max()))
        self.gradient = dual + pull
        self.remaining = max(primal.max(initial=0.0), abs(pull).max())  # what only later rounds can remove

    def _advance(self, step: Array) -> float:
        """Move to the least along the step, and return how far that is."""
        method = self.method
        change = method.A @ step
        change_in_v = self.sigma * change
        curvature = step @ (self.P @ step) + self.damping * (step @ step)
        of_loss = method.smooth.slope_along(step)
        start = self.gradient @ step
        rest = start - of_loss(0.0)

        def slope(t: float) -> float:
            of_cones = (method.project(self.v + t * change_in_v) - self.answer.z) @ change
            return rest + t * curvature + of_cones + of_loss(t)

        length = _least_along(slope, start)
        if length:
            self.v = self.v + length * change_in_v
            method.smooth.advance(length)
            self._measure(self.answer.x + length * step)
        return length


def _least_along(slope: Callable[[float], float], start: float) -> float:
    """About where in [0, 1] a convex function is least, by its slope: its values drown in rounding."""
    if not start < 0:
        return 0.0
    high = 1.0
    while not np.isfinite(end := slope(high)) and high > 1e-30:
        high /= 4
    if not end > -0.01 * start:
        return high
    known = {0.0: start, high: end}
    return brentq(
        lambda t: known.get(t) or slope(t), 0.0, high, xtol=1e-15, rtol=0.01, maxiter=40, disp=False
    )
