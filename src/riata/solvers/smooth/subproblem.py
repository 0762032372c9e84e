"""What a Newton step asks of the solver of its quadratic model."""

from abc import ABC, abstractmethod

from riata._common.arrays import Array
from riata.solvers.smooth.hessian import Hessian

EXACT = 1e-4  # of the tolerance: a quadratic loss is its own model, so exact solutions cost little more


class Subproblem(ABC):
    """Minimises gradient.(b - anchor) + (b - anchor)'H(b - anchor) / 2 + penalty(b; lam), for one frozen H.

    The working set may grow between calls.
    """

    exact = True  # whether one call solves a quadratic loss, without Newton steps to mend it
    setup = 0.0  # the cost of starting afresh with a new H, in evaluations of the gradient
    stalled = False  # set when another kind of solver should be tried

    def __init__(self, hessian: Hessian) -> None:
        self.hessian = hessian
        self.work = hessian.work

    @abstractmethod
    def solve(self, lams: Array, anchor: Array, gradient: Array, start: Array | None, tol: Array) -> Array:
        """A minimiser for each lam, one a row, with KKT residuals of at most tol * norms if it can.

        `start` holds a feasible guess for each lam. If it is None, the lams decrease and each is best started
        from the one before. An anchor need not be feasible. No argument may be changed.
        """
