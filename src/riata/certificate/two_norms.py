"""The certificate of a smooth loss with a data norm and a kernel norm on each component.

The bases are orthonormal, so every column has norm 1. As for a separable penalty the residual is
d (b - prox(b - g / d)), relative to the gradient at the null model.
"""

import numpy as np

from riata._common.arrays import Array
from riata.certificate.base import Certifier, KKTRows, relative_excess
from riata.certificate.gap import DualPoint, gap_by_chord, gap_by_conjugate
from riata.certificate.sufficiency import Sufficiency
from riata.penalties.components import TwoNorms
from riata.penalties.group import norms_of_runs
from riata.problem import Point, Problem
from riata.problem.newton_system import NewtonSystem
from riata.problem.solutions import Solutions


def two_norms(problem: Problem) -> TwoNorms | None:
    """The one term of a doubly penalised additive model with a smooth loss; None for any other problem."""
    terms = problem.terms
    return terms[0] if problem.loss.smooth and len(terms) == 1 and isinstance(terms[0], TwoNorms) else None


def violations(problem: Problem, point: Point, gradient: Array) -> Array:
    d = problem.null.curvature
    stepped = _term(problem).prox(point.coef - gradient / d, point.lam / d)
    return d * abs(point.coef - stepped) / problem.null.unit


def largest(problem: Problem, point: Point, gradient: Array, intercept_gradient: Array) -> float:
    """`kkt`, given the gradients in the coefficients and in the intercept."""
    if not np.isfinite(gradient).all():
        return np.inf
    worst = violations(problem, point, gradient).max()
    return float(max(worst, problem.intercept * np.abs(intercept_gradient).max() / problem.null.unit))


class TwoNormCertifier(Certifier):
    def applies(self, problem: Problem) -> bool:
        return two_norms(problem) is not None

    def kkt(self, problem: Problem, point: Point) -> float:
        with np.errstate(all="ignore"):
            return largest(problem, point, *problem.gradient(point))

    def rows(self, problem: Problem, point: Point) -> KKTRows:
        """A row for each penalised variable. Its gradient is measured in the dual norm of the penalty."""
        term = _term(problem)
        gradient = problem.gradient(point)[0]
        sizes = norms_of_runs(point.coef[term.members], term.starts)
        dual_norms = term.dual_norms(gradient)
        subgradient = np.where(sizes > 0, 1.0, np.minimum(dual_norms / (point.lam or np.inf), 1.0))
        violation = np.maximum.reduceat(violations(problem, point, gradient)[term.members], term.starts[:-1])
        return KKTRows(
            "group", term.names, sizes, dual_norms, np.full(len(sizes), point.lam), subgradient, violation
        )

    def suboptimality(self, problem: Problem, point: Point) -> float:
        dual = _dual_point(problem, point)
        if dual is None:
            return np.inf
        excess = relative_excess(problem, point, gap_by_chord(problem, point, dual))
        if not point.lam:
            return excess
        each = violations(problem, point, problem.gradient(point)[0])[_term(problem).members]
        return max(excess, float(each.max() * problem.null.unit / point.lam))

    def conclusive(self, problem: Problem, solutions: Solutions) -> Array:
        return sufficiency(problem).holds(solutions)

    def gap(self, problem: Problem, point: Point) -> float | None:
        if not problem.convex:
            return None
        with np.errstate(all="ignore"):
            if not np.isfinite(problem.objective(point)):
                return np.inf
            dual = _dual_point(problem, point)
        return None if dual is None else gap_by_conjugate(problem, point, dual)


def sufficiency(problem: Problem) -> Sufficiency:
    """The data norms alone are a group lasso, and the kernel norms steepen it by the roughness."""
    term = _term(problem)
    return Sufficiency(problem, term.data_norms(problem.size), 1 + term.scales(problem.size))


def _dual_point(problem: Problem, point: Point) -> DualPoint | None:
    """The gradient in eta after the free columns are refitted, shrunk until it is dual feasible."""
    term = _term(problem)
    penalised = term.acts_on(problem.size) & (point.lam > 0)
    system = NewtonSystem(problem, np.flatnonzero(~penalised))
    eta = system.minimise(problem.eta(point.coef, point.intercept))
    gradient = problem.loss.gradient(eta)
    descent = -problem.apply_transpose(gradient)[0] * penalised
    largest = term.dual_norms(descent).max()
    shrink = point.lam / largest if largest > point.lam else 1.0
    return DualPoint(eta, gradient, -descent @ point.coef, shrink, 0.0) if system.accurate else None


def _term(problem: Problem) -> TwoNorms:
    (term,) = problem.terms
    assert isinstance(term, TwoNorms)
    return term
