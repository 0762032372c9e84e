"""The quadratic model of a Newton step, solved through a Cholesky factor."""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vector_kernel
from riata._numerics.penalty_table import LOWER, UPPER
from riata.solvers.smooth.elimination import Core, firmness
from riata.solvers.smooth.factor import DAMPING, ROUGH_DAMPING, Factor
from riata.solvers.smooth.hessian import Hessian
from riata.solvers.smooth.subproblem import EXACT, Subproblem

MIN_CORE = 64  # coordinates that repay their elimination
MAX_PASSES = 3  # that may follow slips from the core, before it is given up


class ActiveSet(Subproblem):
    def __init__(self, hessian: Hessian) -> None:
        super().__init__(hessian)
        self.factor: Factor | None = None
        self.core: Core | None = None
        self.damping, self.backwards = ROUGH_DAMPING if hessian.rough else DAMPING, False
        hessian.compact()

    @property
    def setup(self) -> float:  # type: ignore[override]
        work = self.work
        n, size = work.problem.design.shape[0], work.size
        forming = size**2 * (n + size + 500) + 1e7
        return forming / (7 * n * (size + 30 * work.problem.width) + 10 * size**2 + 1e6)

    def solve(self, lams: Array, anchor: Array, gradient: Array, start: Array | None, tol: Array) -> Array:
        work, blocks, buffer = self.work, self.work.blocks, self.hessian.buffer
        if start is None:
            coefs = np.empty(anchor.shape)
            coefs[:] = np.minimum(np.maximum(anchor[0], blocks.lower), blocks.upper)
        else:
            coefs = start.copy()
        lams, tol, quadratic = np.array(lams), np.array(tol), work.problem.loss.quadratic
        # Begin at the end of the batch where the factor was left.
        self.backwards = start is not None and not self.backwards
        if self.core and len(self.core.order) < work.size:
            self.core = None
        if not (quadratic or blocks.has_folded) and (start is None or not (self.core or self.factor)):
            self._choose_core(lams, np.concatenate([coefs, anchor]))
        for turn in range(MAX_PASSES + 2):
            if start is None and not turn:
                moved = coefs - anchor
                slopes = gradient + self.hessian.apply(moved) if moved.any() else gradient.copy()
            else:
                slopes = gradient.copy()
                _towards_anchor(buffer, work.selection.table, np.ascontiguousarray(anchor), coefs, slopes)
            how = (lams, tol, EXACT if quadratic else 1.0, start is None and not turn, self.backwards)
            if self.core is None:
                self.factor = self.factor or Factor(np.argsort(-np.abs(anchor).min(axis=0) * work.norms))
                penalty = (work.selection.table, blocks.gamma, blocks.flat)
                self.factor.solve(buffer, self.damping, *penalty, *how, coefs, slopes)
                break
            if self.core.solve(how, coefs, slopes):
                break
            self.backwards, self.core = not self.backwards, self.core if turn < MAX_PASSES else None
        return coefs

    def _choose_core(self, lams: Array, points: Array) -> None:
        firm, self.core = firmness(self.work.selection.table, points), None
        if np.count_nonzero(firm > 0) >= MIN_CORE:
            self.core = Core(self.hessian, self.damping, firm, np.sqrt(lams[0] * lams[-1]))


@vector_kernel
def _towards_anchor(h: Array, table: Array, anchor: Array, coefs: Array, slopes: Array) -> None:
    """Move coefficients to the anchor where no kink or bound is in the way; add H times what is left."""
    for i in range(len(coefs)):
        for j in range(coefs.shape[1]):
            if anchor[i, j] * coefs[i, j] > 0 and table[LOWER, j] < anchor[i, j] < table[UPPER, j]:
                coefs[i, j] = anchor[i, j] if table[LOWER, j] < coefs[i, j] < table[UPPER, j] else coefs[i, j]
            left = coefs[i, j] - anchor[i, j]
            for k in range(coefs.shape[1] if left else 0):
                slopes[i, k] += left * h[j, k]
