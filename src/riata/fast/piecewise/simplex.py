"""A hinge or quantile loss with an l1 penalty, or none: a linear program on a working set of columns."""

import numpy as np

from riata.arrays import Array
from riata.certificate.kinks import Kinks
from riata.forms.linear_program import DualProgram
from riata.losses.piecewise import PiecewiseLinear
from riata.penalties.blocks import Level
from riata.problem import Point, Problem
from riata.solver import Settings, Solutions, Solver

TIED = 1e-10  # of the reach: a row of the null model this close to its kink is on it


class Simplex(Solver):
    """Solves the dual, max -u'(y - offset) subject to |x_j'u| <= l1_j, whose multipliers are b."""

    def refuses(self, problem: Problem) -> str | None:
        blocks = problem.blocks
        if not isinstance(problem.loss, PiecewiseLinear):
            return "the simplex method is for the hinge and quantile losses"
        others = blocks.has_groups or blocks.has_folded or blocks.bounded.any() or blocks.l2.present.any()
        if problem.coupled or others:
            return "the hinge and quantile losses have fast paths for l1 alone and for ridge alone"
        return None

    def lam_max(self, problem: Problem) -> float | None:
        return null_model(problem, problem.blocks.l1).lam

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        l1, kinks = problem.blocks.l1, Kinks(problem)
        null, primal = null_model(problem, l1), Primal(problem)
        points, kkt, last = [], [], null.lam
        for lam in lams.tolist():
            if lam >= null.lam:
                point = Point(lam, null.coef, null.intercept, null.witness)
            else:
                # On wide data a long step admits many columns that are not needed in the end.
                while problem.size > len(problem.loss) and 0 < lam < 0.6 * last and last > 1e-3 * null.lam:
                    primal.solve(last := 0.7 * last, l1.at(last), settings.max_iter)
                point, last = primal.solve(lam, l1.at(lam), settings.max_iter), lam
            points.append(point)
            kkt.append(kinks.at(point).residuals(point.witness).kkt)
            settings.advance(1)
        return Solutions.of(points, kkt)


class Primal:
    """The fit at any l1 weights, each from the basis of the last."""

    def __init__(self, problem: Problem) -> None:
        loss = problem.loss
        assert isinstance(loss, PiecewiseLinear)
        self.centre, self.reach = float(loss.initial_intercept()) * problem.intercept, loss.reach
        cost = (loss.kinks - self.centre) / self.reach
        self.program = DualProgram(problem, *loss.slopes, 1 / len(loss), cost)

    def solve(self, lam: float, l1: Array, most_rounds: int | None = None) -> Point:
        program = self.program
        program.solve(-l1, l1, most_rounds)
        # Once the loss can reach zero, u shrinks with lam and would fall below HiGHS's tolerances.
        pulls = (l1 / program.problem.norms)[l1 > 0]
        size = max(abs(program.u).max(), pulls.min(initial=np.inf) / len(program.u))
        if size < 1e-2 * program.unit:
            program.rescale(size)
            program.solve(-l1, l1, most_rounds)
        coef, intercept = program.multipliers()
        return Point(lam, coef * self.reach, np.asarray(self.centre + intercept * self.reach), program.u)


def null_model(problem: Problem, l1: Level) -> Point:
    """The null model at lam_max, which is the least lam that any of its subgradients needs."""
    loss = problem.loss
    assert isinstance(loss, PiecewiseLinear)
    null = Primal(problem).solve(0.0, np.where(l1.rate > 0, np.inf, l1.fixed))
    excess = (problem.eta(null.coef, null.intercept) - loss.y) / loss.reach
    below, above = loss.slopes
    tied = (abs(excess) <= TIED) | (
        np.minimum(null.witness - below, above - null.witness) > 1e-9 * (above - below)
    )
    lower, upper = np.where(tied, below, null.witness), np.where(tied, above, null.witness)
    program = DualProgram(problem, lower, upper, 1 / len(loss), rate=l1.rate)
    program.solve(-l1.fixed, l1.fixed)
    return Point(program.t, null.coef, null.intercept, program.u)
