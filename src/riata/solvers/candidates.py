"""Choosing among several candidate solutions at one lam."""

from typing import NamedTuple

import numpy as np

from riata.certificate.feasibility import is_feasible
from riata.problem import Point, Problem
from riata.solvers.base import Settings

TIE = 1e-9  # objectives that differ by less than this share count as equal


class CertifiedPoint(NamedTuple):
    """A point with the residual that the certificate gave it, which may be above `tol`."""

    point: Point
    kkt: float


def best_of(problem: Problem, found: list[CertifiedPoint]) -> CertifiedPoint:
    """That with the least residual, or the first of several.

    Among uncertified points of a convex problem a residual says little, so there the objective comes first.
    """
    if len(found) > 1 and problem.convex and least_residual(found) > Settings.tol:
        values = [feasible_objective(problem, each.point) for each in found]
        found = [each for each, value in zip(found, values, strict=True) if not is_lower(min(values), value)]
    return min(found, key=lambda each: each.kkt)


def least_residual(found: list[CertifiedPoint]) -> float:
    return min((each.kkt for each in found), default=np.inf)


def feasible_objective(problem: Problem, point: Point) -> float:
    """The objective; infinity where a constraint is broken or the loss is undefined."""
    with np.errstate(all="ignore"):
        value = problem.objective(point) if is_feasible(problem, point.coef) else np.inf
    return np.inf if np.isnan(value) else float(value)


def is_lower(value: float, other: float) -> bool:
    """Whether an objective is below another by more than a tie."""
    return value + TIE * abs(value) < other
