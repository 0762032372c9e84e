"""The least lam at which a solution of a cone program is still one, from a single further program.

Let c + lam r be the objective's gradient at the solution x, and T the cone of the directions d that keep x
feasible to first order. x is optimal at lam exactly if (c + lam r)'d >= 0 on T, so the least such lam is

    max { -c'd : r'd <= 1, d in T }.

For a norm, at zero, that is the dual norm of the loss's gradient.
"""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata._numerics.cones.form import Answer, Form
from riata._numerics.cones.solvers import ATTEMPTS

MAX_SLACK = 1e-9  # of a constraint that binds, in the program's own units
MAX_GAP = 1e-7  # between the program's primal and dual values, as a share of them


class LeastLam(NamedTuple):
    lam: float  # infinite if no lam will do
    multipliers: Array  # the program's z at that lam


def least_lam(form: Form, answer: Answer, fixed: Array, rate: Array) -> LeastLam | None:
    """With c = `fixed` and r = `rate`. It is None if that cannot be told."""
    tangent = _tangent_cone(form.cones, answer.s)
    if tangent is None:
        return None
    normals, cones = tangent
    rows = normals @ form.A
    first = cones.zero  # r'd <= 1 is the first inequality
    cones.nonneg += 1
    A = sp.vstack([rows[:first], sp.csr_array(rate[None]), rows[first:]], format="csc")
    gauge = Form(sp.csc_array(form.P.shape), fixed, A, 1.0 * (np.arange(A.shape[0]) == first), cones)
    # The value is accurate without a polish, which would be slow, for the solution is seldom unique.
    for attempt in ATTEMPTS["clarabel"][:2]:
        found = attempt(gauge, None)
        if found.verdict:
            return LeastLam(np.inf, answer.z)
        lam = found.z[first]
        gap = abs(lam + fixed @ found.x) + abs(found.x) @ abs(fixed + A.T @ found.z)
        if gap <= MAX_GAP * max(lam, MAX_GAP**0.5):
            return LeastLam(float(lam), normals.T @ np.delete(found.z, first))
    return None


def _tangent_cone(cones: Any, slack: Array) -> tuple[Sparse, Any] | None:
    """T = {d : -N A d is in some cones}, as N and those. A cone with a slack of 0 stays as it is."""
    rows = sp.eye_array(len(slack), format="csr")
    flat = cones.zero + cones.nonneg
    end = flat + sum(cones.soc)
    if abs(slack[end:]).max(initial=0.0) > MAX_SLACK:  # there is no formula here for the other cones' faces
        return None
    binds = np.flatnonzero((np.arange(flat) < cones.zero) | (slack[:flat] <= MAX_SLACK))
    parts = [rows[binds]]
    tangent = copy(cones)
    tangent.nonneg = len(binds) - cones.zero
    if cones.soc:
        sizes = np.array(cones.soc, dtype=np.intp)
        heads = np.cumsum(sizes) - sizes
        cone = np.repeat(np.arange(len(sizes)), sizes)
        t = slack[flat + heads]
        length = np.sqrt(np.maximum(np.bincount(cone, slack[flat:end] ** 2) - t**2, 0.0))
        at_apex = t <= MAX_SLACK
        on_side = ~at_apex & (t - length <= MAX_SLACK * (1 + t))
        # On the side of ||u|| <= t, T is a half-space with the normal (1, -u / t).
        normal = -slack[flat:end] / np.maximum(t, MAX_SLACK)[cone]
        normal[heads] = 1.0
        normals = sp.csr_array((normal, (cone, np.arange(flat, end))), (len(t), len(slack)))
        parts += [normals[on_side], rows[flat:end][at_apex[cone]]]
        tangent.nonneg += int(on_side.sum())
        tangent.soc = sizes[at_apex].tolist()
    return sp.vstack([*parts, rows[end:]], format="csr"), tangent
