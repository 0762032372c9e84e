"""The certificate of a smooth loss with terms whose prox is exact. It needs no cone program.

The step of `exact_step` gives a residual r and a slack with F(c) >= F(b) - slack + r'(c - b) for every c. At
the solution c* the penalty is at most F(b) above the saturated loss, which bounds each |c*_j|, and so

    F(b) - F(c*) <= slack + sum_j |r_j| (|b_j| + radius_j).

Where some coefficient has no such bound, `Minorant` uses the loss's curvature too.
"""

from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import scipy.sparse as sp
from scipy.linalg import null_space

from riata._common.arrays import EPS, Array, Sparse
from riata.certificate.base import (
    MAX_SUBOPTIMALITY,
    ROUNDING_MARGIN,
    Certifier,
    KKTRows,
    Limit,
    rounding_in_eta,
)
from riata.certificate.exact_step import exact_step, has_exact_prox, splitting_of, step_of
from riata.certificate.feasibility import leeway, within_bounds
from riata.certificate.general import MAX_REMEMBERED, STEP_ROUNDING, GeneralCertifier
from riata.certificate.minorant import Minorant
from riata.certificate.step import ProximalStep, fingerprint
from riata.penalties.atoms.base import ConstraintAtom
from riata.penalties.atoms.combined import ExactProx
from riata.penalties.custom import Constraints
from riata.problem import Point, Problem
from riata.problem.units import units_of

__all__ = ["ProximalCertifier", "active_face", "has_exact_prox", "remember_step"]

MAX_REACH = 1e3  # times its scale: the farthest that the best intercept is taken to be, at a tiny residual
BISECTIONS = 50  # for the share of the gradient that is dual feasible

_SUBOPTIMALITIES: WeakKeyDictionary[Problem, dict[bytes, float]] = WeakKeyDictionary()


class ProximalCertifier(Certifier):
    """Covers atoms and nested groups, with l1 terms, bounds and smooth terms."""

    def applies(self, problem: Problem) -> bool:
        return has_exact_prox(problem)

    def kkt(self, problem: Problem, point: Point) -> float:
        return exact_step(problem, point).kkt

    def suboptimality(self, problem: Problem, point: Point) -> float:
        known = _SUBOPTIMALITIES.get(problem, {}).get(fingerprint(point))
        if known is not None:
            return known
        prox = splitting_of(problem).prox(point.lam)
        return remember_step(problem, point, prox, exact_step(problem, point, prox))

    def rows(self, problem: Problem, point: Point) -> KKTRows:
        rows = GeneralCertifier().rows(_with_plain_constraints(problem), point)
        return replace(rows, violation=exact_step(problem, point).violations)

    def limits(self, problem: Problem, point: Point) -> list[Limit]:
        return GeneralCertifier().limits(_with_plain_constraints(problem), point)

    def gap(self, problem: Problem, point: Point) -> float | None:
        if not _is_feasible(problem, point.coef):
            return np.inf
        gap = _gap_of_norms(problem, point)
        return GeneralCertifier().gap(problem, point) if gap is None else gap

    def floor(self, problem: Problem, point: Point) -> float:
        # One step serves all columns, which magnifies rounding by the spread of their curvatures' roots.
        null = problem.null
        of_terms = splitting_of(problem).derivatives(point.coef, point.lam)[1]
        curvature = of_terms + null.curvature * problem.flat_norms**2
        rounding = rounding_in_eta(problem, point) / units_of(problem).predictor_scale
        rounding += EPS * np.max(of_terms * abs(point.coef) / problem.flat_norms) / null.unit
        magnified = np.sqrt(curvature.max() / curvature.min()) * rounding
        return float(ROUNDING_MARGIN * max(rounding, min(magnified, 1e-6)) + STEP_ROUNDING)


def remember_step(problem: Problem, point: Point, prox: ExactProx, step: ProximalStep) -> float:
    """The suboptimality of a point, given its `exact_step`. It is kept for the solver's caller."""
    with np.errstate(all="ignore"):
        found = _suboptimality(problem, point, prox, step)
    known = _SUBOPTIMALITIES.setdefault(problem, {})
    if len(known) >= MAX_REMEMBERED:
        known.clear()
    known[fingerprint(point)] = found
    return found


def active_face(problem: Problem, point: Point) -> tuple[Sparse, Sparse]:
    """The directions in which a solution can move, as columns, and the Hessian of all the terms in them."""
    splitting = splitting_of(problem)
    coef = point.coef
    gradient = problem.gradient(point)[0] + splitting.derivatives(coef, point.lam)[0]
    face = splitting.prox(point.lam).face(coef, -gradient)
    basis, curvatures = face.basis()
    factors, signs = face.factors()
    factors = factors @ basis
    hessian = sp.diags_array(curvatures) + factors.T @ (sp.diags_array(signs) @ factors)
    hessian += basis.T @ sp.diags_array(splitting.separable.l2.at(point.lam)) @ basis
    moving = np.unique(basis.indices)
    for term, strength in splitting.smooth_at(point.lam):
        hessian += strength * (
            basis[moving].T @ sp.csr_array(term.hessian_block(coef, moving)) @ basis[moving]
        )
    if face.normals and basis.shape[1]:
        normals = np.array(face.normals)
        inside = sp.csc_array(null_space(normals / np.linalg.norm(normals, axis=1, keepdims=True) @ basis))
        basis = basis @ inside
        hessian = inside.T @ hessian @ inside
    return sp.csc_array(basis), sp.csr_array(hessian)


