"""The certificate of a smooth loss with a fused penalty, any l1 and ridge terms, and bounds.

The edges' duals are recovered from the gradient, as for a signal, so the point need carry none.
"""

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import EPS, Array
from riata._numerics.axes import MIN_SINGULAR_VALUE, principal_axes
from riata._numerics.differences.duals import grounded
from riata._numerics.differences.graph import least_scale
from riata.certificate.base import (
    MAX_SUBOPTIMALITY,
    ROUNDING_MARGIN,
    Certifier,
    KKTRows,
    Limit,
    relative_excess,
)
from riata.certificate.edges import edge_rows
from riata.certificate.gap import DualPoint, gap_by_chord, gap_by_conjugate
from riata.certificate.general import GeneralCertifier
from riata.certificate.separable import largest
from riata.certificate.step_duals import StepConditions
from riata.losses.newton import minimise_along
from riata.penalties.fused import TotalVariation
from riata.penalties.gauge import chain_lam
from riata.problem import Point, Problem
from riata.problem.null import can_refit, refit
from riata.problem.solutions import Solutions

_SENSITIVITIES: WeakKeyDictionary[Problem, tuple[float, Array]] = WeakKeyDictionary()


def why_not_fused(problem: Problem) -> str | None:
    """Why the problem is not a smooth loss with one fused term, any l1 and ridge terms, and bounds."""
    if len(problem.coupled) != 1 or not isinstance(problem.coupled[0], TotalVariation):
        return "its penalty is not a single Fused term with L1 and Ridge"
    blocks = problem.blocks
    (tails, heads) = problem.coupled[0].ties().T
    if blocks.has_groups or blocks.has_folded:
        return "Fused has no fast path beside groups, SCAD or MCP"
    if any((bounds[tails] != bounds[heads]).any() for bounds in (blocks.lower, blocks.upper)):
        return "coefficients that are fused have different bounds"
    return None if problem.loss.smooth else "its loss is not smooth"


class FusedCertifier(Certifier):
    """A witness says that the point's ties are exact. With bounds, the gap is the general certificate's."""

    def applies(self, problem: Problem) -> bool:
        return why_not_fused(problem) is None

    def kkt(self, problem: Problem, point: Point) -> float:
        with np.errstate(all="ignore"):
            return fused_residual(problem, point, *problem.gradient(point))

    def suboptimality(self, problem: Problem, point: Point) -> float:
        if problem.blocks.bounded.any():
            return GeneralCertifier().suboptimality(problem, point)
        conditions = _conditions(problem, point, problem.gradient(point)[0])
        rounding = ROUNDING_MARGIN * (self.floor(problem, point) + EPS) * conditions.units
        duals = conditions.best(lambda each: conditions.beside_slope(each, rounding), MAX_SUBOPTIMALITY)
        excess = np.inf
        for dual in _dual_points(problem, point):
            excess = min(excess, relative_excess(problem, point, gap_by_chord(problem, point, dual)))
            if excess <= MAX_SUBOPTIMALITY:
                break
        else:
            if excess == np.inf and _flat_directions(problem, point.lam) is None:
                excess = GeneralCertifier().suboptimality(problem, point)
        return max(excess, conditions.beside_slope(duals, rounding))

    def conclusive(self, problem: Problem, solutions: Solutions) -> Array:
        exact = [each is not None for each in solutions.witnesses or [None] * len(solutions)]
        return exact & (solutions.kkt <= sufficient_residuals(problem, solutions.lams))

    def rows(self, problem: Problem, point: Point) -> KKTRows:
        if problem.blocks.bounded.any():
            return GeneralCertifier().rows(problem, point)
        return edge_rows(problem, _conditions(problem, point, problem.gradient(point)[0]))

    def limits(self, problem: Problem, point: Point) -> list[Limit]:
        return GeneralCertifier().limits(problem, point)

    def gap(self, problem: Problem, point: Point) -> float | None:
        if problem.blocks.bounded.any():
            return GeneralCertifier().gap(problem, point)
        if not problem.convex:
            return None
        with np.errstate(all="ignore"):
            if not np.isfinite(problem.objective(point)):
                return np.inf
            dual = next(_dual_points(problem, point), None)
        return None if dual is None else gap_by_conjugate(problem, point, dual)


