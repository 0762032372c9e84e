"""The certificate of a smooth loss with a data norm and a kernel norm on each component.

The bases are orthonormal, so every column has norm 1. As for a separable penalty the residual is
d (b - prox(b - g / d)), relative to the gradient at the null model.
"""

import numpy as np

from riata.arrays import Array
from riata.certificate.base import Certifier, Rows
from riata.certificate.gap import above_dual
from riata.null import can_refit, refit
from riata.penalties.components import TwoNorms
from riata.penalties.group import norms_of_runs
from riata.problem import Point, Problem


def two_norms(problem: Problem) -> TwoNorms | None:
    """The one term of a doubly penalised additive model with a smooth loss; None for any other problem."""
    terms = problem.terms
    return terms[0] if problem.loss.smooth and len(terms) == 1 and isinstance(terms[0], TwoNorms) else None


def violations(problem: Problem, point: Point, gradient: Array) -> Array:
    d = problem.null.stiffness
    stepped = _term(problem).prox(point.coef - gradient / d, point.lam / d)
    return d * abs(point.coef - stepped) / problem.null.unit


def largest(problem: Problem, point: Point, gradient: Array, slack: Array) -> float:
    """`kkt`, given the gradients in the coefficients and in the intercept."""
    if not np.isfinite(gradient).all():
        return np.inf
    worst = violations(problem, point, gradient).max()
    return float(max(worst, problem.intercept * np.abs(slack).max() / problem.null.unit))


class TwoNormCertifier(Certifier):
    def applies(self, problem: Problem) -> bool:
        return two_norms(problem) is not None

    def kkt(self, problem: Problem, point: Point) -> float:
        with np.errstate(all="ignore"):
            return largest(problem, point, *problem.gradient(point))

    def rows(self, problem: Problem, point: Point) -> Rows:
        """A row for each penalised variable. Its gradient is measured in the dual norm of the penalty."""
        term, gradient = _term(problem), problem.gradient(point)[0]
        sizes, pulls = norms_of_runs(point.coef[term.members], term.starts), term.dual_norms(gradient)
        subgradient = np.where(sizes > 0, 1.0, np.minimum(pulls / (point.lam or np.inf), 1.0))
        violation = np.maximum.reduceat(violations(problem, point, gradient)[term.members], term.starts[:-1])
        return Rows("group", term.names, sizes, pulls, np.full(len(sizes), point.lam), subgradient, violation)

    def gap(self, problem: Problem, point: Point) -> float | None:
        """From the gradient in eta after the free columns are refitted, shrunk until it is dual feasible."""
        loss, free = problem.loss, problem.free
        if not (problem.convex and can_refit(problem.design, loss, free)):
            return None
        eta = problem.eta(point.coef, point.intercept)
        with np.errstate(all="ignore"):
            if not np.isfinite(loss.value(eta)):
                return np.inf
            dual = loss.gradient(refit(problem.design, loss, problem.intercept, free, eta)[2])
        pull = _term(problem).dual_norms(problem.pull_back(dual)[0]).max()
        dual = dual * (point.lam / pull if pull > point.lam else 1.0)
        conjugate = loss.conjugate(dual)
        return None if conjugate is None else above_dual(problem, point, dual, conjugate)


def _term(problem: Problem) -> TwoNorms:
    (term,) = problem.terms
    assert isinstance(term, TwoNorms)
    return term
