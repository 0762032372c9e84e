"""A hinge or quantile loss with an l1 penalty, or none: a linear program."""

from dataclasses import replace

import numpy as np

from riata._common.arrays import Array
from riata.certificate.kinks import Kinks
from riata.losses.piecewise import PiecewiseLinear
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.piecewise.vertex import Vertex

STRIDE = 0.7  # the ratio of successive lams on the way to a far one
MIN_GAIN = 1e-12  # of the loss: less may be rounding
BEYOND = 1 + 1e-9  # at the least lam that gives the null model other fits tie with it, so lam_max lies above


class Simplex(Solver):
    def refuses(self, problem: Problem) -> str | None:
        return refusal(problem, mixed=bool(problem.blocks.l2.present.any()))

    def lam_max(self, problem: Problem) -> float | None:
        """The largest ratio, over all fits, of what they gain on the null model to their penalty.

        The solution at one such ratio gives a larger one, until it is the largest (Dinkelbach's method).
        """
        l1, (vertex, null) = problem.blocks.l1, _at_null(problem)
        level, ceiling = problem.objective(null), _ceiling(problem, null.witness)

        def ratio(lam: float) -> float:
            point = vertex.solve(lam, l1.at(lam))
            gain, size = level - problem.objective(replace(point, lam=0.0)), float(l1.rate @ abs(point.coef))
            return gain / size if size and gain > MIN_GAIN * (level + vertex.reach) else 0.0

        shares = (0.95, 0.8, 0.6, 0.4, 0.2, 0.03, 1e-4, 0.0)
        lam = next((found for share in shares if (found := ratio(share * ceiling)) > 0), 0.0)
        while lam and (found := ratio(lam := BEYOND * lam)) > lam / BEYOND:
            lam = max(found, lam)
        return lam

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        l1, kinks = problem.blocks.l1, Kinks(problem)
        vertex, null = _at_null(problem, min(settings.tol / Settings.tol, 1.0))
        points, kkt, wide = [], [], problem.size > len(problem.loss) and not settings.max_iter
        last = top = _ceiling(problem, null.witness)
        for lam in lams.tolist():
            # On wide data a long step admits many columns that are not needed in the end.
            while wide and 0 < lam < STRIDE**2 * last and last > 1e-3 * top:
                vertex.solve(last := STRIDE * last, l1.at(last), 1)
            point, last = vertex.solve(lam, l1.at(lam), settings.max_iter), min(lam, top)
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


def _at_null(problem: Problem, fineness: float = 1.0) -> tuple[Vertex, Point]:
    l1, vertex = problem.blocks.l1, Vertex(problem, fineness)
    return vertex, vertex.solve(0.0, np.where(l1.rate > 0, np.inf, l1.fixed))


def _ceiling(problem: Problem, u: Array) -> float:
    """The least lam at which the subgradient u holds at zero every coefficient that lam weighs on."""
    l1 = problem.blocks.l1
    excess = abs(problem.design.rmatmul(u)) - l1.fixed
    return float(np.max(excess[l1.rate > 0] / l1.rate[l1.rate > 0], initial=0.0))
