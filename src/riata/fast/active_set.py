"""The quadratic model of a Newton step, solved through a Cholesky factor."""

import numpy as np

from riata.arrays import Array
from riata.fast.core import Core, firmness
from riata.fast.factor import DAMPING, ROUGH_DAMPING, Factor
from riata.fast.hessian import Hessian
from riata.fast.subproblem import EXACT, Subproblem

LEAST_CORE, FEWEST_LAMS = 64, 3  # that repay eliminating a core
MOST_PASSES = 4  # of one solve, while coordinates slip from the core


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
        return size**2 * (n + size) / (8 * n * len(work.store) * work.problem.width + 14 * size**2 + 4e5)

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
        if not (quadratic or blocks.has_folded):
            self._review_core(lams, np.concatenate([coefs, anchor]), start is None)
        for turn in range(MOST_PASSES):
            moved = coefs - anchor
            slopes = gradient + self.hessian.apply(moved) if moved.any() else gradient.copy()
            how = (lams, tol, EXACT if quadratic else 1.0, start is None and not turn, self.backwards)
            if self.core is None:
                self.factor = self.factor or Factor(np.argsort(-np.abs(anchor).min(axis=0) * work.norms))
                penalty = (work.selection.table, blocks.gamma, blocks.flat)
                self.factor.solve(buffer, self.damping, *penalty, *how, coefs, slopes)
                break
            if self.core.solve(how, coefs, slopes):
                break
            self.backwards = not self.backwards
        return coefs

    def _review_core(self, lams: Array, points: Array, afresh: bool) -> None:
        if self.core and not afresh and self.core.suits(points[: len(lams)], self.work.selection.table):
            return
        firm = firmness(self.work.selection.table, points)
        if self.core is None and (len(lams) < FEWEST_LAMS or np.count_nonzero(firm) < LEAST_CORE):
            return
        self.core = self.core or Core(self.hessian, self.damping)
        self.core.choose(firm, np.sqrt(lams[0] * lams[-1]))
