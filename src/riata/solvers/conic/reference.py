"""The reference solver: cvxpy, a polish, then the same certificate as any other solver."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

import numpy as np

from riata._common.arrays import Array
from riata._common.errors import InfeasibleError, UnboundedError
from riata._numerics.cones.program import EXACT, answers, magnified, solve
from riata.certificate.feasibility import is_feasible
from riata.certificate.lam_max import search_lam_max
from riata.problem import Point, Problem
from riata.problem.axes import Axes, axes_of
from riata.problem.conic import Conic, caps, compiled
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.candidates import CertifiedPoint, best_of, least_residual
from riata.solvers.conic.direct import certified, certified_answer, feasible_points, refuse
from riata.solvers.conic.majorise import Majoriser

MARGIN = 1e-3  # the reference aims this far below `tol`
WARM_RATIO = 0.85  # of successive lams on the way to the first one asked for, under a concave penalty
NEARLY_DEPENDENT = 1e-3  # a singular value of the columns at norm 1
MAX_ALONG_AXES = 500  # coefficients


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
        for candidate in self.points(problem, lams, settings):
            found.append(candidate)
            settings.advance(1)
        return Solutions.of([candidate.point for candidate in found], [candidate.kkt for candidate in found])

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        return iter(())  # `path` has already tried all that it can

    def points(self, problem: Problem, lams: Array, settings: Settings) -> Iterator[CertifiedPoint]:
        """The solution at each lam, found only when it is asked for."""
        if problem.convex and not problem.loss.not_dcp:
            return self._direct(problem, lams, settings)
        return self._in_sequence(problem, lams, settings)

    def _direct(self, problem: Problem, lams: Array, settings: Settings) -> Iterator[CertifiedPoint]:
        """One cone program a lam. While none is certified: other settings, then other scalings."""
        conic = compiled(problem, "exact")
        aim = MARGIN * settings.tol
        loosest = settings.retry_above
        # Where exponential cones stall, quadratic models of the loss may finish the job.
        can_refit = problem.loss.smooth and not problem.loss.quadratic and not settings.max_iter
        majoriser = cache(lambda: Majoriser(problem, self.name))
        along_axes = cache(lambda: AlongAxes.of(problem, self.name))
        for lam in map(float, lams):
            found: list[CertifiedPoint] = []
            verdicts = []
            for attempt, answer in enumerate(answers(conic.form(lam), self.name, settings.max_iter)):
                if answer.verdict:
                    verdicts.append(answer)
                else:
                    found.append(certified_answer(problem, conic, answer, lam, aim))
                if can_refit and attempt == 0 and least_residual(found) > aim:
                    near = least_residual(found) < 1e-2 and not any(
                        term.is_constraint for term in problem.terms
                    )
                    with suppress(InfeasibleError, UnboundedError):  # of one step, which proves nothing
                        start = found[0].point if near else replace(majoriser().start(), lam=lam)
                        found.append(majoriser().descend(start, aim))
                # After a refit, or an answer that is exact to rounding, other settings have little to add.
                enough = settings.tol if can_refit or answer.error <= EXACT else aim
                if len(verdicts) > 1 or least_residual(found) <= enough:
                    break
            if not settings.max_iter:
                for cap in caps(problem):
                    if least_residual(found) > loosest:
                        found += self._capped(problem, lam, cap, aim)
                if found and least_residual(found) > loosest:
                    found += self._magnified(problem, best_of(problem, found).point, aim)
                if least_residual(found) > loosest and (axes := along_axes()):
                    found += axes.solutions(lam, [candidate.point for candidate in found], aim)
            if not found or (len(verdicts) > 1 and least_residual(found) > settings.tol):
                found = [] if verdicts[0].verdict == "unbounded" else feasible_points(problem, found, lam)
                if not found:
                    refuse(problem, verdicts[0], lam)
            yield best_of(problem, found)

    def _capped(self, problem: Problem, lam: float, cap: float, aim: float) -> Iterator[CertifiedPoint]:
        """With a cap on the coefficients' scales: see `Conic`."""
        if problem.loss.not_dcp:
            majoriser = Majoriser(problem, self.name, compiled(problem, "model", cap))
            with suppress(InfeasibleError, UnboundedError):
                yield majoriser.descend(replace(majoriser.start(), lam=lam), aim)
            return
        conic = compiled(problem, "exact", cap)
        answer = solve(conic.form(lam), self.name)
        if not answer.verdict:
            yield certified(problem, conic, conic.point(answer, lam), answer.error, aim)

    def _magnified(self, problem: Problem, near: Point, aim: float) -> Iterator[CertifiedPoint]:
        """At a tiny lam the objective may be far below its usual size. Solve again in units of its own."""
        conic = compiled(problem, "exact")
        with np.errstate(all="ignore"):
            height = abs(problem.objective(near) - problem.loss.saturated()) / conic.units.cost
        if 1e-14 < height < 1e-3:
            answer = solve(magnified(conic.form(near.lam), 1 / height), self.name)
            if not answer.verdict:
                yield certified(problem, conic, conic.point(answer, near.lam), answer.error, aim)

    def _in_sequence(self, problem: Problem, lams: Array, settings: Settings) -> Iterator[CertifiedPoint]:
        """For what cvxpy cannot write as one program: a sequence of convex majorisers at each lam."""
        majoriser = Majoriser(problem, self.name)
        along_axes = cache(lambda: AlongAxes.of(problem, self.name))
        point: Point = settings.start or majoriser.start()
        # Which stationary point a concave penalty reaches depends on the way: come down from lam_max.
        above = 0.0
        if majoriser.concave:
            above = point.lam if settings.start else self.lam_max(problem) or 0.0
        for lam in lams:
            lowest = max(lam, 1e-3 * above)
            while lam and above * WARM_RATIO > lowest:
                above *= WARM_RATIO
                point = majoriser.descend(replace(point, lam=above), 1e-3).point
            above = min(above * WARM_RATIO, float(lam)) if lam else 0.0
            aim = MARGIN * settings.tol
            candidate = majoriser.descend(replace(point, lam=float(lam)), aim, settings.max_iter)
            if candidate.kkt > settings.retry_above and problem.convex and not settings.max_iter:
                for cap in caps(problem):
                    if candidate.kkt > Settings.tol:
                        candidate = best_of(
                            problem, [candidate, *self._capped(problem, float(lam), cap, aim)]
                        )
                if candidate.kkt > Settings.tol and (axes := along_axes()):
                    candidate = best_of(
                        problem, [candidate, *axes.solutions(float(lam), [candidate.point], aim)]
                    )
            point = candidate.point
            yield candidate


