"""What every check of optimality provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from riata.arrays import EPS, Array
from riata.problem import Point, Problem


@dataclass(frozen=True, eq=False)
class Rows:
    """Stationarity, a row per coefficient, group or edge: gradient + threshold * subgradient = 0."""

    kind: str  # what a row stands for: "coefficient", "group", "edge", ...
    name: list[str]
    coef: Array  # the coefficient, the group's norm or the edge's difference
    gradient: Array  # of the smooth part; for a group, its norm
    threshold: Array
    subgradient: Array  # the admissible one, in [-1, 1], that comes closest
    violation: Array  # in the units of `Certificate.kkt`


class Certifier(ABC):
    """Judges a point from the problem's own data, whoever found it. A missing witness is recovered."""

    @abstractmethod
    def applies(self, problem: Problem) -> bool: ...

    @abstractmethod
    def kkt(self, problem: Problem, point: Point) -> float:
        """The largest violation of stationarity, feasibility and complementarity, free of units."""

    @abstractmethod
    def rows(self, problem: Problem, point: Point) -> Rows:
        """The conditions one by one, for `explain`."""

    def gap(self, problem: Problem, point: Point) -> float | None:
        """An upper bound on the objective's excess over its least, or None where no dual is known."""
        return None

    def floor(self, problem: Problem, point: Point) -> float:
        """The `kkt` that rounding in the linear predictor alone may cause."""
        offset = 0.0 if problem.loss.offset is None else np.abs(problem.loss.offset).max()
        magnitude = problem.flat_norms @ np.abs(point.coef) + np.abs(point.intercept).max() + offset
        return float(4 * EPS * magnitude * problem.null.stiffness / problem.null.unit)
