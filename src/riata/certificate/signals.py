"""Certificates of signals.

The fit is unique, so a point without a witness is judged by its distance from the exact fit, together with
that fit's own residual. Gaps are sums of terms that are each non-negative, so nothing cancels:

    objective - dual objective = sum r^2 / (2 w) + sum (penalty of each step - its dual times the step)

where r = w (t - y) + D'u is what the duals u leave of stationarity.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from riata.arrays import EPS, Array
from riata.certificate.base import Certifier, Limit, Rows
from riata.certificate.edges import RowNames, edge_rows
from riata.problem import Point, Problem
from riata.signals.base import SignalProblem
from riata.signals.distribution import DistributionProblem
from riata.signals.steps import StepProblem
from riata.signals.trend import TrendProblem, staged


class SignalCertifier(Certifier):
    kind: type[SignalProblem]

    def applies(self, problem: Problem) -> bool:
        return isinstance(problem, self.kind)

    def kkt(self, problem: Any, point: Point) -> float:
        if point.witness is not None:
            return problem.check(point)
        exact = problem.exact(point.lam)[0]
        return float(np.maximum(problem.check(exact), self.distance(problem, point, exact)))

    def distance(self, problem: Any, point: Point, exact: Point) -> float:
        """The stationarity residual that the exact fit's duals leave at `point`."""
        return float(np.abs(problem.norms * (point.coef - exact.coef)).max() / problem.unit)

    def floor(self, problem: Any, point: Point) -> float:
        return problem.floor(point)

    def limits(self, problem: Any, point: Point) -> list[Limit]:
        return []


class StepCertifier(SignalCertifier):
    kind = StepProblem

    def distance(self, problem: StepProblem, point: Point, exact: Point) -> float:
        """The intercept, and the value at a point of zero weight, need not be unique: each must be a best."""
        term, w, coef = problem.term, problem.loss.weights, point.coef
        worst = np.abs(np.sqrt(w) * (coef + point.intercept - exact.coef - exact.intercept)).max()
        strength, errors = term.strength.at(point.lam), np.zeros(1)
        # Each error is the mean one, in the coefficients concerned, that would account for an excess penalty.
        if problem.intercept and (costs := point.lam * np.sum(problem.sparsity)):
            errors[0] = np.sum(point.lam * problem.sparsity * (np.abs(coef) - np.abs(exact.coef))) / (
                2 * costs
            )
        if strength and not w.all():  # each connected set of weightless points is judged on its own
            tails, heads = term.graph.tails, term.graph.heads
            labels = term.graph.components((w[tails] == 0) & (w[heads] == 0))
            sets = labels[np.where(w[tails] == 0, tails, heads)]
            excess = term.costs * (np.abs(term.steps(coef)) - np.abs(term.steps(exact.coef)))
            costs = np.bincount(sets, term.costs)
            errors = np.append(errors, np.bincount(sets, excess)[costs > 0] / (2 * costs[costs > 0]))
        worst = max(worst, problem.norms.max() * errors.max())
        return float(worst / problem.unit)

    def gap(self, problem: StepProblem, point: Point) -> float:  # type: ignore[override]
        term, w, coef, exact = problem.term, problem.loss.weights, point.coef, problem.witnessed(point)
        strength, l1 = term.strength.at(point.lam), point.lam * problem.sparsity
        gradient = problem.gradient(exact)[0]
        duals = exact.witness if term.network else term.duals(exact.coef, gradient, w, strength, l1)
        steps, (least, most) = term.steps(coef), term.limits(strength)
        duals = np.where(term.steps(exact.coef) > 0, most, np.where(term.steps(exact.coef) < 0, least, duals))
        pulls = term.graph.divergence(duals)
        shrinks = np.clip(-(gradient + pulls), -l1, l1)
        left = problem.gradient(point)[0] + pulls + shrinks
        moved = steps != 0
        slack = (np.where(steps > 0, most, least) - duals)[moved] @ steps[moved]
        slack += np.sum(l1 * np.abs(coef) - shrinks * coef)
        # A point of zero weight can be anywhere within the range of y.
        reach = np.abs(coef).max() + np.abs(problem.loss.extremes - point.intercept).max()
        return float(np.sum(left[w > 0] ** 2 / w[w > 0]) / 2 + reach * np.abs(left[w == 0]).sum() + slack)

    def rows(self, problem: StepProblem, point: Point) -> Rows:  # type: ignore[override]
        gradient, l1 = problem.gradient(point)[0], point.lam * problem.sparsity
        exact = problem.witnessed(point)
        errors = problem.norms * np.abs(point.coef + point.intercept - exact.coef - exact.intercept)
        errors = errors / problem.unit + problem.check(exact)
        return edge_rows(problem, problem.term, point, gradient, problem.loss.weights, l1, errors)

    def limits(self, problem: StepProblem, point: Point) -> list[Limit]:  # type: ignore[override]
        if not problem.term.is_constraint:
            return []
        rows, rounding = self.rows(problem, point), 1e-9 * np.ptp(problem.loss.extremes)
        slacks = -rows.coef if problem.term.rise else rows.coef
        columns = zip(rows.name, slacks.tolist(), rows.threshold.tolist(), strict=True)
        return [Limit(f"order of {name}", slack, pull, slack < -rounding) for name, slack, pull in columns]


