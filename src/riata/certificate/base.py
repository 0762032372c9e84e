"""What every check of optimality provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riata._common.arrays import EPS, Array
from riata.data.scaled import Scaled
from riata.problem import Point, Problem
from riata.problem.solutions import Solutions

MAX_SUBOPTIMALITY = 1e-3  # what `ok` promises of a convex model, whatever its residual
ROUNDING_MARGIN = 16  # roundings that may add up in one sum


@dataclass(frozen=True, eq=False)
class KKTRows:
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
    def suboptimality(self, problem: Problem, point: Point) -> float:
        """For a convex problem: what a small residual can hide. It is the largest of

        - a bound on the objective's excess over its least, as a share of that least above the saturated loss;
        - the violations of stationarity, as a share of the penalty's slope;
        - infinity, if the point is infeasible.
        """

    def conclusive(self, problem: Problem, solutions: Solutions) -> Array:
        """Which solutions have a residual that alone proves a small `suboptimality`. It must be cheap."""
        return np.zeros(len(solutions), dtype=bool)

    @abstractmethod
    def rows(self, problem: Problem, point: Point) -> KKTRows:
        """The conditions one by one, for `explain`."""

    def limits(self, problem: Problem, point: Point) -> list[Limit]:
        """The slack and multiplier of each bound and constraint, for `explain`."""
        blocks = problem.blocks
        if not blocks.bounded.any():
            return []
        rows = self.rows(problem, point)
        if len(rows.name) != problem.size:  # the rows are groups or edges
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
        null = problem.null
        # Summing a column's products with the gradient in eta rounds too.
        spread = np.sqrt(np.sum(problem.loss.gradient(null.eta) ** 2 / problem.loss.entry_weights))
        in_sums = 4 * EPS * spread * np.max(_magnitudes(problem) / problem.flat_norms)
        return float(rounding_in_eta(problem, point) * null.curvature + in_sums) / null.unit


def rounding_in_eta(problem: Problem, point: Point) -> float:
    offset = 0.0 if problem.loss.offset is None else np.abs(problem.loss.offset).max()
    magnitude = _magnitudes(problem) @ np.abs(point.coef) + np.abs(point.intercept).max() + offset
    return float(4 * EPS * magnitude)


def _magnitudes(problem: Problem) -> Array:
    """The size of each column as it is stored. Centring comes after the products, and cannot undo that."""
    design = problem.design
    if not isinstance(design, Scaled):
        return problem.flat_norms
    return np.repeat(problem.norms + abs(design.centre * design.factor), problem.width)


def relative_excess(problem: Problem, point: Point, gap: float) -> float:
    """`gap` over the least objective above the saturated loss. What rounding can cause is left out."""
    loss = problem.loss
    eta = problem.eta(point.coef, point.intercept)
    value = float(loss.value(eta))
    saturated = loss.saturated()
    penalty = problem.penalty(point)
    # No point with a rounded predictor can be told from one whose loss is lower by this.
    shift = ROUNDING_MARGIN * rounding_in_eta(problem, point)
    signs = np.where(np.random.default_rng(0).random(eta.shape) < 0.5, -1.0, 1.0)
    rises = [abs(float(loss.value(eta + step)) - value) for step in (shift * signs, -shift * signs)]
    rounding = max(rises) + ROUNDING_MARGIN * EPS * (abs(value) + abs(saturated) + abs(penalty))
    if not np.isfinite(gap + value + penalty + rounding):
        return np.inf
    least = max(value - saturated, 0.0) + penalty - gap
    if gap <= rounding:
        return 0.0
    return (gap - rounding) / least if least > 0 else np.inf
