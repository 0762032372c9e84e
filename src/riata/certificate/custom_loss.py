"""Certificates of a loss that was read from its formula, by way of an equivalent built-in loss."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riata._common.arrays import EPS, Array
from riata.certificate.base import ROUNDING_MARGIN, Certifier, KKTRows, Limit, rounding_in_eta
from riata.certificate.gap import duality_gap
from riata.certificate.general import GeneralCertifier
from riata.certificate.piecewise import PiecewiseCertifier
from riata.problem import Point, Problem
from riata.problem.custom_loss import least_squares, root_mean_square, with_one_kink_a_row
from riata.problem.solutions import Solutions

MIN_RESIDUAL = 1e-4  # of the objective: the direction of a smaller residual may be a solver's error


class SeveralKinksCertifier(PiecewiseCertifier):
    """A piecewise-linear formula. The witness has a number for each kink."""

    def applies(self, problem: Problem) -> bool:
        expanded = with_one_kink_a_row(problem)
        return expanded is not None and super().applies(expanded)

    def kkt(self, problem: Problem, point: Point) -> float:
        return super().kkt(_expanded(problem), point)

    def suboptimality(self, problem: Problem, point: Point) -> float:
        return super().suboptimality(_expanded(problem), point)

    def conclusive(self, problem: Problem, solutions: Solutions) -> Array:
        return super().conclusive(_expanded(problem), solutions)

    def rows(self, problem: Problem, point: Point) -> KKTRows:
        return super().rows(_expanded(problem), point)

    def limits(self, problem: Problem, point: Point) -> list[Limit]:
        return super().limits(_expanded(problem), point)

    def gap(self, problem: Problem, point: Point) -> float | None:
        return super().gap(_expanded(problem), point)

    def floor(self, problem: Problem, point: Point) -> float:
        return super().floor(_expanded(problem), point)


def _expanded(problem: Problem) -> Problem:
    return with_one_kink_a_row(problem) or problem


@dataclass(frozen=True, eq=False)
class NormWitness:
    """A u of root mean square at most 1. It is the residual's direction, unless the fit interpolates."""

    u: Array


class Tangent(NamedTuple):
    """A least-squares problem whose objective has `multiple` times the subgradients of the real one."""

    certifier: Certifier
    problem: Problem
    point: Point
    multiple: float
    u: Array
    slack: float  # ||r|| - <u, r>, as a share of the objective above its constant
    height: float  # that objective, over the loss's factor


class NormCertifier(Certifier):
    """The loss c ||r||, under any penalty. Its subgradients in eta are -c u, with <u, r> = ||r||.

    Least squares on the response eta + s u has the gradient -s u, so the penalty's own certifier can judge
    stationarity. A fit that interpolates and has no witness is left to the general certifier.
    """

    def __init__(self, certifier_for: Callable[[Problem], Certifier]) -> None:
        self.certifier_for = certifier_for

    def applies(self, problem: Problem) -> bool:
        return root_mean_square(problem) is not None

    def _tangent(self, problem: Problem, point: Point) -> Tangent | None:
        root = root_mean_square(problem)
        assert root is not None
        eta = problem.eta(point.coef, point.intercept)
        residuals = root.target - eta
        size = root.size(residuals)
        rounding = ROUNDING_MARGIN * (rounding_in_eta(problem, point) + EPS * root.size(root.target))
        height = size + abs(problem.penalty(point)) / root.factor
        if not np.isfinite(height):
            return None
        if isinstance(point.witness, NormWitness):
            u = point.witness.u / max(root.size(point.witness.u), 1.0)
        elif size > max(MIN_RESIDUAL * height, rounding):
            u = residuals / size
        else:
            return None
        slack = max(size - root.inner(u, residuals) - rounding, 0.0) / (height or 1.0)
        height = height if height > rounding else root.size(root.target) or 1.0
        multiple = height / root.factor
        squared = least_squares(problem, eta + height * u, multiple)
        moved = Point(point.lam * multiple, point.coef, point.intercept)
        return Tangent(self.certifier_for(squared), squared, moved, multiple, u, slack, height)

    @staticmethod
    def _unit_ratio(tangent: Tangent) -> float:
        """The tangent's residuals are relative to a null gradient that grows as its response over s does."""
        loss = tangent.problem.loss
        return max(float(np.sqrt(2 * loss.value(tangent.problem.null.eta))) / tangent.height, 1.0)

    def kkt(self, problem: Problem, point: Point) -> float:
        if (tangent := self._tangent(problem, point)) is None:
            return GeneralCertifier().kkt(problem, point)
        stationarity = tangent.certifier.kkt(tangent.problem, tangent.point)
        return max(stationarity * self._unit_ratio(tangent), tangent.slack)

    def suboptimality(self, problem: Problem, point: Point) -> float:
        if (tangent := self._tangent(problem, point)) is None:
            return GeneralCertifier().suboptimality(problem, point)
        return tangent.certifier.suboptimality(tangent.problem, tangent.point) + tangent.slack

    def rows(self, problem: Problem, point: Point) -> KKTRows:
        if (tangent := self._tangent(problem, point)) is None:
            return GeneralCertifier().rows(problem, point)
        rows = tangent.certifier.rows(tangent.problem, tangent.point)
        return replace(
            rows,
            gradient=rows.gradient / tangent.multiple,
            threshold=rows.threshold / tangent.multiple,
            violation=rows.violation * self._unit_ratio(tangent),
        )

    def limits(self, problem: Problem, point: Point) -> list[Limit]:
        if (tangent := self._tangent(problem, point)) is None:
            return GeneralCertifier().limits(problem, point)
        limits = tangent.certifier.limits(tangent.problem, tangent.point)
        return [limit._replace(multiplier=limit.multiplier / tangent.multiple) for limit in limits]

    def floor(self, problem: Problem, point: Point) -> float:
        if (tangent := self._tangent(problem, point)) is None:
            return GeneralCertifier().floor(problem, point)
        return tangent.certifier.floor(tangent.problem, tangent.point) * self._unit_ratio(tangent)

    def gap(self, problem: Problem, point: Point) -> float | None:
        root = root_mean_square(problem)
        tangent = self._tangent(problem, point)
        if root is None or tangent is None or problem.coupled:
            return None

        def balanced(free: Array) -> Array:
            """-c W u, with u made orthogonal to the intercept and the `free` columns."""
            roots = np.sqrt(root.weights)[:, None]
            ones = np.full(len(roots), float(problem.intercept))
            columns = roots * np.column_stack([problem.design.columns(free) / problem.norms[free], ones])
            u = roots * tangent.u.reshape(len(roots), -1)
            u = u - columns @ np.linalg.lstsq(columns, u)[0]
            return (-root.factor * roots * u).reshape(tangent.u.shape)

        return duality_gap(problem, point, balanced)