class TrendCertifier(SignalCertifier):
    kind = TrendProblem

    def distance(self, problem: TrendProblem, point: Point, exact: Point) -> float:
        return super().distance(problem, point, exact) * problem.unit / problem.null_unit(problem.filter())

    def gap(self, problem: TrendProblem, point: Point) -> float:  # type: ignore[override]
        jumps, duals, pulls, _ = self._staged(problem, point)
        largest = np.abs(duals).max(initial=0.0)
        shrink = point.lam / largest if largest > point.lam else 1.0
        left = problem.gradient(point)[0] + shrink * pulls
        slack = np.sum(point.lam * np.abs(jumps) - shrink * duals * jumps)
        return float(np.sum(left**2 / problem.loss.weights) / 2 + slack)

    def rows(self, problem: TrendProblem, point: Point) -> Rows:  # type: ignore[override]
        """A row for each place where a knot may be; its violation includes what is left of stationarity."""
        jumps, duals, pulls, places = self._staged(problem, point)
        lam, reach = point.lam, problem.term.degree + 1
        unit = problem.null_unit(problem.filter())
        left = np.abs(problem.gradient(point)[0] + pulls) / problem.norms / unit
        subgradient = np.where(jumps == 0, np.clip(duals / lam, -1, 1) if lam else 0.0, np.sign(jumps))
        violation = np.max([left[places - back] for back in range(reach + 1)], axis=0)
        if lam and point.witness is not None:  # otherwise the duals are the exact fit's
            violation = np.maximum(violation, np.abs(duals / lam - subgradient))
        names = RowNames(len(places), lambda i: f"knot at {problem.term.x[places[i] - reach // 2]:.12g}")
        return Rows("edge", names, jumps, -duals, np.full(len(jumps), lam), subgradient, violation)

    def _staged(self, problem: TrendProblem, point: Point) -> tuple[Array, Array, Array, Array]:
        """D t, u, D'u and the last point of each row of D. The first is the witness's, if that is the fit."""
        exact, solver = problem.witnessed(point), problem.filter()
        places = np.flatnonzero(solver.fitter.places > problem.term.degree)
        stages = staged(solver, exact).duals
        duals, pulls = stages[-1, places], -np.diff(stages[0], append=0.0)
        if np.abs(point.coef - exact.coef).max() > 1e3 * EPS * np.abs(exact.coef).max():
            return problem.term.operator @ point.coef, duals, pulls, places
        jumps = np.zeros(problem.size)
        jumps[exact.witness.knots] = exact.witness.jumps
        return jumps[places], duals, pulls, places


class DistributionCertifier(SignalCertifier):
    kind = DistributionProblem

    def distance(self, problem: DistributionProblem, point: Point, exact: Point) -> float:
        return problem.check(Point(point.lam, point.coef, point.intercept, exact.witness))

    def gap(self, problem: DistributionProblem, point: Point) -> float:  # type: ignore[override]
        """Against the Poisson-lasso dual, sum (b0 / cells + r a - u exp(b0 + a) - lam |a| / w) + 1."""
        (lower, upper), exact, rounding = problem.box(point.lam), problem.witnessed(point), 1e-12
        missed = np.abs(np.bincount(problem.runs, point.coef) - 1).max()
        if max(missed, (lower - point.coef).max(), (point.coef - upper).max()) > rounding:
            return np.inf
        coefs, scale = self._coefs(problem, exact), np.maximum(exact.witness, 1e-300)
        cells = np.bincount(problem.runs)[problem.runs]
        dual = np.sum((np.log(scale) + 1) / cells + np.where(coefs > 0, lower, upper) * coefs - exact.coef)
        return max(problem.objective(point) - float(dual), 0.0)

    def rows(self, problem: DistributionProblem, point: Point) -> Rows:  # type: ignore[override]
        """A cell's gradient, log(q / (c u)), is met by the multiplier of the bound that holds it, if any."""
        exact = problem.witnessed(point)
        pulls, gradient = self._coefs(problem, exact), self._coefs(problem, replace(exact, coef=point.coef))
        violation = np.abs(point.coef - exact.coef) / problem.unit
        names = RowNames(problem.size, problem.columns.name)
        return Rows("coefficient", names, point.coef, gradient, np.abs(pulls), -np.sign(pulls), violation)

    def limits(self, problem: DistributionProblem, point: Point) -> list[Limit]:  # type: ignore[override]
        exact, (lower, upper) = problem.witnessed(point), problem.box(point.lam)
        scales = np.bincount(problem.runs, exact.witness) / np.bincount(problem.runs)
        names = [f"range of {name}" for name in problem.columns.names]
        names += [f"total of distribution {run}" for run in range(len(scales))]
        inside = np.minimum(point.coef - lower, upper - point.coef)
        slacks = np.append(inside, -np.abs(np.bincount(problem.runs, point.coef) - 1))
        pulls = np.append(np.abs(self._coefs(problem, exact)), 1 + np.log(np.maximum(scales, 1e-300)))
        columns = zip(names, slacks.tolist(), pulls.tolist(), strict=True)
        return [Limit(name, slack, pull, slack < -1e-9) for name, slack, pull in columns]

    def _coefs(self, problem: DistributionProblem, exact: Point) -> Array:
        """a = log(q / (c u)). At lam = 0 an empty cell's is minus infinity, and a large number stands in."""
        smooth = np.maximum(exact.witness, 1e-300) * problem.loss.reference
        return np.log(np.maximum(exact.coef, 1e-300) / np.maximum(smooth, 1e-300))
