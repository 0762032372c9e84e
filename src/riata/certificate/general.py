"""The certificate of any problem: how far one proximal step moves the point."""

from dataclasses import replace
from typing import Any

import numpy as np

from riata.arrays import EPS, Array
from riata.certificate.base import Certifier, Limit, Rows
from riata.certificate.step import compiled, conic_step
from riata.problem import Point, Problem
from riata.units import units_of


class General(Certifier):
    """Covers sums of coupled terms, constraints, and custom terms and losses."""

    def applies(self, problem: Problem) -> bool:
        return True

    def kkt(self, problem: Problem, point: Point) -> float:
        return conic_step(problem, point).kkt

    def rows(self, problem: Problem, point: Point) -> Rows:
        """A row per coefficient. The threshold is that of the l1 terms; all else counts as gradient."""
        raise NotImplementedError

    def floor(self, problem: Problem, point: Point) -> float:
        offset = 0.0 if problem.loss.offset is None else np.abs(problem.loss.offset).max()
        magnitude = problem.flat_norms @ np.abs(point.coef) + np.abs(point.intercept).max() + offset
        return float(4 * EPS * magnitude / units_of(problem).reach)
