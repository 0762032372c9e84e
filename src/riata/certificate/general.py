"""The certificate of any problem: how far one proximal step moves the point."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from riata.arrays import Array
from riata.certificate.base import Certifier, Limit, Rows, rounding_in_eta
from riata.certificate.step import proximal_step, step_program, written_in_cvxpy
from riata.cones.expressions import substituted
from riata.cones.program import EXACT, solve
from riata.forms.conic import compiled
from riata.forms.units import units_of
from riata.penalties.bounds import Box
from riata.penalties.custom import Constraints
from riata.problem import Point, Problem

MOST_FOR_GAP = 250_000  # entries of X, times the number of outputs; the gap costs a cone program with X in it


class General(Certifier):
    """Covers sums of coupled terms, constraints, and custom terms and losses."""

    def applies(self, problem: Problem) -> bool:
        return True

    def kkt(self, problem: Problem, point: Point) -> float:
        return proximal_step(problem, point).kkt

    def rows(self, problem: Problem, point: Point) -> Rows:
        """A row per coefficient, in which threshold * subgradient is the push of the penalties together.

        The gradient includes each of the user's constraints, times its multiplier.
        """
        step = proximal_step(problem, point)
        gradient = step.gradient + _push_of_constraints(problem, point)
        push = step.curvature * (point.coef - step.end.coef) - gradient
        push[abs(push) <= 1e-12 * units_of(problem).gradient * problem.flat_norms] = 0.0
        at_zero = problem.blocks.threshold(point.coef, point.lam) * (point.coef == 0)
        threshold = np.maximum(abs(push), at_zero)
        subgradient = np.divide(push, threshold, out=np.zeros_like(push), where=threshold > 0)
        names = problem.flat_names
        return Rows("coefficient", names, point.coef, gradient, threshold, subgradient, step.violations)

    def limits(self, problem: Problem, point: Point) -> list[Limit]:
        if not any(term.is_constraint for term in problem.terms):
            return []
        if (answer := proximal_step(problem, point).answer) is None:
            return super().limits(problem, point)
        conic, limits = step_program(problem), []
        solution = conic.program.unpacked(answer)
        values = solution.primal_vars | {conic.coef.id: point.coef}
        for term, rules in zip(problem.terms, conic.constraints, strict=True):
            if term.is_constraint:
                named = _bound_names(problem, term) if isinstance(term, Box) else _constraint_names(rules)
                for rule, names in zip(rules, named, strict=True):
                    limits += _limits(rule, names, values, solution.dual_vars[rule.id], conic)
        return limits

    def gap(self, problem: Problem, point: Point) -> float | None:
        """Against the dual of the cone program, at a dual point that is seen to be feasible to rounding."""
        written = problem.convex and not problem.loss.not_dcp and written_in_cvxpy(problem)
        if not written or len(problem.loss) * problem.size > MOST_FOR_GAP:
            return None
        conic = compiled(problem, "exact")
        form = conic.form(point.lam)
        if not (answer := solve(form)).error <= EXACT:
            return None
        if any(limit.violated for limit in self.limits(problem, point)):
            return np.inf
        # The program's primal value, x'Px / 2 + q'x, less its dual value, -x'Px / 2 - b'z.
        own = float(answer.x @ (form.P @ answer.x + form.q) + form.b @ answer.z) * conic.units.cost
        with np.errstate(all="ignore"):
            gap = problem.objective(point) - problem.objective(conic.point(answer, point.lam)) + abs(own)
        return max(gap, 0.0) if gap > -np.inf else None

    def floor(self, problem: Problem, point: Point) -> float:
        # A prox takes one step size for all columns, which magnifies rounding in the smallest.
        spread = 1.0 if written_in_cvxpy(problem) else problem.norms.max() / problem.norms.min()
        return float(spread**2 * rounding_in_eta(problem, point) / units_of(problem).reach)


def _push_of_constraints(problem: Problem, point: Point) -> Array:
    """Put on a copy of the coefficients, the constraints push with the multiplier of coef == copy."""
    terms = tuple(replace(t, on_copy=True) if isinstance(t, Constraints) else t for t in problem.terms)
    copied, push = replace(problem, terms=terms), np.zeros(problem.size)
    places = [i for i, term in enumerate(terms) if isinstance(term, Constraints)]
    if places and (answer := proximal_step(copied, point).answer):
        conic = step_program(copied)
        duals = conic.program.unpacked(answer).dual_vars
        push += sum(duals[conic.constraints[i][0].id] for i in places)
    return push


def _bound_names(problem: Problem, box: Box) -> Iterator[list[str]]:
    names = problem.flat_names
    for side, bounds in (("lower", box.lower), ("upper", box.upper)):
        if np.isfinite(bounds).any():
            yield [f"{side} bound on {names[j]}" for j in np.flatnonzero(np.isfinite(bounds))]


def _constraint_names(rules: list[Any]) -> Iterator[list[str]]:
    for number, rule in enumerate(rules):
        entries = np.ndindex(rule.shape if _is_comparison(rule) and rule.size > 1 else ())
        yield [f"constraint {number}" + (str(list(entry)) if entry else "") for entry in entries]


def _is_comparison(rule: Any) -> bool:
    import cvxpy as cp

    return isinstance(rule, cp.constraints.Inequality | cp.constraints.Equality)


def _limits(rule: Any, names: list[str], values: dict[int, Array], dual: Any, conic: Any) -> list[Limit]:
    """Each entry of one cvxpy constraint. An equality has slack -|lhs - rhs|, and a signed multiplier."""
    import cvxpy as cp

    def slack(coef: Array) -> Array:
        given = values | {conic.coef.id: coef}
        fixed = substituted(rule, given)
        if not _is_comparison(rule):
            return -np.max(fixed.violation(), keepdims=True).ravel()
        excess = np.ravel(fixed.expr.value)
        return -excess if isinstance(rule, cp.constraints.Inequality) else -abs(excess)

    coef = values[conic.coef.id]
    # Rounding is judged against how much the slack moves when the coefficients do.
    nudge = (abs(coef) + conic.steps) * np.random.default_rng(0).uniform(0.5, 1, len(coef))
    with np.errstate(all="ignore"):
        slacks = slack(coef)
        rounding = 1e-8 * np.nan_to_num(
            np.fmax(abs(slack(coef + nudge) - slacks), abs(slack(coef - nudge) - slacks))
        )
    multipliers = np.ravel(dual) if _is_comparison(rule) else [np.linalg.norm(np.ravel(dual))]
    entries = zip(names, slacks + 0.0, multipliers, ~(slacks >= -rounding), strict=True)
    return [Limit(name, float(s), float(m), bool(violated)) for name, s, m, violated in entries]
