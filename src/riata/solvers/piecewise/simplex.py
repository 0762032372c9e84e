"""A hinge or quantile loss with an l1 penalty, or none: a linear program."""

from dataclasses import replace

import numpy as np

from riata._common.arrays import Array
from riata.certificate.kinks import Kinks
from riata.losses.piecewise import PiecewiseLinear
from riata.penalties.blocks import ratio
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.piecewise.block_simplex import BlockSimplex

CONTINUATION_RATIO = 0.7  # of successive lams on the way to a far one
MIN_CONTINUATION = 1e-3  # of the largest lam: below it a wide fit interpolates, and its basis hardly changes
MIN_GAIN = 1e-12  # of the loss: less may be rounding
MARGIN = 1 + 1e-9  # at the least lam that gives the null model other fits tie with it, so lam_max lies above
TRIAL_SHARES = (0.95, 0.8, 0.6, 0.4, 0.2, 0.03, 1e-4, 0.0)  # of a bound on lam_max, to find a lam below it


class Simplex(Solver):
    def refuses(self, problem: Problem) -> str | None:
        return refusal(problem, mixed=bool(problem.blocks.l2.present.any()))

    def lam_max(self, problem: Problem) -> float | None:
        """The largest ratio, over all fits, of what they gain on the null model to their penalty.

        The solution at one such ratio gives a larger one, until it is the largest (Dinkelbach's method).
        """
        l1 = problem.blocks.l1
        simplex = BlockSimplex(problem)
        null, bound = _solve_null(simplex)
        null_objective = problem.objective(null)

        def gain_ratio(lam: float) -> float:
            point = simplex.solve(lam, l1.at(lam))
            gain = null_objective - problem.objective(replace(point, lam=0.0))
            penalty = float(l1.rate @ abs(point.coef))
            return gain / penalty if penalty and gain > MIN_GAIN * (null_objective + simplex.scale) else 0.0

        for share in TRIAL_SHARES:
            lam = gain_ratio(share * bound)
            if lam > 0:
                break
        else:
            return 0.0
        while True:
            above = MARGIN * lam
            found = gain_ratio(above)
            if not found > lam:
                return above
            lam = max(found, above)

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        l1 = problem.blocks.l1
        kinks = Kinks(problem)
        simplex = BlockSimplex(problem, settings.tol)
        _, bound = _solve_null(simplex)
        # On wide data a long step in lam admits many columns that are not needed in the end.
        continuation = problem.size > len(problem.loss) and not settings.max_iter
        last = bound
        points, kkt = [], []
        for lam in lams.tolist():
            while continuation and 0 < lam < CONTINUATION_RATIO**2 * last and last > MIN_CONTINUATION * bound:
                last *= CONTINUATION_RATIO
                simplex.solve(last, l1.at(last), max_blocks=1)
            point = simplex.solve(lam, l1.at(lam), settings.max_iter)
            last = min(lam, bound)
            points.append(point)
            kkt.append(kinks.at(point).residuals(point.witness).kkt)
            settings.advance(1)
        return Solutions.of(points, kkt)


def refusal(problem: Problem, mixed: bool) -> str | None:
    """What rules out the simplex and dual methods. The penalty is `mixed` if it is not the solver's own."""
    blocks = problem.blocks
    if not isinstance(problem.loss, PiecewiseLinear):
        return "the simplex and dual methods are for the hinge and quantile losses"
    if mixed or problem.coupled or blocks.has_groups or blocks.has_folded or blocks.bounded.any():
        return "the hinge and quantile losses have fast paths for l1 alone and for ridge alone"
    return None


def _solve_null(simplex: BlockSimplex) -> tuple[Point, float]:
    """The null model, and the least lam at which its subgradient proves it optimal: a bound on lam_max."""
    problem = simplex.problem
    l1 = problem.blocks.l1
    penalised = l1.rate > 0
    null = simplex.solve(0.0, np.where(penalised, np.inf, l1.fixed))
    excess = abs(problem.design.rmatmul(null.witness)) - l1.fixed
    return null, ratio(excess[penalised], l1.rate[penalised])