class AlongAxes:
    """The problem posed along the principal axes of X, for columns that are nearly dependent."""

    def __init__(self, problem: Problem, solver: str, axes: Axes) -> None:
        self.problem = problem
        self.solver = solver
        self.axes = axes

    @classmethod
    def of(cls, problem: Problem, solver: str) -> "AlongAxes | None":
        """None if that would be too costly, or the columns are well apart."""
        axes = axes_of(problem, np.arange(problem.shape[0])) if problem.size <= MAX_ALONG_AXES else None
        if axes is None or not (axes.singular < NEARLY_DEPENDENT).any():
            return None
        return cls(problem, solver, axes)

    def solutions(self, lam: float, known: list[Point], aim: float) -> list[CertifiedPoint]:
        problem = self.problem
        found = []
        if not problem.loss.not_dcp:
            for answer in answers(self.conic.form(lam), self.solver):
                if not answer.verdict:
                    point = self.conic.point(answer, lam)
                    found.append(certified(problem, self.conic, point, answer.error, aim))
                if answer.error <= EXACT or least_residual(found) <= Settings.tol:
                    break
        if problem.loss.smooth and not problem.loss.quadratic and least_residual(found) > Settings.tol:
            with suppress(InfeasibleError, UnboundedError):  # of one step, which proves nothing
                starts = (point for point in known if is_feasible(problem, point.coef))
                start = next(starts, None) or replace(self.majoriser.start(), lam=lam)
                found.append(self.majoriser.descend(start, aim))
        return found

    @cached_property
    def conic(self) -> Conic:
        return Conic(self.problem, "exact", self.axes)

    @cached_property
    def majoriser(self) -> Majoriser:
        return Majoriser(self.problem, self.solver, Conic(self.problem, "model", self.axes))
