"""The quadratic model of a Newton step, solved exactly by the method of active_set_kernels.py."""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.cholesky import PAD
from riata._numerics.jit import vector_kernel
from riata._numerics.penalty_table import LOWER, UPPER, TabulatedPenalty
from riata.solvers.smooth.active_set_kernels import (
    ActiveSetOptions,
    ActiveSetState,
    empty_state,
    minimise_each,
)
from riata.solvers.smooth.hessian import Hessian
from riata.solvers.smooth.subproblem import EXACT, Subproblem

# Shares of the diagonal, just above the rounding error of a Hessian formed in each precision.
DAMPING = 1e-12
FLOAT32_DAMPING = 1e-5


class ActiveSet(Subproblem):
    def __init__(self, hessian: Hessian) -> None:
        super().__init__(hessian)
        self.state: ActiveSetState | None = None
        self.damping = FLOAT32_DAMPING if hessian.in_float32 else DAMPING
        self.backwards = False

    @property
    def setup(self) -> float:  # type: ignore[override]
        """The time to form and factor H over the time of a gradient, both fitted to measurements."""
        n = self.work.problem.design.shape[0]
        size = self.work.size
        factoring = size**2 * (n + size + 500) + 1e7
        gradient = 7 * n * (size + 30 * self.work.problem.width) + 10 * size**2 + 1e6
        return factoring / gradient

    def solve(self, lams: Array, anchor: Array, gradient: Array, start: Array | None, tol: Array) -> Array:
        work = self.work
        h = self.hessian.buffer
        table = work.selection.table
        quadratic = work.problem.loss.quadratic
        lams = np.array(lams)
        tol = np.array(tol)
        chained = start is None
        if start is None:
            coefs = np.empty(anchor.shape)
            coefs[:] = np.minimum(np.maximum(anchor[0], work.blocks.lower), work.blocks.upper)
        else:
            coefs = start.copy()
        self.backwards = not (chained or self.backwards)  # begin at the lam where the factor was left
        options = ActiveSetOptions(self.damping, EXACT if quadratic else 1.0, chained, self.backwards)
        gradients = gradient.copy()
        if not chained:
            _move_to_anchor(h, table, np.ascontiguousarray(anchor), coefs, gradients)
        elif (coefs != anchor).any():
            gradients += self.hessian.apply(coefs - anchor)
        penalty = TabulatedPenalty(table, work.blocks.gamma, work.blocks.flat)
        minimise_each(h, penalty, self._state_for(anchor, len(h)), options, lams, tol, coefs, gradients)
        return coefs

    def _state_for(self, anchor: Array, capacity: int) -> ActiveSetState:
        if self.state is None:  # deleting is cheapest near the end, so large coefficients go first
            self.state = empty_state(np.argsort(-np.abs(anchor).min(axis=0) * self.work.norms), capacity)
        elif len(self.state.order) < capacity:
            self.state = _enlarged(self.state, capacity)
        return self.state


def _enlarged(state: ActiveSetState, capacity: int) -> ActiveSetState:
    count = state.n_active[0]
    width = state.n_covered[0] + PAD
    larger = empty_state(state.order, capacity)
    larger.factor[:count, :width] = state.factor[:count, :width]
    larger.shift[:count] = state.shift[:count]
    return state._replace(factor=larger.factor, order=larger.order, shift=larger.shift)


@vector_kernel
def _move_to_anchor(h: Array, table: Array, anchor: Array, coefs: Array, gradients: Array) -> None:
    """Move coefficients to the anchor where no kink or bound is in the way; add H times what is left."""
    for i in range(len(coefs)):
        for j in range(coefs.shape[1]):
            low = min(anchor[i, j], coefs[i, j])
            high = max(anchor[i, j], coefs[i, j])
            if anchor[i, j] * coefs[i, j] > 0 and table[LOWER, j] < low and high < table[UPPER, j]:
                coefs[i, j] = anchor[i, j]
            left = coefs[i, j] - anchor[i, j]
            if left != 0:
                for k in range(coefs.shape[1]):
                    gradients[i, k] += left * h[j, k]
