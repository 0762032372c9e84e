"""The reference for signals: cvxpy on a problem of unit scale, then a polish on the support that it shows."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from riata.arrays import Array, Expression
from riata.certificate import residual
from riata.losses.signal import SquaredSum
from riata.problem import Point, Problem
from riata.reference.formulation import assemble
from riata.signals.base import SignalProblem
from riata.signals.distribution import DistributionProblem
from riata.signals.steps import StepProblem
from riata.signals.trend import TrendProblem
from riata.solver import Settings, Solutions, Solver

THRESHOLDS = 10.0 ** -np.arange(2, 11)  # below which a step may be a tie, as shares of the signal's spread
NEAR = 1e-2  # how far a polish may move the conic solution, likewise


def formulate(
    problem: SignalProblem, coef: Expression, lam: float | None, bound: float | None, rules: list[Any]
) -> Any:
    """The problem over `coef`, with further constraints."""
    if not isinstance(problem, DistributionProblem):
        eta = coef + cp.Variable(name="intercept") if problem.intercept else coef
        return assemble(problem, eta, coef, lam, bound, tuple(rules))
    if bound is not None:
        raise ValueError("smooth_distribution has no penalty to bound: lam is the radius")
    loss, radius = problem.loss, cp.Parameter(nonneg=True, name="lam", value=lam)
    totals = sp.csr_array((np.ones(problem.size), (problem.runs, np.arange(problem.size)))) @ coef
    within = cp.abs(cp.multiply(np.array(loss.weights), coef - loss.y)) <= radius
    return cp.Problem(cp.Minimize(loss.expr(coef)[0]), [totals == 1, within, *rules])


class SignalConic(Solver):
    def __init__(self, name: str) -> None:
        self.name = name

    def refuses(self, problem: Problem) -> str | None:
        return None if isinstance(problem, SignalProblem) else "it is not a signal"

    def lam_max(self, problem: Problem) -> float | None:
        assert isinstance(problem, SignalProblem)
        return problem.lam_max()

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        assert isinstance(problem, SignalProblem)
        scaled, centre, spread, weight = _at_unit_scale(problem)
        coef = cp.Variable(problem.size)
        program, points = formulate(scaled, coef, 0.0, None, []), []
        top = problem.lam_max() or np.inf
        for lam in lams:
            if "lam" in program.param_dict:  # beyond lam_max the answer is the same, but harder to find
                program.param_dict["lam"].value = min(lam, 2 * top) / (spread * weight)
            _run(program, self.name, settings.max_iter)
            shift = spread * program.var_dict["intercept"].value + centre if problem.intercept else 0.0
            raw = Point(float(lam), spread * coef.value + centre * (not problem.intercept), np.array(shift))
            points.append(_polish(problem, raw, spread))
            settings.advance(1)
        solutions = Solutions.of(points, [residual(problem, point) for point in points])
        return replace(solutions, coefs=np.array([point.coef for point in points]))


def _run(program: Any, name: str, max_iter: int | None) -> None:
    """Solve far more tightly than by default. The certificate, not the solver's status, judges the answer."""
    options: dict[str, Any] = {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": max_iter or 100_000}
    if name == "clarabel":
        options = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-11)
        options |= {"max_iter": max_iter or 200, "max_step_fraction": 0.9, "accept_unknown": True}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        program.solve(solver=name.upper(), warm_start=False, **options)


def _at_unit_scale(problem: SignalProblem) -> tuple[SignalProblem, float, float, float]:
    """The problem on (y - centre) / spread and weights / weight; and those three."""
    if isinstance(problem, DistributionProblem):
        return problem, 0.0, 1.0, 1.0
    loss = problem.loss
    centre = loss.centre if problem.intercept or len(problem.terms) == 1 else 0.0
    spread, weight = float(np.abs(loss.y - centre).max()) or 1.0, float(loss.weights.mean())
    return (
        replace(problem, loss=SquaredSum((loss.y - centre) / spread, loss.weights / weight)),
        centre,
        spread,
        weight,
    )


