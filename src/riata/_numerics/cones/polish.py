"""Newton's method on the active face.

With z and s the two parts of v = z - s, complementarity holds exactly, and what is left to solve is
    P x + q + A'z = 0,    A x + s - b = 0.
An interior-point answer, good to about 1e-5 with curved cones, reaches rounding in two or three steps.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._numerics.cones.algebra import ConeAlgebra, is_supported
from riata._numerics.cones.faces import Face, face, has_faces
from riata._numerics.cones.form import Answer, Form
from riata._numerics.cones.system import FaceSystem
from riata._numerics.line_search import Line
from riata._numerics.newton import damped_newton

ROUNDING = 1e-14
DAMPING = 1e-11  # makes the Newton system quasi-definite, and so solvable where the solution is not unique
HEAVY_DAMPING = 1e-8  # keeps steps short along nearly dependent columns
PATIENCE = 4  # steps that do not halve the error; the face may change meanwhile
DIVERGED = 1e100  # the squares of larger entries would soon overflow


class ConeIterate(NamedTuple):
    answer: Answer
    v: Array  # z - s
    face: Face | None  # where it was needed to split v
    dual: Array  # the residual P x + q + A'z
    primal: Array  # the residual A x + s - b


def polish(
    form: Form, answer: Answer, steps: int = 25, damping: float = DAMPING, enough: float = ROUNDING
) -> Answer:
    """The best answer met on the way, with its error. Steps are full: there is no objective to search on.

    An answer that starts with an error of at most `enough` takes no step.
    """
    P_sizes = abs(form.P)
    A_sizes = abs(form.A)
    transposed = form.A.T
    algebra = ConeAlgebra(form.cones) if is_supported(form.cones) else None
    best = replace(answer, error=np.inf)

    def with_residuals(x: Array, s: Array, z: Array) -> tuple[Answer, Array, Array]:
        dual = form.P @ x + form.q + transposed @ z
        primal = form.A @ x + s - form.b
        dual_size = 1 + P_sizes @ abs(x) + abs(form.q) + A_sizes.T @ abs(z)
        primal_size = 1 + A_sizes @ abs(x) + abs(form.b)
        error = np.concatenate([abs(dual) / dual_size, abs(primal) / primal_size]).max()
        return Answer(x, s, z, float(error)), dual, primal

    def iterate(x: Array, v: Array) -> ConeIterate:
        if algebra:
            found, dual, primal = with_residuals(x, *algebra.split(v)[:2])
            return ConeIterate(found, v, None, dual, primal)
        rotation, slopes = face(form.cones, v)
        rotated = rotation @ v
        back = rotation.T
        found, dual, primal = with_residuals(x, back @ ((slopes - 1) * rotated), back @ (slopes * rotated))
        return ConeIterate(found, v, (rotation, slopes), dual, primal)

    def step(now: ConeIterate, error: float) -> Line[ConeIterate] | None:
        nonlocal best
        at_rounding = best.error / 2 <= error and min(error, best.error) < 100 * ROUNDING
        best = _better(best, now.answer)
        if at_rounding:
            return None
        try:
            dx, dv = _newton_step(form, now.face or face(form.cones, now.v), now.dual, now.primal, damping)
        except RuntimeError:  # a pivot of exactly zero
            return None
        x = now.answer.x + dx
        v = now.v + dv
        return None if _has_diverged(x, v) else Line(lambda _: (0.0, iterate(x, v)), 0.0)

    if not has_faces(form.cones):
        error = with_residuals(answer.x, answer.s, answer.z)[0].error
        return replace(answer, error=max(error, abs(float(answer.s @ answer.z))))
    if _has_diverged(answer.x, answer.z - answer.s):
        return best
    start = iterate(answer.x, answer.z - answer.s)
    if start.answer.error <= enough:
        return start.answer
    end = damped_newton(
        start,
        lambda now: now.answer.error,
        step,
        tol=ROUNDING,
        max_steps=steps,
        patience=PATIENCE,
        progress=0.5,
    )
    return _better(best, end.state.answer)


def _better(best: Answer, other: Answer) -> Answer:
    return other if other.error < best.error else best


def _has_diverged(x: Array, v: Array) -> bool:
    return not abs(np.concatenate([x, v])).max() < DIVERGED


def _newton_step(form: Form, at: Face, dual: Array, primal: Array, weight: float) -> tuple[Array, Array]:
    """Solve P dx + A' t dv = -dual and A dx + (t - 1) dv = -primal, in the face's own axes."""
    rotation, slopes = at
    n = len(dual)
    system = FaceSystem(form, at, weight)
    step = system.solve(-np.concatenate([dual, (rotation @ primal)[system.held]]))
    # dv = dz - ds, and ds is whatever restores A x + s = b.
    dv = rotation @ (form.A @ step[:n] + primal)
    dv[system.held] = step[n:] / slopes[system.held]
    return step[:n], rotation.T @ dv
