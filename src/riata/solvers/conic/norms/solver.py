"""A smooth loss with a sum of norms of linear maps: total variation, trend filters, fusion on a graph."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from riata._common.arrays import Array
from riata._numerics.extrapolation import extrapolate
from riata._numerics.threads import own_threads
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
from riata.solvers.conic.norms.lam_max import least_lam
from riata.solvers.conic.norms.newton import MAX_STEPS, NormIterate, NormNewton
from riata.solvers.conic.reference import Reference

MARGIN = 1e-2  # the steps aim this far below `tol`, which leaves ties to be told from rounding
TIE_MARGINS = (1e-9, 1e-11, 1e-14)  # gaps that may be closed, as shares of a coefficient's scale
MAX_RATIO = 1.5  # of the extrapolated step in lam to the last one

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

    @own_threads()
    def lam_max(self, problem: Problem) -> float | None:
        norms = _norms(problem)
        if not any(term.strength.rate for term in problem.terms):
            return None
        vanishes = norms.weights[1].any() and not (norms.slopes[1].any() or norms.offset.any())
        found = least_lam(NormNewton(problem, norms)) if vanishes else None
        if found is None:
            return Reference("clarabel").lam_max(problem)
        _NULL_MODELS[problem] = found
        return found[0]

    @own_threads()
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