def fused_residual(problem: Problem, point: Point, gradient: Array, intercept_gradient: Array) -> float:
    """`kkt`, given the loss's gradients."""
    conditions = _conditions(problem, point, gradient)
    if not conditions.is_finite:
        return np.inf
    if point.witness is None and conditions.bounds:
        inside = np.clip(point.coef, *conditions.bounds)
        outside = np.abs(point.coef - inside) * conditions.curvature / conditions.units
        if outside.any():
            return max(
                outside.max(),
                fused_residual(problem, replace(point, coef=inside), gradient, intercept_gradient),
            )
    duals = conditions.best() if point.witness is None else conditions.duals(point.coef)
    return float(largest(problem, (duals.violations / conditions.units)[None], intercept_gradient[None])[0])


def sufficient_residuals(problem: Problem, lams: Array) -> Array:
    """For each lam, a `kkt` that proves a small suboptimality at a point with exact ties.

    The excess is at most r'(b - b*). If the penalty can carry r at a share e of its weights, that is at most
    2 e times the objective. It can do so at each coefficient's own l1 weight, or along the edges. A residual
    along the directions that cost nothing moves the others' gradients, the more so if they are dependent.
    """
    blocks = problem.blocks
    term = _term(problem)
    if problem not in _SENSITIVITIES:
        _SENSITIVITIES[problem] = _sensitivity(problem)
    conditioning, norms = _SENSITIVITIES[problem]
    costs = term.costs[term.costs > 0]
    l1 = blocks.l1.at(1.0) > 0
    joined = term.acts_on(problem.size)
    fixed = blocks.l1.fixed[l1]
    rate = blocks.l1.rate[l1]
    # The weights are linear in lam, so these are lower bounds on the least of them.
    alone = (fixed / norms[l1]).min(initial=np.inf) + lams * (rate / norms[l1]).min(initial=1.0 / norms.max())
    slopes = alone if l1.any() else np.full(len(lams), np.inf)
    if (joined & ~l1).any():
        along = (term.strength.fixed + lams * term.strength.rate) * costs.min() / norms[joined].sum()
        slopes = np.minimum(along, slopes / joined.sum())
    elif not l1.any():
        return np.zeros(len(lams))
    return MAX_SUBOPTIMALITY / 2 * np.minimum(slopes / problem.null.unit, conditioning) * (lams > 0)


def _sensitivity(problem: Problem) -> tuple[float, Array]:
    """How independent the flat directions are; and each norm, plus what refitting them passes on to it."""
    flat = _flat_directions(problem, 1.0)
    if flat is None:
        return 0.0, problem.flat_norms
    basis, singular = flat
    overlaps = np.zeros((0, len(problem.norms)))
    if len(singular):
        overlaps = problem.design.rmatmul(basis.T * problem.loss.row_weights)
    passed = np.sqrt(len(singular)) * np.linalg.norm(overlaps / singular[:, None], axis=0)
    return float(singular.min(initial=1.0)), problem.flat_norms + np.repeat(passed, problem.width)


def _term(problem: Problem) -> TotalVariation:
    term = problem.coupled[0]
    assert isinstance(term, TotalVariation)
    return term


def _conditions(problem: Problem, point: Point, gradient: Array) -> StepConditions:
    blocks = problem.blocks
    term = _term(problem)
    ridge = problem.blocks.l2.at(point.lam)
    units = problem.flat_norms * problem.null.unit
    return StepConditions(
        term,
        term.strength.at(point.lam),
        blocks.l1.at(point.lam),
        point.coef,
        gradient=gradient + ridge * point.coef,
        curvature=problem.null.curvature * problem.flat_norms**2 + ridge,
        shares=units,
        units=units,
        bounds=(blocks.lower, blocks.upper) if blocks.bounded.any() else None,
    )


def _connected(problem: Problem, lam: float) -> Array:
    """A label for each coefficient, shared along the edges that cost anything."""
    term = _term(problem)
    return term.components(term.strength.at(lam) * term.costs > 0)


