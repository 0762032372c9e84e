"""The certificate of a smoothed distribution: q = clip(c u, lower, upper) for some c, and q sums to 1."""

from typing import Any

import numpy as np
from scipy.special import kl_div

from riata._common.arrays import EPS, Array
from riata.certificate.base import MAX_SUBOPTIMALITY, ROUNDING_MARGIN, KKTRows, Limit
from riata.certificate.edges import RowNames
from riata.certificate.signals.base import SignalCertifier, relative_gap
from riata.problem import Point
from riata.problem.signals.distribution import DistributionProblem
from riata.problem.solutions import Solutions

MAX_INFEASIBILITY = 1e-9  # of a cell's range, or of a total
TINY = 1e-300  # stands in for a probability of zero under a logarithm
BISECTIONS = 64  # enough to find any log c to rounding


class DistributionCertifier(SignalCertifier):
    """The witness is the c of each run."""

    kind = DistributionProblem

    def kkt(self, problem: Any, point: Point) -> float:
        errors = np.abs(point.coef - _stationary(problem, point, normalisers(problem, point))) / problem.unit
        worst = float(np.max([errors.max(), _missed(problem, point).max()]))
        return np.inf if np.isnan(worst) else worst

    def suboptimality(self, problem: Any, point: Point) -> float:
        """A cell's violation is measured against its radius, lam / w."""
        loss = problem.loss
        scales = normalisers(problem, point)
        errors = np.abs(point.coef - _stationary(problem, point, scales)) - ROUNDING_MARGIN * EPS * point.coef
        share = float((errors * loss.weights).max()) / point.lam if point.lam else 0.0
        height = problem.objective(point) - loss.saturated()
        return max(share, relative_gap(_gap(problem, point, scales), height, 0.0))

    def conclusive(self, problem: Any, solutions: Solutions) -> Array:
        """The objective is at least 1 / e above the saturated loss, and no slope is past -2 log TINY."""
        errors = solutions.kkt * max(problem.unit, 1.0)
        if not isinstance(solutions.coefs, np.ndarray) or solutions.coefs.min() < 0:
            return np.zeros(len(solutions), dtype=bool)
        small = errors <= min(MAX_INFEASIBILITY, MAX_SUBOPTIMALITY / (-8 * np.log(TINY) * problem.size))
        return small & (errors * problem.norm_range[1] ** 2 <= MAX_SUBOPTIMALITY * solutions.lams)

    def gap(self, problem: Any, point: Point) -> float:
        return _gap(problem, point, normalisers(problem, point))

    def rows(self, problem: Any, point: Point) -> KKTRows:
        """A cell's gradient, log(q / (c u)), is met by the multiplier of the bound that holds it, if any."""
        scales = normalisers(problem, point)
        stationary = _stationary(problem, point, scales)
        multipliers, gradient = (_log_ratios(problem, each, scales) for each in (stationary, point.coef))
        violation = np.abs(point.coef - stationary) / problem.unit
        names = RowNames(problem.size, problem.columns.name)
        return KKTRows(
            "coefficient", names, point.coef, gradient, np.abs(multipliers), -np.sign(multipliers), violation
        )

    def limits(self, problem: Any, point: Point) -> list[Limit]:
        scales = normalisers(problem, point)
        names = [f"range of {name}" for name in problem.columns.names]
        names += [f"total of distribution {run}" for run in range(len(scales))]
        multipliers = np.abs(_log_ratios(problem, _stationary(problem, point, scales), scales))
        multipliers = np.append(multipliers, 1 + np.log(np.maximum(scales, TINY)))
        columns = zip(names, _slacks(problem, point).tolist(), multipliers.tolist(), strict=True)
        return [
            Limit(name, slack, multiplier, slack < -MAX_INFEASIBILITY) for name, slack, multiplier in columns
        ]


def normalisers(problem: DistributionProblem, point: Point) -> Array:
    """For each run, the witness; or else the c at which q is as far above clip(c u) as it is below."""
    if point.witness is not None:
        return point.witness
    u = problem.loss.reference
    runs = problem.runs
    box = problem.box(point.lam)
    ratios = np.maximum(np.nan_to_num(point.coef) / u, TINY)
    low, high = (np.full(runs.max() + 1, end) for end in (ratios.min(), ratios.max()))
    for _ in range(BISECTIONS):
        middle = np.sqrt(low) * np.sqrt(high)
        errors = point.coef - np.clip(middle[runs] * u, *box)
        above, below = np.zeros((2, len(middle)))
        np.fmax.at(above, runs, errors)
        np.fmax.at(below, runs, -errors)
        low = np.where(above >= below, middle, low)
        high = np.where(above <= below, middle, high)
    return high


def _stationary(problem: DistributionProblem, point: Point, scales: Array) -> Array:
    return np.clip(scales[problem.runs] * problem.loss.reference, *problem.box(point.lam))


def _missed(problem: DistributionProblem, point: Point) -> Array:
    return np.abs(np.bincount(problem.runs, point.coef) - 1)


def _slacks(problem: DistributionProblem, point: Point) -> Array:
    """Of each cell's range, then of each run's total."""
    lower, upper = problem.box(point.lam)
    return np.append(np.minimum(point.coef - lower, upper - point.coef), -_missed(problem, point))


def _log_ratios(problem: DistributionProblem, coef: Array, scales: Array) -> Array:
    smooth = scales[problem.runs] * problem.loss.reference
    return np.log(np.maximum(coef, TINY)) - np.log(np.maximum(smooth, TINY))


def _gap(problem: DistributionProblem, point: Point, scales: Array) -> float:
    """L(q) - min L, for L = sum q log(q / u) - (1 + log c) (sum q - 1) on the cells' ranges."""
    if not _slacks(problem, point).min() >= -MAX_INFEASIBILITY:
        return np.inf
    smooth = np.maximum(scales[problem.runs] * problem.loss.reference, TINY)
    excess = kl_div(point.coef, smooth) - kl_div(_stationary(problem, point, scales), smooth)
    totals = np.abs(1 + np.log(np.maximum(scales, TINY))) @ _missed(problem, point)
    return max(float(excess.sum() + totals), 0.0)
