"""The certificate of any problem: how far one proximal step moves the point."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from riata._common.arrays import EPS, Array
from riata._numerics.cones.form import Answer
from riata._numerics.cones.polish import ROUNDING
from riata._numerics.cones.program import EXACT, solve
from riata.certificate.base import (
    MAX_SUBOPTIMALITY,
    ROUNDING_MARGIN,
    Certifier,
    KKTRows,
    Limit,
    rounding_in_eta,
)
from riata.certificate.feasibility import is_comparison, is_feasible, leeway, slacks
from riata.certificate.minorant import Minorant
from riata.certificate.norm_sum import witnessed_kkt, witnessed_suboptimality
from riata.certificate.step import (
    MAX_SPREAD,
    MAX_WITNESS_ERROR,
    ProximalStep,
    fingerprint,
    longer_step,
    proximal_step,
    written_in_cvxpy,
)
from riata.penalties.bounds import Box
from riata.penalties.custom import Constraints
from riata.problem import Point, Problem
from riata.problem.conic import Conic, caps, compiled
from riata.problem.units import units_of

MAX_FOR_GAP = 250_000  # entries of X, times the number of outputs; the gap costs a cone program with X in it
MAX_REMEMBERED = 10_000  # points of one problem
STEP_ROUNDING = 1e-13  # what a polished cone program, or a prox, leaves in the residual

_SUBOPTIMALITIES: WeakKeyDictionary[Problem, dict[bytes, float]] = WeakKeyDictionary()


class GeneralCertifier(Certifier):
    """Covers sums of coupled terms, constraints, and custom terms and losses."""

    def applies(self, problem: Problem) -> bool:
        return True

    def kkt(self, problem: Problem, point: Point) -> float:
        found = witnessed_kkt(problem, point)
        return proximal_step(problem, point).kkt if found is None else found

    def suboptimality(self, problem: Problem, point: Point) -> float:
        """From the proximal step. It is remembered, since a solver and its caller both ask."""
        known = _SUBOPTIMALITIES.setdefault(problem, {})
        key = fingerprint(point)
        found = known.get(key)
        if found is None:
            if len(known) >= MAX_REMEMBERED:
                known.clear()
            found = _suboptimality(problem, point)
            known[key] = found
        return found

    def rows(self, problem: Problem, point: Point) -> KKTRows:
        """A row per coefficient, in which threshold * subgradient is a subgradient of the penalties together.

        The gradient includes each of the user's constraints, times its multiplier.
        """
        step = proximal_step(problem, point)
        gradient = step.gradient + _constraint_gradient(problem, point)
        of_penalties = step.curvature * (point.coef - step.end.coef) - gradient
        of_penalties[abs(of_penalties) <= 1e-12 * units_of(problem).gradient * problem.flat_norms] = 0.0
        at_zero = problem.blocks.threshold(point.coef, point.lam) * (point.coef == 0)
        threshold = np.maximum(abs(of_penalties), at_zero)
        subgradient = np.divide(of_penalties, threshold, out=np.zeros_like(of_penalties), where=threshold > 0)
        names = problem.flat_names
        return KKTRows("coefficient", names, point.coef, gradient, threshold, subgradient, step.violations)

    def limits(self, problem: Problem, point: Point) -> list[Limit]:
        if not any(term.is_constraint for term in problem.terms):
            return []
        step = proximal_step(problem, point)
        if step.answer is None or step.conic is None:
            return super().limits(problem, point)
        conic = step.conic
        limits = []
        solution = conic.program.unpacked(step.answer)
        values = solution.primal_vars | {conic.coef.id: point.coef}
        allowed = leeway(problem, point.coef)
        for term, rules in zip(problem.terms, conic.constraints, strict=True):
            if term.is_constraint:
                named = _bound_names(problem, term) if isinstance(term, Box) else _constraint_names(rules)
                for rule, names in zip(rules, named, strict=True):
                    limits += _limits(rule, names, values, solution.dual_vars[rule.id], conic, allowed)
        return limits

    def gap(self, problem: Problem, point: Point) -> float | None:
        """Against the dual of the cone program, at a dual point that is seen to be feasible to rounding."""
        answer = _exact_answer(problem, point.lam)
        if answer is None:
            return None
        if not is_feasible(problem, point.coef):
            return np.inf
        conic = compiled(problem, "exact")
        form = conic.form(point.lam)
        # The program's primal value, x'Px / 2 + q'x, less its dual value, -x'Px / 2 - b'z.
        own = float(answer.x @ (form.P @ answer.x + form.q) + form.b @ answer.z) * conic.units.cost
        with np.errstate(all="ignore"):
            gap = problem.objective(point) - problem.objective(conic.point(answer, point.lam)) + abs(own)
        return max(gap, 0.0) if gap > -np.inf else None

    def floor(self, problem: Problem, point: Point) -> float:
        # A prox takes one step size for all columns, which magnifies rounding in the smallest.
        spread = (
            1.0 if written_in_cvxpy(problem) else min(problem.norms.max() / problem.norms.min(), MAX_SPREAD)
        )
        rounding = rounding_in_eta(problem, point) / units_of(problem).predictor_scale
        return float(max(ROUNDING_MARGIN * rounding, min(spread**2 * rounding, 1e-6)) + STEP_ROUNDING)


def _suboptimality(problem: Problem, point: Point) -> float:
    if (found := witnessed_suboptimality(problem, point)) is not None:
        return found
    if not is_feasible(problem, point.coef):
        return np.inf
    violation = np.inf
    excess = np.inf
    minorant = None
    for minorant in _minorants(problem, point):
        violation = min(violation, minorant.violation())
        excess = min(excess, minorant.relative(minorant.gap))
        if max(violation, excess) <= MAX_SUBOPTIMALITY:
            break
    # The bound is first order in the residual. That at the reference's solution may be far tighter.
    loose = violation <= MAX_SUBOPTIMALITY < excess and proximal_step(problem, point).kkt > EXACT
    answer = _exact_answer(problem, point.lam) if loose else None
    if minorant and answer:
        for best in islice(_minorants(problem, compiled(problem, "exact").point(answer, point.lam)), 1):
            excess = min(excess, minorant.relative(minorant.objective - best.objective + best.gap))
    return max(violation, excess)


def _minorants(problem: Problem, point: Point) -> Iterator[Minorant]:
    """From the usual step, and then from longer ones if its own error may be what shows."""
    step = proximal_step(problem, point)
    loss = problem.loss
    units = units_of(problem)
    eta = problem.eta(point.coef, point.intercept)
    value = float(loss.value(eta))
    if from_witness := _from_witness(problem, point, step, eta):
        yield from_witness
    penalty = problem.penalty(point)
    if not np.isfinite(step.kkt + value + penalty):
        return

    def of(step: ProximalStep, length: float) -> Minorant:
        """D (b - b+) is a subgradient at b+ of all that the step kept; a smooth loss is above its tangent."""
        move = point.coef - step.end.coef
        shift = np.ravel(point.intercept - step.end.intercept)
        residual = step.curvature * move
        if loss.smooth:
            intercept_residual = loss.gradient(eta).sum(axis=0)
            slack = penalty - problem.penalty(step.end) - (residual - step.gradient) @ move
        else:
            intercept_residual = units.curvature / length * shift
            slack = (
                value + penalty - problem.objective(step.end) - residual @ move - intercept_residual @ shift
            )
        return Minorant(
            problem,
            point,
            value,
            penalty,
            slack,
            residual,
            intercept_residual,
            units.predictor_scale,
            step.error,
        )

    yield of(step, 1.0)
    # The gradient would move a coefficient by about its own size in the longest.
    move = (
        abs(step.gradient) / step.curvature / (abs(point.coef) + units.predictor_scale / problem.flat_norms)
    )
    longest = float(np.clip(1 / (move.max() or EPS), 1.0, 1e30 if step.answer is None else 1e10))
    # A constraint's multiplier may cancel most of the gradient, so a longer step still is tried last.
    for length in dict.fromkeys([*(longest**power for power in (1, 0.8, 0.5, 0.25, 0)), 100 * longest]):
        longer = longer_step(problem, point, length, ROUNDING)
        if np.isfinite(longer.violations).all():
            yield of(longer, length)


def _from_witness(problem: Problem, point: Point, step: ProximalStep, eta: Array) -> Minorant | None:
    """At a solver's own answer, which the step has confirmed. The terms need not be evaluated there.

    That counts where they have auxiliary variables, for then each value is a cone program.
    """
    if step.conic is None or step.answer is None or not isinstance(point.witness, Answer):
        return None
    if not (problem.loss.smooth and step.kkt <= MAX_WITNESS_ERROR) or caps(problem):
        return None
    residual = step.curvature * (point.coef - step.end.coef)
    alone = len(problem.terms) == 1 and not problem.terms[0].is_constraint
    return Minorant(
        problem,
        point,
        float(problem.loss.value(eta)),
        step.conic.penalty(step.answer, point.lam),
        0.0,
        residual,
        problem.loss.gradient(eta).sum(axis=0),
        step.conic.units.predictor_scale,
        step.error,
        slope=float(np.median(abs(residual - step.gradient))) if alone else None,
    )


def _exact_answer(problem: Problem, lam: float) -> Answer | None:
    """The solution of the whole cone program, if that is small and is solved to rounding."""
    written = problem.convex and not problem.loss.not_dcp and written_in_cvxpy(problem)
    if not written or len(problem.loss) * problem.size > MAX_FOR_GAP:
        return None
    answer = solve(compiled(problem, "exact").form(lam))
    return answer if answer.error <= EXACT else None


def _constraint_gradient(problem: Problem, point: Point) -> Array:
    """What the constraints add to the gradient. Put on a copy, that is the multiplier of coef == copy."""
    terms = tuple(replace(t, on_copy=True) if isinstance(t, Constraints) else t for t in problem.terms)
    places = [i for i, term in enumerate(terms) if isinstance(term, Constraints)]
    total = np.zeros(problem.size)
    if not places:
        return total
    step = proximal_step(replace(problem, terms=terms), point)
    if step.answer and step.conic:
        duals = step.conic.program.unpacked(step.answer).dual_vars
        total += sum(duals[step.conic.constraints[i][0].id] for i in places)
    return total


def _bound_names(problem: Problem, box: Box) -> Iterator[list[str]]:
    names = problem.flat_names
    for side, bounds in (("lower", box.lower), ("upper", box.upper)):
        if np.isfinite(bounds).any():
            yield [f"{side} bound on {names[j]}" for j in np.flatnonzero(np.isfinite(bounds))]


def _constraint_names(rules: list[Any]) -> Iterator[list[str]]:
    for number, rule in enumerate(rules):
        entries = np.ndindex(rule.shape if is_comparison(rule) and rule.size > 1 else ())
        yield [f"constraint {number}" + (str(list(entry)) if entry else "") for entry in entries]


def _limits(
    rule: Any, names: list[str], values: dict[int, Array], dual: Any, conic: Conic, allowed: Array
) -> list[Limit]:
    """Each entry of one cvxpy constraint. An equality has a signed multiplier."""
    slack, violated = slacks(rule, values, conic, values[conic.coef.id], allowed)
    multipliers = np.ravel(dual) if is_comparison(rule) else [np.linalg.norm(np.ravel(dual))]
    entries = zip(names, slack + 0.0, multipliers, violated, strict=True)
    return [Limit(name, float(s), float(m), bool(broken)) for name, s, m, broken in entries]
