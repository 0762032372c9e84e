"""One proximal step by the terms' exact prox. Smooth terms count as part of the loss.

With g the gradient and d a curvature, b+ = prox(b - g / d), and d (b - b+) - g is a subgradient at b+.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from riata._common.arrays import EPS, Array
from riata.certificate.step import ProximalStep, across_narrow_boxes
from riata.penalties.atoms.combined import ExactProx, NoExactProx, Splitting
from riata.problem import Point, Problem

MAX_SPREAD = 100.0  # of the curvatures along the columns, beyond which one step does not suit them all

_SPLITTINGS: WeakKeyDictionary[Problem, Splitting | None] = WeakKeyDictionary()


def has_exact_prox(problem: Problem) -> bool:
    """Whether the loss is smooth, and the terms go beyond `problem.blocks` but still have an exact prox."""
    if not (problem.loss.smooth and problem.coupled):
        return False
    if problem not in _SPLITTINGS:
        try:
            _SPLITTINGS[problem] = Splitting.of(problem.terms, problem.size)
        except NoExactProx:
            _SPLITTINGS[problem] = None
    return _SPLITTINGS[problem] is not None


def splitting_of(problem: Problem) -> Splitting:
    splitting = _SPLITTINGS[problem] if has_exact_prox(problem) else None
    assert splitting is not None
    return splitting


def exact_step(
    problem: Problem,
    point: Point,
    prox: ExactProx | None = None,
    gradients: tuple[Array, Array] | None = None,
) -> ProximalStep:
    """The step that shows the least violation. `gradients` are the loss's at the point, if known."""
    splitting = splitting_of(problem)
    prox = prox or splitting.prox(point.lam)
    null = problem.null
    with np.errstate(all="ignore"):
        of_loss, slope = gradients or problem.gradient(point)
        of_terms, curvature = splitting.derivatives(point.coef, point.lam)
        gradient = of_loss + of_terms
        curvature += null.curvature * problem.flat_norms**2
        rest = float(abs(slope).max() / null.unit) if problem.intercept else 0.0
        start = ProximalStep(point, np.full(problem.size, np.inf), rest, gradient, curvature)
        if not np.isfinite(gradient.sum() + point.coef.sum() + curvature.sum()):
            return start
        largest = float(curvature.max())
        least = float(curvature.min())
        # A short step magnifies rounding in the small columns, and a long one the residual of the large.
        powers = (0.0,) if largest <= MAX_SPREAD * least else (0.0, 0.5, 1.0)
        steps = [step_of(problem, start, prox, largest * (least / largest) ** power) for power in powers]
    return min(steps, key=lambda step: step.kkt) if len(steps) > 1 else steps[0]


def step_of(problem: Problem, start: ProximalStep, prox: ExactProx, d: float) -> ProximalStep:
    """From `start.end`. A move counts at the larger of d and the column's own curvature."""
    point = start.end
    target = point.coef - start.gradient / d
    coef = prox(target, 1 / d)
    violations = (
        np.maximum(start.curvature, d) * abs(coef - point.coef) / (problem.flat_norms * problem.null.unit)
    )
    error = d * EPS * (abs(target) + abs(coef))
    end = replace(point, coef=coef)
    if prox.bounded:
        violations = np.maximum(violations, across_narrow_boxes(problem, start, end))
    return ProximalStep(end, violations, start.rest, start.gradient, np.full(problem.size, d), None, error)
