"""The quadratic model of a Newton step, solved exactly by the method of active_set_kernels.py."""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.cholesky import PAD, empty_factor
from riata._numerics.jit import vector_kernel
from riata._numerics.penalty_table import LOWER, UPPER, TabulatedPenalty
from riata.solvers.smooth.active_set_kernels import ActiveSetOptions, ActiveSetState, minimise_each
from riata.solvers.smooth.hessian import Hessian
from riata.solvers.smooth.subproblem import EXACT, Subproblem

# Shares of the diagonal, just above the rounding error of a Hessian formed in each precision.
DAMPING = 1e-12
FLOAT32_DAMPING = 1e-5


class ActiveSet(Subproblem):
    def __init__(self, hessian: Hessian) -> None:
        super().__init__(hessian)
        self.state: ActiveSetState | None = None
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
        penalty = TabulatedPenalty(work.selection.table, work.blocks.gamma, work.blocks.flat)
        gradients = gradient.copy()
        if start is None:
            coefs = np.empty(anchor.shape)
            coefs[:] = np.minimum(np.maximum(anchor[0], work.blocks.lower), work.blocks.upper)
            offsets = coefs - anchor
            if offsets.any():
                gradients += self.hessian.apply(offsets)
        else:
            coefs = start.copy()
            _move_to_anchor(h, penalty.table, np.ascontiguousarray(anchor), coefs, gradients)

        if self.state is None:  # deleting is cheapest near the end, so large coefficients go first
            self.state = empty_state(np.argsort(-np.abs(anchor).min(axis=0) * work.norms), len(h))
        elif len(self.state.order) < len(h):
            self.state = _enlarged(self.state, len(h))
        self.backwards = start is not None and not self.backwards  # begin at the lam where the factor was left
        options = ActiveSetOptions(
            damping=FLOAT32_DAMPING if self.hessian.rough else DAMPING,
            entry=EXACT if work.problem.loss.quadratic else 1.0,
            chained=start is None,
            backwards=self.backwards,
        )
        minimise_each(h, penalty, self.state, options, np.array(lams), np.array(tol), coefs, gradients)
        return coefs


def empty_state(order: Array, capacity: int) -> ActiveSetState:
    """No coordinate is active. The first ones stand in that `order`."""
    order = np.concatenate([order, np.arange(len(order), capacity)])
    return ActiveSetState(empty_factor(capacity), order, np.zeros(capacity), *np.zeros((3, 1), np.intp))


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