def _polish(problem: SignalProblem, raw: Point, spread: float) -> Point:
    """The best exact fit on a support that the conic solution suggests, if it is near that solution."""
    if isinstance(problem, StepProblem):
        candidates = [point for point in _step_fits(problem, raw, spread) if _ordered(problem, point)]
        objectives = np.array([problem.objective(point) for point in candidates] or [0.0])
        best = [*candidates, raw][int(np.argmax(objectives <= objectives.min() * (1 + 1e-14)))]
    elif isinstance(problem, TrendProblem):
        best = _trend_fit(problem, raw)
    else:
        assert isinstance(problem, DistributionProblem)
        best = min(_distribution_fits(problem, raw), key=problem.check)
    moved = np.abs(best.coef + best.intercept - raw.coef - raw.intercept)[problem.loss.weights > 0]
    return best if moved.max() <= NEAR * spread else raw


def _step_fits(problem: StepProblem, raw: Point, spread: float) -> Iterator[Point]:
    """Given the pieces and the sign of each step, stationarity gives each piece's level outright."""
    term, y, w = problem.term, problem.loss.y, problem.loss.weights
    (least, most), l1 = term.limits(term.strength.at(raw.lam)), raw.lam * problem.sparsity
    for within in spread * THRESHOLDS:
        pieces = term.pieces(raw.coef, within)
        near = (np.bincount(pieces, raw.coef) / np.bincount(pieces))[pieces]
        zero, steps = (np.abs(near) <= within) & np.any(l1), term.steps(near)
        duals = np.where(steps > 0, most, np.where(steps < 0, least, 0.0))
        if not np.isfinite(duals).all():
            continue
        pull = term.graph.divergence(duals) + l1 * np.sign(near)
        shift = float(raw.intercept)
        if problem.intercept and w[zero].any():  # the residuals sum to zero
            shift = (w[zero] @ y[zero] + pull[~zero].sum()) / w[zero].sum()
        total, mass = (np.bincount(pieces, each)[pieces] for each in (w * (y - shift - near) - pull, w))
        level = near + total / np.where(mass > 0, mass, np.inf)
        yield Point(raw.lam, np.where(zero, 0.0, level), np.array(shift))


def _ordered(problem: StepProblem, point: Point) -> bool:
    term = problem.term
    steps = term.steps(point.coef)[term.costs > 0]
    return not (term.is_constraint and (steps > 0 if term.rise else steps < 0).any())


def _trend_fit(problem: TrendProblem, raw: Point) -> Point:
    """An interior point smears each jump over its neighbours, so its knots are only where exchanges start."""
    term, filters = problem.term, problem.filters()
    jumps = np.split(term.jumps(raw.coef), np.cumsum(np.maximum(np.diff(term.bounds) - term.degree - 1, 0)))
    for each, own in zip(filters, jumps, strict=False):
        rows = np.flatnonzero(np.abs(own) > 1e-4 * np.abs(own).max(initial=0.0))
        each.knots, each.signs = rows + term.degree + 1, np.sign(own[rows])
    return problem.assembled(filters, [each.solve(raw.lam) for each in filters], raw.lam)[0]


def _distribution_fits(problem: DistributionProblem, raw: Point) -> Iterator[Point]:
    """Given the cells at the edges of their boxes, the rest share what is left in proportion to u."""
    (lower, upper), u, runs = problem.box(raw.lam), problem.loss.reference, problem.runs
    for within in THRESHOLDS:
        low, high = raw.coef <= lower + within * problem.unit, raw.coef >= upper - within * problem.unit
        edge, free = np.where(raw.coef - lower < upper - raw.coef, lower, upper), ~(low | high)
        mass, left = np.bincount(runs, u * free), 1 - np.bincount(runs, edge * ~free)
        scale = np.zeros(len(mass))  # with no free cell, the least c that holds the upper ones at their edge
        np.maximum.at(scale, runs, (edge > lower) * edge / u)
        scale = np.divide(left, mass, out=scale, where=mass > 0)[runs]
        yield Point(raw.lam, np.clip(scale * u, lower, upper), raw.intercept, scale)
