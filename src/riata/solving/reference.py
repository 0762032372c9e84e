"""The reference solver: cvxpy, a polish, then the same certificate as any other solver."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from math import inf

from riata.arrays import Array
from riata.certificate.lam_max import search_lam_max
from riata.cones.program import EXACT, answers
from riata.forms.conic import compiled
from riata.problem import Point, Problem
from riata.reference.direct import Judged, certified, refuse
from riata.signals.base import SignalProblem
from riata.solver import Settings, Solutions, Solver
from riata.solving.majorise import Majoriser

MARGIN = 1e-3  # the reference aims this far below `tol`
WARM_RATIO = 0.85  # of successive lams on the way to the first one asked for, under a concave penalty


class Reference(Solver):
    """Solves any problem that cvxpy can write, starting with the conic solver `name`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def refuses(self, problem: Problem) -> str | None:
        return None

    def lam_max(self, problem: Problem) -> float | None:
        if problem.null_is_known:
            return problem.blocks.lam_max(problem.null.coef, problem.null.gradient)
        return search_lam_max(
            problem, lambda convex, lams: (each.point for each in self.points(convex, lams, Settings()))
        )

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        found = []
        for judged in self.points(problem, lams, settings):
            found.append(judged)
            settings.advance(1)
        return Solutions.of([judged.point for judged in found], [judged.kkt for judged in found])

    def points(self, problem: Problem, lams: Array, settings: Settings) -> Iterator[Judged]:
        """The solution at each lam, found only when it is asked for."""
        if problem.convex and not problem.loss.not_dcp:
            return self._direct(problem, lams, settings)
        return self._in_sequence(problem, lams, settings)

    def _direct(self, problem: Problem, lams: Array, settings: Settings) -> Iterator[Judged]:
        conic, aim = compiled(problem, "exact"), MARGIN * settings.tol
        # Where exponential cones stall, quadratic models of the loss may finish the job.
        can_refit = problem.loss.smooth and not problem.loss.quadratic and not settings.max_iter
        majoriser = cache(lambda: Majoriser(problem, self.name))
        for lam in map(float, lams):
            found: list[Judged] = []
            verdicts = []
            for attempt, answer in enumerate(answers(conic.form(lam), self.name, settings.max_iter)):
                if answer.verdict:
                    verdicts.append(answer)
                else:
                    found.append(certified(problem, conic, conic.point(answer, lam), answer.error, aim))
                if can_refit and attempt == 0 and _least(found) > aim:
                    near = _least(found) < 1e-2 and not any(term.is_constraint for term in problem.terms)
                    start = found[0].point if near else replace(majoriser().start(), lam=lam)
                    found.append(majoriser().descend(start, aim))
                # After a refit, or an answer that is exact to rounding, other settings have little to add.
                enough = settings.tol if can_refit or answer.error <= EXACT else aim
                if len(verdicts) > 1 or _least(found) <= enough:
                    break
            if not found or (len(verdicts) > 1 and _least(found) > settings.tol):
                refuse(problem, verdicts[0], lam)
            yield min(found, key=lambda judged: judged.kkt)

    def _in_sequence(self, problem: Problem, lams: Array, settings: Settings) -> Iterator[Judged]:
        majoriser = Majoriser(problem, self.name)
        point: Point = settings.start or majoriser.start()
        # Which stationary point a concave penalty reaches depends on the way: come down from lam_max.
        above = 0.0
        if majoriser.concave:
            above = point.lam if settings.start else self.lam_max(problem) or 0.0
        for lam in lams:
            lowest = max(lam, 1e-3 * above)
            while lam and (above := above * WARM_RATIO) > lowest:
                point = majoriser.descend(replace(point, lam=above), 1e-3).point
            above = min(above, float(lam))
            judged = majoriser.descend(
                replace(point, lam=float(lam)), MARGIN * settings.tol, settings.max_iter
            )
            point = judged.point
            yield judged


def _least(found: list[Judged]) -> float:
    return min((judged.kkt for judged in found), default=inf)


def reference_solver(problem: Problem, name: str) -> Solver:
    if isinstance(problem, SignalProblem):
        from riata.reference.signal import SignalConic

        return SignalConic(name)
    return Reference(name)
