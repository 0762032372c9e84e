"""Minimise f(x) + x'Px / 2 + q'x subject to Ax + s = b, with s in linear and second-order cones.

Mehrotra's predictor-corrector steps, in Nesterov and Todd's scaling, find the face. Newton steps on that
face then make complementarity exact. Both are proximal steps in x and z, so that neither the solution nor
its multipliers need be unique (Friedlander and Orban, 2012).
"""

from typing import NamedTuple, Protocol

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata._numerics.cones.algebra import ConeAlgebra
from riata._numerics.cones.form import Answer, Form
from riata._numerics.interior.system import BorderedSystem

DAMPING = 1e-9  # on x, in an equilibrated program
DUAL_DAMPING = 1e-10  # on z; its inverse magnifies rounding in the Newton system
MAX_STIFFENING = 1e2  # large multipliers are damped so much less, for they must travel far
BOUNDARY_SHARE = 0.99  # of the way to the cones' boundary that a step goes
WARM_SHARE = 0.02  # of the cold start that is mixed into a warm one, to leave the boundary
FIRST_GAP = (
    1e-7  # the mean s'z, as a share of the usual s times the usual z, at which the face is first tried
)
GAP_RATIO = 1e-2  # from one such try to the next
LAST_GAP = 1e-18
ACCURATE = 1e-12  # the error at which to stop
ACCEPTABLE = 1e-10  # an error at which to stop if progress has
MAX_FACE_STEPS = 8
MAX_STEPS = 80
MAX_HALVINGS = 20  # of a step that the loss's quadratic model misjudges


class Smooth(Protocol):
    """f, as a function of some `unknowns` in x. The last `extra` of x are not in the cone program."""

    extra: int
    unknowns: Array
    rank: int  # the most columns that `root` has
    quadratic: bool

    def gradient(self, x: Array) -> Array: ...

    def root(self, x: Array) -> Array:
        """V, with a row for each of the unknowns, such that V V' is the Hessian."""


class _InteriorIterate(NamedTuple):
    x: Array
    s: Array
    z: Array
    dual: Array  # the residual grad f + P x + q + A'z
    primal: Array  # the residual A x + s - b


