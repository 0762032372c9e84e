"""What every check of optimality provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riata.arrays import EPS, Array
from riata.problem import Point, Problem


@dataclass(frozen=True, eq=False)
class Rows:
    """Stationarity, a row per coefficient, group or edge: gradient + threshold * subgradient = 0."""

    kind: str  # what a row stands for: "coefficient", "group", "edge", ...
    name: Sequence[str]
    coef: Array  # the coefficient, the group's norm or the edge's difference
    gradient: Array  # of the smooth part; for a group, its norm
    threshold: Array
    subgradient: Array  # the admissible one, in [-1, 1], that comes closest
    violation: Array  # in the units of `Certificate.kkt`


class Limit(NamedTuple):
    """One bound or constraint at a solution."""

    name: str
    slack: float  # negative if the limit is exceeded
    multiplier: float
    violated: bool  # by more than rounding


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

    def limits(self, problem: Problem, point: Point) -> list[Limit]:
        """The slack and multiplier of each bound and constraint, for `explain`."""
        blocks = problem.blocks
        if not blocks.bounded.any() or len((rows := self.rows(problem, point)).name) != problem.size:
            return []
        # A bound's multiplier is the part of the gradient that the penalty leaves over.
        left_over = rows.gradient + rows.threshold * rows.subgradient
        limits = []
        for side, sign, bounds in (("lower", 1, blocks.lower), ("upper", -1, blocks.upper)):
            for j in np.flatnonzero(np.isfinite(bounds)).tolist():
                slack = float(sign * (point.coef[j] - bounds[j]))
                multiplier = max(float(sign * left_over[j]), 0.0) if slack <= 0 else 0.0
                violated = bool(slack < -1e-9 * abs(bounds[j]))
                limits.append(Limit(f"{side} bound on {rows.name[j]}", slack, multiplier, violated))
        return limits

    def gap(self, problem: Problem, point: Point) -> float | None:
        """An upper bound on the objective's excess over its least, or None where no dual is known."""
        return None

    def floor(self, problem: Problem, point: Point) -> float:
        """The `kkt` that rounding in the linear predictor alone may cause."""
        return rounding_in_eta(problem, point) * problem.null.stiffness / problem.null.unit


def rounding_in_eta(problem: Problem, point: Point) -> float:
    offset = 0.0 if problem.loss.offset is None else np.abs(problem.loss.offset).max()
    magnitude = problem.flat_norms @ np.abs(point.coef) + np.abs(point.intercept).max() + offset
    return float(4 * EPS * magnitude)
