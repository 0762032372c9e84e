"""Newton's method on the active face.

With z and s the two parts of v = z - s, complementarity holds exactly, and what is left to solve is
    P x + q + A'z = 0,    A x + s - b = 0.
An interior-point answer, good to about 1e-5 with curved cones, reaches rounding in two or three steps.
"""

from dataclasses import replace

import numpy as np
from scipy.sparse.linalg import splu

from riata._common.arrays import Array
from riata._numerics.cones.faces import Face, face, has_faces
from riata._numerics.cones.form import Answer, Form, assembled

ROUNDING = 1e-14
DAMPING = 1e-11  # makes the Newton system quasi-definite, and so solvable where the solution is not unique
FIRM = 1e-8  # a damping that keeps steps short along nearly dependent columns
PATIENCE = 4  # steps without a new best


def polish(form: Form, answer: Answer, steps: int = 25, damping: float = DAMPING) -> Answer:
    """The best answer met on the way, with its error."""
    magnitudes = replace(form, P=abs(form.P), q=abs(form.q), A=abs(form.A), b=abs(form.b))
    transposed, transposed_magnitudes = form.A.T, magnitudes.A.T

    def judged(x: Array, s: Array, z: Array) -> tuple[Answer, Array, Array]:
        dual, primal = form.P @ x + form.q + transposed @ z, form.A @ x + s - form.b
        dual_size = 1 + magnitudes.P @ abs(x) + magnitudes.q + transposed_magnitudes @ abs(z)
        primal_size = 1 + magnitudes.A @ abs(x) + magnitudes.b
        error = np.max(np.r_[abs(dual) / dual_size, abs(primal) / primal_size])
        return Answer(x, s, z, float(error)), dual, primal

    if not has_faces(form.cones):
        error = max(judged(answer.x, answer.s, answer.z)[0].error, abs(float(answer.s @ answer.z)))
        return replace(answer, error=error)
    x, v, best, since = answer.x, answer.z - answer.s, replace(answer, error=np.inf), 0
    for left in range(steps, -1, -1):
        if not abs(np.r_[x, v]).max() < 1e100:
            break
        rotation, slopes = at = face(form.cones, v)
        turned, back = rotation @ v, rotation.T
        now, dual, primal = judged(x, back @ ((slopes - 1) * turned), back @ (slopes * turned))
        since = 0 if now.error < best.error / 2 else since + 1
        best = now if now.error < best.error else best
        if best.error <= ROUNDING or since >= (1 if best.error < 100 * ROUNDING else PATIENCE) or not left:
            break
        try:
            dx, dv = _newton_step(form, at, dual, primal, damping)
        except RuntimeError:  # a pivot of exactly zero
            break
        x, v = x + dx, v + dv
    return best


def _newton_step(form: Form, at: Face, dual: Array, primal: Array, weight: float) -> tuple[Array, Array]:
    """Solve P dx + A' t dv = -dual and A dx + (t - 1) dv = -primal, in the face's own axes."""
    rotation, slopes = at
    n, held = len(dual), np.flatnonzero(slopes > 1e-16)
    P, rows, t = form.P.tocoo(), (rotation[held] @ form.A).tocoo(), slopes[held]
    # [[P, rows'], [rows, diag(1 - 1 / t)]], with the damping on its diagonal
    damping, diagonal = np.repeat([weight, -weight], [n, len(held)]), np.arange(n + len(held))
    pieces = [
        (P.data, P.row, P.col),
        (rows.data, rows.row + n, rows.col),
        (rows.data, rows.col, rows.row + n),
        (np.r_[np.zeros(n), 1 - 1 / t] + damping, diagonal, diagonal),
    ]
    system = assembled(pieces, len(diagonal))
    # The symmetric ordering fills in far less, but is slow to find where X is dense.
    sparse = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 1e-3}
    factor = splu(system, **(sparse if system.nnz < 20 * system.shape[0] else {}))
    target = -np.r_[dual, (rotation @ primal)[held]]
    step = factor.solve(target)
    for _ in range(3):
        step += factor.solve(target - system @ step + damping * step)
    # dv = dz - ds, and ds is whatever restores A x + s = b.
    dv = rotation @ (form.A @ step[:n] + primal)
    dv[held] = step[n:] / t
    return step[:n], rotation.T @ dv