class InteriorPoint:
    """For programs that share the constraints of `form`, and the pattern of its P. f may be absent."""

    def __init__(self, form: Form, smooth: Smooth | None) -> None:
        self.smooth = smooth
        self.size = len(form.q) + (smooth.extra if smooth else 0)
        self.A = sp.csr_array(form.A)
        self.A.resize(len(form.b), self.size)
        self.transposed = self.A.T
        self.magnitudes = abs(self.A)
        self.b = form.b
        self.cones = ConeAlgebra(form.cones)
        of_loss = (smooth.unknowns, smooth.rank) if smooth else (np.arange(0), 0)
        self.system = BorderedSystem(self._padded(form.P), self.A, self.cones, *of_loss)

    def _padded(self, P: Sparse) -> Sparse:
        starts = np.append(P.indptr, np.full(self.size - P.shape[0], P.nnz))
        return sp.csr_array((P.data, P.indices, starts), shape=(self.size, self.size))

    def solve(self, form: Form, near: Answer | None = None, max_steps: int = MAX_STEPS) -> Answer:
        """It may fail, and gives no verdict on a program with no solution: see the `error`."""
        self.P = self._padded(form.P)
        self.q = np.append(form.q, np.zeros(self.size - len(form.q)))
        self.system.use(self.P)
        cones = self.cones
        with np.errstate(all="ignore"):
            now = self._warm_start(near) if near else self._cold_start()
            best = Answer(now.x, now.s, now.z)
            wanted = FIRST_GAP
            for left in reversed(range(max_steps)):
                moved = self._step(now)
                now = moved or now
                unit = self._usual(now.s, 1e-2) * self._usual(now.z, 1e-6)
                gap = now.s @ now.z / cones.degree / unit
                if gap <= wanted or not (moved and left):
                    best = min(best, self._on_face(now), key=lambda each: each.error)
                    wanted = GAP_RATIO * gap
                    if best.error <= ACCEPTABLE or gap <= LAST_GAP or not moved:
                        break
        return best

    def _usual(self, v: Array, least: float) -> float:
        return max(float(v @ self.cones.identity) / self.cones.degree, least)

    def _at(self, x: Array, s: Array, z: Array) -> _InteriorIterate:
        dual = self.q + self.transposed @ z
        if self.P.nnz:
            dual += self.P @ x
        if self.smooth:
            dual[self.smooth.unknowns] += self.smooth.gradient(x)
        return _InteriorIterate(x, s, z, dual, self.A @ x + s - self.b)

    def _factorise(self, now: _InteriorIterate, squares: Array) -> None:
        """For the W^2 with that spectrum."""
        self.dual_damping = DUAL_DAMPING / min(self._usual(now.z, 1.0), MAX_STIFFENING)
        weights = self.cones.weights(1 / (squares + self.dual_damping))
        self.system.factorise(weights, DAMPING, self.smooth.root(now.x) if self.smooth else None)

    def _direction(self, now: _InteriorIterate, target: Array | float) -> tuple[Array, Array, Array]:
        """The dx, ds and dz that remove the residuals, with ds + W^2 dz = -target."""
        dx, lifted = self.system.solve(-now.dual, self.cones.lift(target - now.primal))
        dz = self.cones.lower(lifted)
        ds = self.dual_damping * dz - now.primal - self.A @ dx
        ds[: self.cones.zero] = 0.0
        return dx, ds, dz

    def _cold_start(self) -> _InteriorIterate:
        cones = self.cones
        size = max(abs(self.q).max(), 1e-2)
        return self._at(np.zeros(self.size), cones.identity * np.maximum(self.b, 1.0), size * cones.identity)

    def _warm_start(self, near: Answer) -> _InteriorIterate:
        """Skajaa, Andersen and Ye (2013)."""
        inward = WARM_SHARE * self.cones.identity
        s = near.s + self._usual(near.s, 1e-1) * inward
        return self._at(near.x, s, near.z + self._usual(near.z, 1e-4) * inward)

    def _step(self, now: _InteriorIterate) -> _InteriorIterate | None:
        """None if no step can be taken."""
        cones = self.cones
        x, s, z = now[:3]
        spectrum = cones.scaling(s, z)
        self._factorise(now, spectrum**2)
        _, ds, dz = self._direction(now, s)
        length = min(1.0, cones.reach(s, ds), cones.reach(z, dz))
        mu = s @ z / cones.degree * (1 - length) ** 3
        dx, ds, dz = self._direction(now, s + cones.correction(spectrum, z, ds, dz, mu))
        length = min(1.0, BOUNDARY_SHARE * min(cones.reach(s, ds), cones.reach(z, dz)))
        if not (length > 1e-8 and np.isfinite(dx.sum() + dz.sum())):
            return None
        for _ in range(MAX_HALVINGS):
            moved = self._at(x + length * dx, s + length * ds, z + length * dz)
            if not self.smooth or self.smooth.quadratic:
                return moved
            if abs(moved.dual).max() <= max(abs(now.dual).max(), np.sqrt(s @ z / cones.degree)):
                return moved
            length /= 2
        return None

    def _on_face(self, now: _InteriorIterate) -> Answer:
        """Newton's method, with s and z the two parts of z - s, for as long as it gains."""
        best = Answer(now.x, now.s, now.z)
        x = now.x
        v = now.z - now.s
        idle = 0
        for _ in range(MAX_FACE_STEPS):
            s, z, squares = self.cones.split(v)
            now = self._at(x, s, z)
            error = self._error(now)
            idle += not error < best.error / 2
            if error < best.error:
                best = Answer(x, s, z, error)
            if best.error <= ACCURATE or idle > 1 or not np.isfinite(error):
                break
            self._factorise(now, squares)
            dx, ds, dz = self._direction(now, 0.0)
            x = x + dx
            v = v + dz - ds
        return best

    def _error(self, now: _InteriorIterate) -> float:
        """The largest residual, as a share of the terms that it sums."""
        dual_sizes = 1 + abs(self.q) + abs(now.z) @ self.magnitudes
        primal_sizes = 1 + abs(self.b) + self.magnitudes @ abs(now.x)
        return float(np.concatenate([abs(now.dual) / dual_sizes, abs(now.primal) / primal_sizes]).max())