def _is_feasible(problem: Problem, coef: Array) -> bool:
    sets = [term for term in problem.terms if isinstance(term, ConstraintAtom)]
    return within_bounds(problem, coef) and all(term.holds(coef, leeway(problem, coef)) for term in sets)


def _suboptimality(problem: Problem, point: Point, prox: ExactProx, step: ProximalStep) -> float:
    eta = problem.eta(point.coef, point.intercept)
    value = float(problem.loss.value(eta))
    penalty = problem.penalty(point)
    if not (np.isfinite(step.kkt + value + penalty) and _is_feasible(problem, point.coef)):
        return np.inf
    quick = _by_radii(problem, point, prox, step, value, penalty)
    if quick <= MAX_SUBOPTIMALITY:
        return quick
    violation = np.inf
    excess = np.inf
    slope = problem.loss.gradient(eta).sum(axis=0)
    scale = units_of(problem).predictor_scale
    for each in _longer_steps(problem, point, prox, step):
        residual, slack = _residual_and_slack(point, prox, each)
        minorant = Minorant(problem, point, value, penalty, slack, residual, slope, scale, each.error)
        violation = min(violation, minorant.violation())
        excess = min(excess, minorant.relative(minorant.gap))
        if max(violation, excess) <= MAX_SUBOPTIMALITY:
            break
    return max(violation, excess)


def _residual_and_slack(point: Point, prox: ExactProx, step: ProximalStep) -> tuple[Array, float]:
    move = point.coef - step.end.coef
    residual = step.curvature * move
    return residual, prox.size(point.coef) - prox.size(step.end.coef) - (residual - step.gradient) @ move


def _by_radii(
    problem: Problem, point: Point, prox: ExactProx, step: ProximalStep, value: float, penalty: float
) -> float:
    """The bound in this file's header, with the violations as shares of the penalty's slopes."""
    splitting = splitting_of(problem)
    height = value + penalty - problem.loss.saturated()
    has_least = getattr(problem.loss, "has_least", True) and all(t.nonnegative for t in splitting.smooth)
    if not (has_least and height > 0):
        return np.inf
    residual, slack = _residual_and_slack(point, prox, step)
    sizes = abs(residual) + step.error
    ridge = splitting.separable.l2.at(point.lam)

    def radii(level: float) -> Array:
        return np.minimum(prox.radii(level), np.sqrt(2 * level / ridge))

    level = penalty or height
    violation = float(np.max(sizes * radii(level))) / level
    units = units_of(problem)
    gap = max(slack, 0.0) + sizes @ (abs(point.coef) + radii(height)) + MAX_REACH * step.rest * units.cost
    return max(violation, gap / (height - gap)) if gap < height else np.inf


def _longer_steps(
    problem: Problem, point: Point, prox: ExactProx, step: ProximalStep
) -> Iterator[ProximalStep]:
    """The step, then longer ones, which show slopes that it loses to rounding."""
    yield step
    usual = units_of(problem).predictor_scale / problem.flat_norms
    d = float(step.curvature[0])
    least = float(np.max(abs(step.gradient) / (abs(point.coef) + usual))) or EPS * d
    for power in (1.0, 0.8, 0.5, 0.25) if least < d else ():
        longer = step_of(problem, step._replace(end=point), prox, d * (least / d) ** power)
        if np.isfinite(longer.kkt):
            yield longer


def _gap_of_norms(problem: Problem, point: Point) -> float | None:
    """Where the terms are norms: the loss's gradient is shrunk until the prox takes it to zero."""
    splitting = splitting_of(problem)
    prox = splitting.prox(point.lam)
    norms = all(atom.homogeneous for atom in splitting.atoms) and not splitting.smooth
    plain = norms and not (splitting.separable.l2.present | splitting.separable.bounded).any()
    if not (plain and problem.convex and np.isfinite(prox.radii(1.0)).all()):
        return None
    loss = problem.loss
    dual = loss.gradient(problem.eta(point.coef, point.intercept))
    if problem.intercept:
        dual = dual - loss.entry_weights * dual.sum(axis=0)
    descent = -problem.apply_transpose(dual)[0]
    low = 0.0
    high = 1.0
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        if prox(middle * descent, 1.0).any():
            high = middle
        else:
            low = middle
    conjugate = loss.conjugate(low * dual)
    if conjugate is None or not np.isfinite(conjugate):
        return None
    shift = 0.0 if loss.offset is None else float(np.sum(low * dual * loss.offset))
    return max(problem.objective(point) + conjugate - shift, 0.0)


def _with_plain_constraints(problem: Problem) -> Problem:
    """The problem with each set as cvxpy constraints, whose multipliers a cone program gives."""

    def plain(atom: ConstraintAtom) -> Constraints:
        return Constraints(
            lambda b: atom.expr(b)[1], (problem.size,), np.ones(problem.size), strength=atom.strength
        )

    if not any(isinstance(term, ConstraintAtom) for term in problem.terms):
        return problem
    return replace(
        problem, terms=tuple(plain(t) if isinstance(t, ConstraintAtom) else t for t in problem.terms)
    )
