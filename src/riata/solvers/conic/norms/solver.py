"""A smooth loss with a sum of norms of linear maps: total variation, trend filters, fusion on a graph."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from riata._common.arrays import Array
from riata._numerics.extrapolation import extrapolate
from riata.certificate import residual
from riata.certificate.norm_sum import witnessed_kkt
from riata.certificate.step import written_in_cvxpy
from riata.losses.curvature import Diagonal
from riata.problem import Point, Problem
from riata.problem.conic import too_large
from riata.problem.exact import on_face
from riata.problem.norm_sum import NormSum, norm_sum_of
from riata.problem.scaled_design import is_affordable, sparse_columns
from riata.problem.solutions import Solutions
from riata.solvers.base import Settings, Solver
from riata.solvers.candidates import CertifiedPoint
from riata.solvers.conic.norms.newton import NormIterate, NormNewton
from riata.solvers.conic.reference import Reference

MARGIN = 1e-2  # the steps aim this far below `tol`, which leaves ties to be told from rounding
TIE_MARGINS = (1e-9, 1e-11, 1e-14)  # gaps that may be closed, as shares of a coefficient's scale
MAX_RATIO = 1.5  # of the extrapolated step in lam to the last one
MAX_STEPS = 200  # at one lam
BINDING = 1e12  # a weight that holds any norm at zero
SEARCH_TOL = 1e-9  # of the solves in the search for lam_max
NO_CHANGE = 1e-10  # a norm that counts as zero there
ABOVE = 1e-7  # lam_max is raised by this share, so that ties are exact there
NEARLY = 0.9999  # of the first upper bound: where the search begins
MAX_ROUNDS = 60  # in the search for lam_max

# lam_max, and the solution there, which is degenerate and so slow to find again
_NULL_MODELS: WeakKeyDictionary[Problem, tuple[float, NormIterate]] = WeakKeyDictionary()


class NormSumSolver(Solver):
    def refuses(self, problem: Problem) -> str | None:
        if not (problem.loss.smooth and problem.convex and problem.coupled and written_in_cvxpy(problem)):
            return "the solver for sums of norms needs a smooth convex loss, and a penalty written in cvxpy"
        if problem.design.streamed or too_large(problem.design, problem.width):
            return "X is too large for the solver for sums of norms"
        if sparse_columns(problem) is None:
            return "X is dense, which suits the interior-point method"
        norms = None if any(term.is_constraint for term in problem.terms) else norm_sum_of(problem)
        if norms is None or not isinstance(problem.loss.curvature(problem.null.eta), Diagonal):
            return "the model is not a sum over the entries of eta plus a sum of norms of linear maps"
        row_entries = np.diff(norms.operator.indptr)
        if not is_affordable(np.bincount(norms.group_of, row_entries)):
            return "the norms in the penalty each involve too many coefficients"
        return None

    def lam_max(self, problem: Problem) -> float | None:
        norms = _norms(problem)
        if not any(term.strength.rate for term in problem.terms):
            return None
        vanishes = norms.weights[1].any() and not (norms.slopes[1].any() or norms.offset.any())
        found = _least_lam(NormNewton(problem, norms)) if vanishes else None
        return Reference("clarabel").lam_max(problem) if found is None else found

    def path(self, problem: Problem, lams: Array, settings: Settings) -> Solutions:
        newton = NormNewton(problem, _norms(problem))
        top, null = _NULL_MODELS.get(problem, (np.inf, None))
        first = null if null and lams[0] >= top else newton.start(settings.start)
        known: list[NormIterate] = []  # the last two
        found: list[CertifiedPoint] = []
        for i, lam in enumerate(lams.tolist()):
            start = _extrapolated(known, lams[i - len(known) : i], lam) if known else first
            now = newton.solve(lam, start, MARGIN * settings.tol, settings.max_iter or MAX_STEPS)
            known = [*known[-1:], now]
            found.append(_on_its_face(newton, now, lam, settings.tol))
            settings.advance(1)
        return Solutions.of([each.point for each in found], [each.kkt for each in found])

    def refinements(self, problem: Problem, point: Point, tol: float) -> Iterator[Solutions]:
        """Once more, which begins again with soft constraints."""
        yield self.path(problem, np.array([point.lam]), Settings(MARGIN * tol, start=point))


def _norms(problem: Problem) -> NormSum:
    norms = norm_sum_of(problem)
    assert norms is not None
    return norms


def _on_its_face(newton: NormNewton, found: NormIterate, lam: float, tol: float) -> CertifiedPoint:
    """The point with its zeros and ties exact, by the widest margin that its duals still certify."""
    problem = newton.problem
    point = newton.point(found, lam)
    for margin in TIE_MARGINS:
        exact = on_face(problem, point, margin * newton.steps)
        kkt = witnessed_kkt(problem, exact)
        if kkt is not None and kkt <= max(tol / 10, 2 * found.error):
            return CertifiedPoint(exact, kkt)
    return CertifiedPoint(point, residual(problem, point))


def _extrapolated(known: list[NormIterate], lams: Array, lam: float) -> NormIterate:
    rows = np.array([np.append(each.x, each.duals) for each in known])
    row = extrapolate(lams, rows, np.array([lam]), max_ratio=MAX_RATIO)[0]
    x, duals = np.split(row, [len(known[0].x)])
    return NormIterate(x, duals)


def _least_lam(newton: NormNewton) -> float | None:
    """Newton's method from below; None if a solve fails.

    With x* the null model, x the solution at a lam below lam_max, R what lam multiplies and g the gradient of
    the rest, optimality of the two gives  lam_max >= lam + (g(x) - g(x*))'(x - x*) / R(x).
    """
    norms = newton.norms
    rate = norms.weights[1]
    varies = rate > 0
    only_fixed = ~varies[norms.group_of]

    def solved(lam: float, start: NormIterate) -> NormIterate:
        return newton.solve(lam, start, SEARCH_TOL, MAX_STEPS)

    def enough_for(null: NormIterate) -> float:
        """A lam whose balls hold the duals of a null model, and so is not below lam_max."""
        return float(np.max((norms.lengths(null.duals) - norms.weights[0])[varies] / rate[varies]))

    def gradient(at: NormIterate) -> Array:
        return newton.gradient(newton.eta(at.x)) + newton.adjoint @ (at.duals * only_fixed)

    null = now = solved(BINDING / rate[varies].min(), newton.start())
    null_gradient = gradient(null)
    low = 0.0
    high = enough_for(null)
    share = NEARLY  # the null model's duals are often the only ones, and then `high` is lam_max
    for _ in range(MAX_ROUNDS):
        if not now.error <= Settings.tol:
            return None
        if high * rate.max() <= NO_CHANGE:
            return 0.0
        if high <= low * (1 + 2 * ABOVE):
            _NULL_MODELS[newton.problem] = (high, null)
            return high * (1 + ABOVE)
        lam = low * (1 + ABOVE) if low else share * high
        share = 0.5
        now = solved(lam, now)
        lengths = norms.lengths(newton.operator @ now.x) * varies
        if lengths.max() <= NO_CHANGE:
            high = min(lam, enough_for(now))
            null = NormIterate(null.x, now.duals)
        else:
            low = lam + max(float((gradient(now) - null_gradient) @ (now.x - null.x) / (rate @ lengths)), 0.0)
    return None
