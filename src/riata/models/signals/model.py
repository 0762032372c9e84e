"""The model of a signal."""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.differences.merging import merge_lams
from riata.model import Model
from riata.models.signals.fit import SignalFit
from riata.problem.signals.steps import StepProblem


class SignalModel(Model):
    """The `Model` of a signal, which has a fitted value b_i for each observation y_i.

        minimise    sum_i w_i (y_i - b_i)^2 / 2 + lam * penalty(b)

    The w_i are weights, and the penalty is on differences of b. Do not call this class: `fused_signal`,
    `total_variation`, `trend_filter`, `isotonic`, `nearly_isotonic` and `smooth_distribution` build it.
    It has the methods of `Model`, and its fits are `SignalFit`s.

    Examples:
        >>> import riata as ri
        >>> model = ri.fused_signal([0, 0, 4, 4])
        >>> isinstance(model, ri.SignalModel), model.fit(1.0).coef
        (True, array([0.5, 0.5, 3.5, 3.5]))
    """

    _fit_type = SignalFit

    def merge_lams(self) -> Array:
        """The whole path, in O(N log N): for each pair of neighbouring points, the lam at which they fuse.

        A pair stays fused from there on, and the fit is linear in lam between these values. Infinity marks a
        pair that never fuses. It needs a nearly isotonic fit, or a fused chain with equal edge weights and no
        sparsity: elsewhere pieces can split again.

        Examples:
            >>> ri.fused_signal([0, 1, 5]).merge_lams()
            array([1., 3.])
        """
        problem = self.declaration.problem
        if isinstance(problem, StepProblem) and not (problem.term.network or problem.term.is_constraint):
            term = problem.term
            joined = term.costs > 0
            costs = np.unique(term.costs[joined])
            if len(costs) <= 1 and len(problem.terms) == 1:
                lams = merge_lams(problem.loss.y, problem.loss.weights, 1.0 * joined, term.rise, term.fall)
                return lams / costs[0] if len(costs) else lams
        raise ValueError(
            "merge_lams needs a nearly isotonic model, or a chain with equal edge weights and no sparsity"
        )
