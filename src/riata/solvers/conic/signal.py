"""The reference for signals: the cone program, solved and polished as any other, then given exact ties."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression
from riata._numerics.cones.form import Answer, Form
from riata._numerics.cones.program import Program, answers, solve
from riata.certificate import verified_residual
from riata.certificate.signals.knots import on_knots, recover, spline_of
from riata.problem import Point
from riata.problem.conic import check_size, written_terms
from riata.problem.exact import on_face
from riata.problem.formulation import assemble
from riata.problem.signals.base import NO_INTERCEPT, SignalProblem
from riata.problem.signals.distribution import DistributionProblem
from riata.problem.signals.steps import StepProblem
from riata.problem.signals.trend import TrendProblem
from riata.solvers.base import Settings
from riata.solvers.candidates import CertifiedPoint
from riata.solvers.signal.base import SignalSolver

MARGINS = (1e-11, 1e-9, 1e-7, 1e-5)  # within which a step may be a tie, as shares of the signal's spread


def formulate(
    problem: SignalProblem, coef: Expression, lam: float | None, bound: float | None, rules: list[Any]
) -> Any:
    """The problem over `coef`, with further constraints."""
    if not isinstance(problem, DistributionProblem):
        eta = coef + cp.Variable(name="intercept") if problem.intercept else coef
        return assemble(problem, eta, coef, lam, bound, tuple(rules))
    if bound is not None:
        raise ValueError("smooth_distribution has no penalty to bound: lam is the radius")
    radius = cp.Parameter(nonneg=True, name="lam", value=lam)
    return cp.Problem(
        cp.Minimize(problem.loss.expr(coef)[0]), [*_near_the_data(problem, coef, radius), *rules]
    )


def _near_the_data(problem: DistributionProblem, coef: Expression, radius: Any) -> list[Any]:
    totals = sp.csr_array((np.ones(problem.size), (problem.runs, np.arange(problem.size)))) @ coef
    return [totals == 1, cp.abs(cp.multiply(np.array(problem.loss.weights), coef - problem.loss.y)) <= radius]


class SignalReference(SignalSolver):
    def __init__(self, name: str) -> None:
        self.name = name

    def points(self, problem: SignalProblem, lams: Array, settings: Settings) -> Iterator[CertifiedPoint]:
        check_size(problem.design, 1)
        if isinstance(problem, DistributionProblem):
            return (self._smoothed(problem, float(lam), settings) for lam in lams)
        return self._denoised(problem, lams, settings)

    def trend_lam_max(self, problem: TrendProblem) -> float:
        return float(np.abs(on_knots(problem, 0.0, np.zeros(problem.size)).duals[-1]).max())

    def _ceiling(self, problem: SignalProblem) -> float:
        """A lam that is not below lam_max: no edge need carry more than all the residuals together."""
        if isinstance(problem, TrendProblem):
            return self.trend_lam_max(problem)
        assert isinstance(problem, StepProblem)
        loss = problem.loss
        towards_zero = len(problem.terms) > 1 and not problem.intercept
        return float(loss.weights @ np.abs(loss.y - loss.centre * (not towards_zero))) / problem.least_slope

    def _answer(self, form: Form, settings: Settings) -> Answer:
        return (
            next(answers(form, self.name, settings.max_iter)) if settings.max_iter else solve(form, self.name)
        )

    def _denoised(self, problem: SignalProblem, lams: Array, settings: Settings) -> Iterator[CertifiedPoint]:
        loss = problem.loss
        top = self._ceiling(problem)
        centre = loss.centre if problem.intercept or len(problem.terms) == 1 else 0.0
        spread = float(np.abs(loss.y - centre).max()) or 1.0
        coef = cp.Variable(problem.size, name="coef")
        shift = cp.Variable(1, name="shift")
        fixed, varying, rules = written_terms(problem, coef)
        free = problem.intercept and len(problem.terms) > 1  # without sparsity it is the mean, by convention
        fixed += loss.replaced(y=loss.y - centre, scatter=0.0).expr(coef + shift if free else coef)[0]
        scales = {coef: spread} | ({shift: spread} if free else {})
        cost = spread**2 * loss.weights.mean()
        program = Program([fixed, varying], [rule for each in rules for rule in each], scales, cost)
        for lam in lams:  # beyond lam_max the answer is the same, but harder to find
            answer = self._answer(program.form([1.0, min(lam, 2 * top) if top else lam]), settings)
            fitted = program.value(answer, "coef") + centre * (not problem.intercept)
            intercept = centre * problem.intercept + (program.value(answer, "shift")[0] if free else 0.0)
            yield _best(problem, _exact_fits(problem, Point(float(lam), fitted, np.array(intercept)), spread))

    def _smoothed(self, problem: DistributionProblem, lam: float, settings: Settings) -> CertifiedPoint:
        loss = problem.loss
        coef = cp.Variable(problem.size, name="coef")
        scales = {coef: np.maximum(loss.reference, loss.y)}
        program = Program([loss.expr(coef)[0]], _near_the_data(problem, coef, lam), scales, 1 / problem.size)
        fitted = np.clip(
            program.value(self._answer(program.form([1.0]), settings), "coef"), *problem.box(lam)
        )
        return _best(problem, _shared_out(problem, Point(lam, fitted, NO_INTERCEPT)))


def _best(problem: SignalProblem, candidates: Iterator[Point]) -> CertifiedPoint:
    """The first candidate that is right to rounding, or else the one nearest to it."""
    found = []
    for point in candidates:
        found.append(CertifiedPoint(point, verified_residual(problem, point, Settings.tol)))
        if found[-1].kkt <= 1e-9:
            break
    return min(found, key=lambda candidate: candidate.kkt)


def _exact_fits(problem: SignalProblem, raw: Point, spread: float) -> Iterator[Point]:
    """The conic solution with exact ties; for a trend, the spline on the knots that it shows."""
    if not isinstance(problem, TrendProblem):
        yield from (on_face(problem, raw, np.full(problem.size, margin * spread)) for margin in MARGINS)
        return
    found = recover(problem, raw)
    if found.optimal:
        coef = problem.polynomial + found.stages.values[0] if raw.lam else problem.loss.y.copy()
        yield replace(raw, coef=coef, witness=spline_of(problem, found.stages))
    yield raw


def _shared_out(problem: DistributionProblem, raw: Point) -> Iterator[Point]:
    """The conic solution; then, given its cells at an edge, the rest in proportion to the reference."""
    yield raw
    (lower, upper) = problem.box(raw.lam)
    u = problem.loss.reference
    runs = problem.runs
    edge = np.where(raw.coef - lower < upper - raw.coef, lower, upper)
    for margin in MARGINS:
        free = np.abs(raw.coef - edge) > margin * problem.unit
        mass = np.bincount(runs, u * free)
        left = 1 - np.bincount(runs, edge * ~free)
        yield replace(raw, coef=np.where(free, u * (left / np.maximum(mass, 1e-300))[runs], edge))