def _flat_directions(problem: Problem, lam: float | None) -> tuple[Array, Array] | None:
    """An orthonormal basis of the changes in eta that no step or l1 term resists, with the intercept.

    Also their singular values, at unit size. With no lam, all changes count. None if they are too many.
    """
    labels = np.arange(problem.size) if lam is None else _connected(problem, lam)
    costless = np.ones(problem.size, dtype=bool)  # by label
    if lam is not None:
        costless = np.bincount(labels, problem.blocks.l1.at(lam)) == 0
    labels = labels[:: problem.width]
    kept, place = np.unique(labels[costless[labels]], return_inverse=True)
    if not can_refit(problem.design, problem.loss, kept):
        return None
    index = np.flatnonzero(costless[labels])
    sums = sp.csr_array((np.ones(len(index)), (place, index)), (len(kept), len(labels)))
    root = np.sqrt(problem.loss.row_weights)[:, None]
    columns = problem.design.matmul(sums).T / (sums @ problem.norms) if len(kept) else root[:, :0]
    columns = np.column_stack([columns, np.full(len(root), float(problem.intercept))])
    axes = principal_axes(root * columns, atol=MIN_SINGULAR_VALUE)
    return axes.left / root, axes.singular


def _dual_points(problem: Problem, point: Point) -> Iterator[DualPoint]:
    """The loss's gradient once the flat directions are refitted; then, for a tiny lam, once all are."""
    loss = problem.loss
    start = problem.eta(point.coef, point.intercept)
    if problem.blocks.l2.at(point.lam).any():
        yield from _ridge_dual_point(problem, point, start)
    for lam in (point.lam, None):
        flat = _flat_directions(problem, lam)
        if flat is not None:
            eta = _minimised(problem, start, flat[0])
            gradient = loss.gradient(eta)
            if lam is None:
                yield DualPoint(eta, gradient, 0.0, 1.0, 0.0)
            else:
                product = _product(problem, eta, gradient)
                yield DualPoint(eta, gradient, product, _shrink(problem, lam, gradient), 0.0)


def _ridge_dual_point(problem: Problem, point: Point, eta: Array) -> Iterator[DualPoint]:
    """A ridge term's conjugate is finite, so it takes what the duals leave. All else must be free."""
    ridge = problem.blocks.l2.at(point.lam)
    free = np.isin(np.arange(problem.size) // problem.width, problem.free)
    if not (free | (ridge > 0)).all() or not can_refit(problem.design, problem.loss, problem.free):
        return
    eta = refit(problem.design, problem.loss, problem.intercept, problem.free, eta)[2]
    gradient = problem.loss.gradient(eta)
    conditions = _conditions(problem, point, problem.apply_transpose(gradient)[0])
    left = (conditions.best().residual - ridge * point.coef)[~free]
    conjugate = float(np.sum(left**2 / ridge[~free])) / 2
    yield DualPoint(eta, gradient, _product(problem, eta, gradient), 1.0, conjugate)


def _product(problem: Problem, eta: Array, gradient: Array) -> float:
    offset = problem.loss.offset
    return float(np.sum(gradient * (eta if offset is None else eta - offset)))


def _minimised(problem: Problem, eta: Array, basis: Array) -> Array:
    return eta + basis @ minimise_along(problem.loss, eta, basis) if basis.size else eta


def _shrink(problem: Problem, lam: float, gradient: Array) -> float:
    """The share of that gradient which the edges and the l1 term can carry."""
    term = _term(problem)
    l1 = problem.blocks.l1.at(lam)
    labels = _connected(problem, lam)
    strength = term.strength.at(lam)
    descent = -problem.apply_transpose(gradient)[0]
    flat = (np.bincount(labels, l1) == 0)[labels]
    descent -= flat * (np.bincount(labels, descent) / np.bincount(labels))[labels]  # zero, but for rounding
    if not (term.network or l1.any()):
        return 1 / max(chain_lam(term, strength, descent), 1.0)
    graph = grounded(term.graph, np.flatnonzero(l1))
    costs = np.append(strength * term.costs, l1[l1 > 0])
    return 1 / max(least_scale(graph, np.append(descent, -descent[~flat].sum()), costs), 1.0)
