"""Solving one cone program, and reading a certified point from its answer."""

from typing import NamedTuple, NoReturn

import numpy as np

from riata.certificate import residual
from riata.cones.form import Answer
from riata.cones.program import EXACT, solve
from riata.errors import InfeasibleError, UnboundedError
from riata.forms.conic import Conic, compiled
from riata.forms.exact import on_face
from riata.problem import Point, Problem


class Judged(NamedTuple):
    point: Point
    kkt: float


def certified(problem: Problem, conic: Conic, point: Point, error: float, tol: float) -> Judged:
    """The point on its face. If it may be off by more than rounding, wider margins are tried too."""
    if not np.isfinite(point.coef).all():
        return Judged(Point(point.lam, np.zeros(problem.size), conic.units.intercept), np.inf)
    found = []
    for margin in (1e-11, 1e-14) if error <= EXACT else (1e-6, 1e-8, 1e-11):
        exact = on_face(problem, point, margin * conic.steps)
        found.append(Judged(exact, residual(problem, exact)))
        if found[-1].kkt <= tol:
            break
    return min(found, key=lambda judged: judged.kkt)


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
