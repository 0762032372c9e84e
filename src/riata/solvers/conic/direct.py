"""Solving one cone program, and reading a certified point from its answer."""

from dataclasses import replace
from typing import NoReturn

import numpy as np

from riata._common.errors import InfeasibleError, UnboundedError
from riata._numerics.cones.form import Answer
from riata._numerics.cones.program import EXACT, solve
from riata.certificate import certifier_for, verified_residual
from riata.certificate.feasibility import nearest_feasible
from riata.certificate.general import GeneralCertifier
from riata.problem import Point, Problem
from riata.problem.conic import Conic, caps, compiled
from riata.problem.exact import on_face
from riata.solvers.base import Settings
from riata.solvers.candidates import CertifiedPoint, best_of, feasible_objective

# Gaps to a zero, a bound or a tie that may be closed, as shares of a coefficient's scale, in the order tried
EXACT_MARGINS = (1e-11, 1e-14, 0.0)  # for an answer that is right to rounding
LOOSE_MARGINS = (1e-6, 1e-8, 1e-11)  # for one as an interior-point method leaves it


def certified(problem: Problem, conic: Conic, point: Point, error: float, tol: float) -> CertifiedPoint:
    """The point on its face. If it may be off by more than rounding, wider margins are tried too."""
    if not np.isfinite(point.coef).all():
        return CertifiedPoint(Point(point.lam, np.zeros(problem.size), conic.units.intercept), np.inf)
    found: list[CertifiedPoint] = []
    for margin in EXACT_MARGINS if error <= EXACT else LOOSE_MARGINS:
        exact = on_face(problem, point, margin * conic.scales)
        if any(np.array_equal(exact.coef, candidate.point.coef) for candidate in found):
            continue
        found.append(CertifiedPoint(exact, verified_residual(problem, exact, Settings.tol)))
        if found[-1].kkt <= tol:
            break
    return best_of(problem, found)


def certified_answer(
    problem: Problem, conic: Conic, answer: Answer, lam: float, tol: float
) -> CertifiedPoint:
    return certified(
        problem, conic, witnessed(problem, conic, conic.point(answer, lam), answer), answer.error, tol
    )


def witnessed(problem: Problem, conic: Conic, point: Point, answer: Answer) -> Point:
    """At a solution, the answer solves the general certificate's program too, which then only checks it.

    Not so where a tiny column swamps a constraint, for there a wrong answer has small residuals too.
    """
    if not isinstance(certifier_for(problem), GeneralCertifier) or caps(problem):
        return point
    witness = conic.restricted(answer, compiled(problem, "none")) if problem.loss.smooth else answer
    return replace(point, witness=witness)


def feasible_points(problem: Problem, found: list[CertifiedPoint], lam: float) -> list[CertifiedPoint]:
    """Those that refute a verdict of "infeasible", of the points found and the allowed one nearest 0."""
    conic = compiled(problem, "none")
    answer = nearest_feasible(conic, np.zeros(problem.size))
    if not answer.verdict:
        found = [*found, certified(problem, conic, conic.point(answer, lam), answer.error, np.inf)]
    return [each for each in found if feasible_objective(problem, each.point) < np.inf]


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
