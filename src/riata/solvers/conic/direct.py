"""Solving one cone program, and reading a certified point from its answer."""

from typing import NamedTuple, NoReturn

import numpy as np

from riata._common.errors import InfeasibleError, UnboundedError
from riata._numerics.cones.form import Answer
from riata._numerics.cones.program import EXACT, solve
from riata.certificate import residual, verified
from riata.certificate.feasibility import is_feasible, nearest_feasible
from riata.problem import Point, Problem
from riata.problem.conic import Conic, compiled
from riata.problem.exact import on_face
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings


class CertifiedPoint(NamedTuple):
    point: Point
    kkt: float


def certified(problem: Problem, conic: Conic, point: Point, error: float, tol: float) -> CertifiedPoint:
    """The point on its face. If it may be off by more than rounding, wider margins are tried too."""
    if not np.isfinite(point.coef).all():
        return CertifiedPoint(Point(point.lam, np.zeros(problem.size), conic.units.intercept), np.inf)
    found: list[CertifiedPoint] = []
    for margin in (1e-11, 1e-14, 0.0) if error <= EXACT else (1e-6, 1e-8, 1e-11):
        exact = on_face(problem, point, margin * conic.scales)
        if any(np.array_equal(exact.coef, judged.point.coef) for judged in found):
            continue
        solution = Solutions.of([exact], [residual(problem, exact)])
        found.append(CertifiedPoint(exact, float(verified(problem, solution, Settings.tol).kkt[0])))
        if found[-1].kkt <= tol:
            break
    return best_of(problem, found)


def best_of(problem: Problem, found: list[CertifiedPoint]) -> CertifiedPoint:
    """That with the least residual. If none is certified, the lowest objective at a feasible point."""
    best = min(found, key=lambda judged: judged.kkt)
    if best.kkt <= Settings.tol or len(found) == 1 or not problem.convex:
        return best
    with np.errstate(all="ignore"):
        values = np.array(
            [problem.objective(point) if is_feasible(problem, point.coef) else np.inf for point, _ in found]
        )
        least = np.fmin.reduce(values)
        tied = np.flatnonzero(values <= least + 1e-9 * abs(least))
    return min((found[i] for i in tied), key=lambda judged: judged.kkt, default=best)


def feasible_points(problem: Problem, found: list[CertifiedPoint], lam: float) -> list[CertifiedPoint]:
    """Those that refute a verdict of "infeasible", of the points found and the allowed one nearest 0."""
    conic = compiled(problem, "none")
    if not (answer := nearest_feasible(conic, np.zeros(problem.size))).verdict:
        found = [*found, certified(problem, conic, conic.point(answer, lam), answer.error, np.inf)]
    with np.errstate(all="ignore"):
        return [
            judged
            for judged in found
            if is_feasible(problem, judged.point.coef) and problem.objective(judged.point) < np.inf
        ]


def refuse(problem: Problem, answer: Answer, lam: float) -> NoReturn:
    """Raise the error that the solver's verdict stands for, with its cause."""
    if answer.verdict == "unbounded":
        raise UnboundedError(
            f"the problem is unbounded at lam={lam:g}: the objective falls without limit along a direction "
            "that no penalty or constraint holds back"
        )
    if solve(compiled(problem, "none").form(0.0)).verdict == "infeasible":
        raise InfeasibleError(
            "the problem is infeasible: no coefficients satisfy all the constraints and bounds together"
        )
    raise InfeasibleError(
        "the problem is infeasible: no coefficients that the model allows give every row a finite loss"
    )
