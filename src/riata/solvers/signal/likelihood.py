"""Proximal Newton for a signal under any smooth loss: each step solves a signal under squared error."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from riata._common.arrays import Array
from riata._common.errors import UnboundedError
from riata._numerics.line_search import Line
from riata._numerics.newton import damped_newton
from riata.problem import Point
from riata.problem.signals.base import NO_INTERCEPT, members_of
from riata.problem.signals.likelihood import LikelihoodProblem
from riata.problem.signals.trend import TrendProblem
from riata.solvers.base import MIN_TOL, Settings

MAX_STEPS = 200  # where the loss tails off, a step moves the predictor by about 1
MARGIN = 1e-2  # of `tol`, so that the residual alone proves the objective
PATIENCE = 4  # steps with no gain

# From a quadratic model, lam and a nearby point: the model's solution, and a function that gives that
# solution's KKT residual in any other model.
ModelSolver = Callable[[Any, float, Point], tuple[Point, Callable[[Any], float]]]


class SignalIterate(NamedTuple):
    point: Point
    size: float  # at least the penalty over lam; exactly so at the end of a whole step
    kkt: Callable[[Any], float] | None = None  # only the end of a whole step has exact ties or knots


def likelihood_fits(
    problem: LikelihoodProblem, lams: Array, settings: Settings, solve_model: ModelSolver
) -> Iterator[tuple[Point, float]]:
    """The solution at each lam in turn, and its KKT residual."""
    check_bounded(problem, float(lams[-1]))
    start = _first_iterate(problem)
    if settings.start is not None:
        start = SignalIterate(settings.start, problem.penalty(replace(settings.start, lam=1.0)))
    for lam in map(float, lams):
        start, kkt = _minimise(problem, start, lambda _, lam=lam: lam, settings, solve_model)  # type: ignore[misc]
        yield start.point, kkt


def null_model(problem: LikelihoodProblem, lam_max: Callable[[Any], Any], solve_model: ModelSolver) -> Point:
    """The solution at any lam above lam_max: each step solves its model above that model's `lam_max`."""
    check_bounded(problem, 1.0)
    start = _first_iterate(problem)
    return _minimise(problem, start, lambda model: 2 * lam_max(model), Settings(1e-10), solve_model)[0].point


def _first_iterate(problem: LikelihoodProblem) -> SignalIterate:
    """A point that the penalty does not see."""
    zeros = np.zeros(problem.size)
    if problem.intercept:
        return SignalIterate(Point(0.0, zeros, np.array(problem.constant[0])), 0.0)
    return SignalIterate(Point(0.0, zeros if len(problem.terms) > 1 else problem.constant, NO_INTERCEPT), 0.0)


def _minimise(
    problem: LikelihoodProblem,
    start: SignalIterate,
    lam_of: Callable[[Any], float],
    settings: Settings,
    solve_model: ModelSolver,
) -> tuple[SignalIterate, float]:
    damping = 1.0
    model: Any = None
    best = (start, np.inf)

    def loss(point: Point) -> float:
        return float(problem.loss.value(point.coef + point.intercept))

    def residual(now: SignalIterate) -> float:
        nonlocal model, best
        model = problem.model_at(now.point)
        kkt = now.kkt(model) if now.kkt else np.inf
        if kkt <= best[1]:
            best = (now, kkt)
        return kkt

    def line(now: SignalIterate, _: float) -> Line[SignalIterate]:
        damped = model if damping == 1 else problem.model_at(now.point, damping)
        lam = lam_of(damped)
        end, kkt = solve_model(damped, lam, now.point)
        size = problem.penalty(replace(end, lam=1.0))

        def trial(length: float) -> tuple[float, SignalIterate]:
            moved = SignalIterate(end, size, kkt)
            if length < 1:  # the penalty is convex, so it lies below its chord
                coef = now.point.coef + length * (end.coef - now.point.coef)
                intercept = now.point.intercept + length * (end.intercept - now.point.intercept)
                moved = SignalIterate(Point(lam, coef, intercept), now.size + length * (size - now.size))
            return loss(moved.point) + lam * moved.size, moved

        value = loss(now.point) + lam * now.size
        return Line(trial, value, rounding=1e-13 * (abs(value) + abs(problem.loss.saturated())))

    def adapt(now: SignalIterate, length: float) -> SignalIterate:
        nonlocal damping
        damping = max(damping / 3, 1.0) if length == 1 else 10 * damping / max(length, 1e-2)
        return now

    tol = max(MARGIN * settings.tol, MIN_TOL)
    steps = settings.max_iter or MAX_STEPS
    with np.errstate(all="ignore"):
        first = start._replace(kkt=None)
        damped_newton(first, residual, line, tol=tol, max_steps=steps, patience=PATIENCE, adapt=adapt)
    return best


def check_bounded(problem: LikelihoodProblem, lam: float) -> None:
    """Raise UnboundedError if the loss falls for ever along a direction that the penalty does not see."""
    signs = problem.loss.recession_signs()
    if not signs.any() or (lam > 0 and len(problem.terms) > 1):  # sparsity sees every direction
        return
    term = problem.term
    live = problem.loss.weights > 0
    if lam == 0:
        runs, degree = [signs[signs != 0][:1]], 0
    elif isinstance(problem.template, TrendProblem):
        runs, degree = np.split(signs, term.bounds[1:-1]), term.degree
    else:
        labels = term.graph.components(term.costs > 0)
        runs, degree = [signs[members][live[members]] for members in members_of(labels)], 0
    if any(run.any() and not _alternates(run, degree + 2) for run in runs):
        remedy = "Use lam > 0" if lam == 0 else "Lower the degree, or leave out or join such runs"
        raise UnboundedError(f"no finite solution exists: {problem.loss.rows.unbounded_cause}. {remedy}")


def _alternates(signs: Array, count: int) -> bool:
    """Whether `count` of the signs alternate, where 0 stands for either.

    By Chebyshev's alternation theorem, that is when no polynomial of degree count - 2 has those signs.
    """
    for first in (1, -1):
        rest = signs
        for wanted in first * (-1) ** np.arange(count):
            suits = rest != -wanted
            if not suits.any():
                break
            rest = rest[suits.argmax() + 1 :]
        else:
            return True
    return False
