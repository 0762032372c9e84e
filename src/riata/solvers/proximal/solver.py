"""Any smooth loss, with any penalty that has a prox.

Terms whose prox and face riata knows go to `WorkingSetNewton`. A user's prox, or a sum that needs Dykstra's
method, is known only by its values, and goes to `ProximalDescent`.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from riata._common.arrays import Array
from riata._common.errors import warn
from riata._numerics.extrapolation import extrapolate
from riata._numerics.threads import own_threads
from riata.certificate import residual, verified_residual
from riata.certificate.exact_step import exact_step, has_exact_prox, splitting_of
from riata.certificate.lam_max import search_lam_max
from riata.certificate.proximal import remember_step
from riata.certificate.step import written_in_cvxpy
from riata.penalties.bounds import Box
from riata.penalties.prox import why_no_prox
from riata.penalties.user import UserTerm
from riata.problem import Point, Problem
from riata.problem.exact import on_face
from riata.problem.solutions import Solutions
from riata.problem.underfitting import SATURATED, is_saturated
from riata.solvers.base import MIN_TOL, Settings, Solver
from riata.solvers.proximal.descent import ProximalDescent
from riata.solvers.proximal.working_set import WorkingSetNewton

MAX_SPREAD = 1e4  # of the columns' norms; one step size for all loses the digits of its square
MAX_ROUNDS = 1_000  # at one lam
BACKED_ROUNDS = 100  # where the reference will retry a lam that is missed
MAX_CAREFUL = 100  # non-zeros, up to which a descent by the prox's values alone is worth trying on atoms
MAX_RATIO = 1.5  # of the extrapolated step in lam to the last one
MARGIN = 1e-2  # a path aims this far below `tol`, and a single fit twice as many digits


class ProximalSolver(Solver):
    def refuses(self, problem: Problem) -> str | None:
        if not problem.loss.smooth:
            return "the proximal solver needs a smooth loss"
        if has_exact_prox(problem):
            return None
        if reason := why_no_prox(problem.terms, problem.size):
            return reason
        if problem.norms.max() > MAX_SPREAD * problem.norms.min() and written_in_cvxpy(problem):
            return f"the columns' scales differ more than {MAX_SPREAD:,.0f}-fold, too much for a prox"
        if _has_tiny_bound(problem) and written_in_cvxpy(problem):
            return "a bound is too near 0 for Dykstra's method"
        return None

    @own_threads()
    def lam_max(self, problem: Problem) -> float | None:
        def path(convex: Problem, lams: Array) -> Iterator[Point]:
            return (point for point, _ in self._points(convex, lams, Settings(), 1e-12))

        return (
            search_lam_max(problem, path, exact_step)
            if has_exact_prox(problem)
            else search_lam_max(problem, path)
        )

    @own_threads()
    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        for term in problem.terms:
            if isinstance(term, UserTerm):
                term.check_unchanged()
        points = []
        kkt = []
        disputed = False  # whether the prox calls a point solved that the penalty's definition does not
        stopped = None
        target = settings.tol * (MARGIN**2 if len(lams) == 1 else MARGIN)
        for point, descent_residual in self._points(problem, lams, settings, target):
            points.append(point)
            if has_exact_prox(problem):  # that residual is the certificate's own
                kkt.append(descent_residual)
            else:
                certified = _residual(problem, point, descent_residual)
                passed = certified <= settings.tol
                kkt.append(verified_residual(problem, point, settings.tol) if passed else certified)
                disputed |= descent_residual <= target and certified > max(100 * settings.tol, 1e-5)
            settings.advance(1)
            if settings.may_stop and len(points) < len(lams) and _saturated(problem, point):
                stopped = f"the fit is saturated: it explains over {SATURATED:.1%} of the deviance"
                break
        labels = [term.label for term in problem.terms if isinstance(term, UserTerm)]
        if disputed and labels:
            warn(
                f"the prox of {' or '.join(labels)} disagrees with the penalty's definition. prox(v, step) "
                "must minimise ||b - v||^2 / 2 + step * penalty(b); riata.testing.check_penalty shows where "
                "it fails"
            )
        return replace(Solutions.of(points, kkt), stopped=stopped)

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        """One careful descent. If the reference can follow, it is given up early."""
        if has_exact_prox(problem):
            yield from super().refinements(problem, point, tol)
            if splitting_of(problem).smooth or np.count_nonzero(point.coef) > MAX_CAREFUL:
                return
        settings = Settings(MIN_TOL, start=point, backed=written_in_cvxpy(problem))
        lams = np.array([point.lam])
        found, descent_residual = next(self._by_descent(problem, lams, settings, MARGIN * MIN_TOL))
        yield Solutions.of([found], [_residual(problem, found, descent_residual)])

    def _points(
        self, problem: Problem, lams: Array, settings: Settings, target: float
    ) -> Iterator[tuple[Point, float]]:
        """Each solution, and its residual. Starts extrapolate the last two."""
        method = self._by_working_set if has_exact_prox(problem) else self._by_descent
        return method(problem, lams, settings, target)

    def _by_working_set(
        self, problem: Problem, lams: Array, settings: Settings, target: float
    ) -> Iterator[tuple[Point, float]]:
        newton = WorkingSetNewton(problem)
        max_rounds = settings.max_iter or (BACKED_ROUNDS if settings.backed else MAX_ROUNDS)
        known = [settings.start] if settings.start else []
        for lam in lams.tolist():
            start = (
                replace(known[-1], lam=lam)
                if known
                else Point(lam, problem.null.coef, problem.null.intercept)
            )
            guess = _warm_start(known, lam) if known else start
            point, step = newton.solve(start, guess.coef, max(target, MIN_TOL), max_rounds)
            if step.kkt <= settings.retry_above:
                remember_step(problem, point, newton.prox, step)
            known = [*known[-1:], point]
            yield point, step.kkt

    def _by_descent(
        self, problem: Problem, lams: Array, settings: Settings, target: float
    ) -> Iterator[tuple[Point, float]]:
        descent = ProximalDescent(problem, careful=settings.tol <= MIN_TOL)
        null = problem.null
        rounding = 1e-13 * null.unit / null.curvature / problem.flat_norms  # in each coefficient
        max_rounds = settings.max_iter or MAX_ROUNDS
        max_sweeps = np.inf
        if settings.backed:  # about as long as the cone program would take
            max_rounds = BACKED_ROUNDS
            max_sweeps = 3000 + len(problem.loss) * problem.size / 10
        known = [settings.start] if settings.start else []
        for lam in lams.tolist():
            start = _warm_start(known, lam) if known else Point(lam, null.coef, null.intercept)
            point, error = descent.solve(start, target, max_rounds, max_sweeps)
            point = on_face(problem, point, rounding)
            known = [*known[-1:], point]
            yield point, error


def _has_tiny_bound(problem: Problem) -> bool:
    """A sweep of Dykstra's method moves a dual by no more than the distance from 0 to such a bound."""
    scales = problem.null.unit / problem.null.curvature / problem.flat_norms
    ends = (abs(end) for term in problem.terms if isinstance(term, Box) for end in (term.lower, term.upper))
    return any(((end > 0) & (MAX_SPREAD * end < scales)).any() for end in ends)


def _residual(problem: Problem, point: Point, descent_residual: float) -> float:
    """The certificate's. But a point that was given up is no answer, even where a narrow box lets it pass."""
    return residual(problem, point) if descent_residual < np.inf else np.inf


def _warm_start(known: list[Point], lam: float) -> Point:
    lams = np.array([point.lam for point in known])
    rows = np.array([np.append(point.coef, point.intercept) for point in known])
    row = extrapolate(lams, rows, np.array([lam]), max_ratio=MAX_RATIO)[0]
    coef, intercept = np.split(row, [len(known[0].coef)])
    return Point(lam, coef, intercept.reshape(np.shape(known[0].intercept)))


def _saturated(problem: Problem, point: Point) -> bool:
    """With no more rows than columns, smaller lams would only interpolate."""
    n, p = problem.design.shape
    return n <= p and is_saturated(problem, point)
