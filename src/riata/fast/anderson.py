"""Anderson acceleration, which makes up for a Hessian that is out of date.

Among the affine combinations of a lam's last iterates, take the one whose residual is orthogonal to their
differences: on a quadratic, this is the method of conjugate gradients. The combination is used only as the
anchor of the next quadratic model, so iterates keep their exact zeros and their bounds.
"""

import numpy as np

from riata.arrays import Array
from riata.compiled import vector_kernel

DEPTH = 4
RESTART = 0.7  # older differences are forgotten when a turn leaves more than this share of the residual
LATEST, MIXED = DEPTH, DEPTH + 1  # the slots of the history that follow the differences
COEF, GRADIENT, RESIDUAL = range(3)


class Anderson:
    def __init__(self, count: int, norms: Array) -> None:
        self.norms, self.turn = norms, 0
        self.history = np.empty((count, DEPTH + 2, 3, len(norms)))
        self.curvatures, self.sizes = np.zeros((count, DEPTH)), np.full(count, np.inf)

    def mix(
        self, which: Array, coefs: Array, gradients: Array, residuals: Array, sizes: Array
    ) -> tuple[Array, Array]:
        """Record new iterates of the lams `which`, and return their anchors with the gradients there."""
        self.curvatures[which[sizes > RESTART * self.sizes[which]]] = 0
        self.sizes[which] = sizes
        _mix(self.history, self.curvatures, self.turn, which, self.norms, coefs, gradients, residuals)
        self.turn += 1
        return self.history[which, MIXED, COEF], self.history[which, MIXED, GRADIENT]


@vector_kernel
def _mix(
    history: Array,
    curvatures: Array,
    turn: int,
    which: Array,
    norms: Array,
    coefs: Array,
    gradients: Array,
    residuals: Array,
) -> None:
    """history[lam] holds DEPTH conjugate differences, the latest iterate and the combination."""
    m, slot = len(norms), turn % DEPTH
    for i in range(len(which)):
        own, curvature = history[which[i]], curvatures[which[i]]
        for j in range(m):
            coef, gradient, residual = coefs[i, j], gradients[i, j], residuals[i, j] * norms[j]
            if turn == 0 or np.sign(coef) != np.sign(own[LATEST, COEF, j]):  # leave out the jump at a kink
                own[LATEST, RESIDUAL, j] = residual - gradient + own[LATEST, GRADIENT, j]
            for part, value in enumerate((coef, gradient, residual)):
                own[slot, part, j] = value - own[LATEST, part, j] if turn else 0.0
                own[LATEST, part, j] = own[MIXED, part, j] = value
        for age in range(DEPTH - 1, 0, -1):
            older = (turn + DEPTH - age) % DEPTH
            if curvature[older] > 0:
                _project(own, slot, older, curvature[older])
        curvature[slot] = 0.0
        for j in range(m):
            curvature[slot] += own[slot, COEF, j] * own[slot, RESIDUAL, j]
        for age in range(DEPTH - 1, -1, -1):
            older = (turn + DEPTH - age) % DEPTH
            if curvature[older] > 0:
                _project(own, MIXED, older, curvature[older])


@vector_kernel
def _project(own: Array, target: int, along: int, curvature: float) -> None:
    """Subtract enough of one difference from `target` that its residual is orthogonal to that difference."""
    overlap = 0.0
    for j in range(own.shape[2]):
        overlap += own[along, COEF, j] * own[target, RESIDUAL, j]
    share = overlap / curvature
    for part in range(3):
        for j in range(own.shape[2]):
            own[target, part, j] -= share * own[along, part, j]
