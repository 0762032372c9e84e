"""Identifying the coefficients of a factor that no penalty settles.

A factor's dummies sum to 1, so one number can be added to all its coefficients and taken from the intercept.
On centred columns that changes neither eta nor the intercept. The number is chosen to put 0 at the reference
level. With no intercept it is taken from a free constant column, or else from one factor that keeps all its
levels.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Expression
from riata.data.rounding import is_constant
from riata.data.scaled import Scaled
from riata.penalties.bounds import Box
from riata.penalties.grouping import flat_index
from riata.penalties.term import Term
from riata.problem import Problem
from riata.problem.solutions import Solutions

FAR = 1e6  # a move along which a constraint would show whether it depends on it


class Shift(NamedTuple):
    """A direction in which eta is constant: 1 on a factor's dummies, and minus whatever makes up for that."""

    reference: int  # the column to bring to 0
    columns: Array
    steps: Array


def without_reference_dummies(problem: Problem) -> tuple[Problem, list[Shift]]:
    """The same problem with a column of zeros at each unpenalised factor's reference, and their shifts.

    Solvers are then spared an exact dependence. A constraint might use such a column, so it keeps them all.
    """
    constrained = any(term.is_constraint and not isinstance(term, Box) for term in problem.terms)
    found = [] if constrained else unbounded_shifts(problem)
    if not found:
        return problem, []
    design = problem.design
    columns = problem.columns
    assert isinstance(design, Scaled)
    dropped = np.isin(np.arange(columns.count), [shift.reference for shift in found])
    settled = set(columns.source[dropped].tolist())
    references = {variable: at for variable, at in columns.references.items() if variable not in settled}
    return replace(
        problem,
        design=Scaled(design.raw, design.centre, design.factor * ~dropped, design.balance),
        norms=np.where(dropped, 1.0, problem.norms),
        columns=replace(columns, references=references),
    ), found


def unbounded_shifts(problem: Problem) -> list[Shift]:
    """The shifts that may be of any length, at every lam."""
    if not problem.columns.references:
        return []
    bounded = np.zeros(problem.shape, dtype=bool)
    for box in (term for term in problem.terms if isinstance(term, Box)):
        bounded |= box.acts_on(problem.size).reshape(problem.shape)
    return [shift for shift in shifts(problem, 1.0) if not bounded[shift.columns].any()]


def with_reference_levels(problem: Problem, solutions: Solutions) -> Solutions:
    """The same fits, with each unpenalised factor as near to 0 at its reference level as bounds allow."""
    if not problem.columns.references:
        return solutions
    # At lam = 0 a hard margin still has the least penalty, which settles every coefficient.
    at_zero = (solutions.lams == 0) & (not problem.has_hard_margin)
    coefs = solutions.coefs
    for lam, rows in ((0.0, np.flatnonzero(at_zero)), (1.0, np.flatnonzero(~at_zero))):
        for shift in shifts(problem, lam) if len(rows) else ():
            places = flat_index(shift.columns, problem.width)
            block = sp.csr_array(coefs)[rows][:, places].toarray().reshape(len(rows), -1, problem.width)
            moves = _moves(problem, shift, block).ravel()
            where = np.repeat(rows, len(places)), np.tile(places, len(rows))
            coefs = coefs + sp.csr_array((moves, where), shape=coefs.shape)
    return replace(solutions, coefs=coefs)


def shifts(problem: Problem, lam: float) -> list[Shift]:
    """One for each factor that neither a penalty at `lam` nor a constraint holds."""
    columns = problem.columns
    width = problem.width
    terms = [term for term in problem.terms if term.strength.at(lam) and not isinstance(term, Box)]
    reached = np.zeros(problem.size, dtype=bool)
    for term in terms:
        if not term.is_constraint:
            reached |= term.acts_on(problem.size)
    held = reached.reshape(-1, width).sum(axis=1) > 0
    free = [variable for variable in columns.references if not held[columns.of(variable)].any()]
    if not free:
        return []

    mean, deviation = problem.design.moments(problem.loss.row_weights)
    centred = problem.intercept or not problem.loss.has_intercept
    found = []
    for variable in free:
        dummies = columns.of(variable)
        present = dummies[(deviation if centred else mean)[dummies] > 0]
        if len(present):  # a fold may lack the reference level: the first that it has then serves
            wanted = dummies[columns.references[variable]]
            found.append(Shift(wanted if wanted in present else present[0], present, np.ones(len(present))))
    if found and not centred:
        constant = is_constant(mean, deviation, columns.rounding) & (mean != 0) & ~held & ~columns.is_dummy
        if constant.any():
            carrier = np.flatnonzero(constant)[:1]
            steps = -1 / mean[carrier]
        else:  # the first factor whose reference is its first level, if there is one
            chosen = [columns.references[int(columns.source[shift.reference])] > 0 for shift in found]
            carrier = found.pop(int(np.argmin(chosen))).columns
            steps = -np.ones(len(carrier))
        found = [Shift(at, np.append(own, carrier), np.append(ones, steps)) for at, own, ones in found]
    constraints = [term for term in terms if term.is_constraint]
    return [shift for shift in found if all(_is_invariant(problem, term, shift) for term in constraints)]


def _moves(problem: Problem, shift: Shift, block: Array) -> Array:
    """What to add to `block`, the coefficients (solution, column, output) of the shift's columns."""
    steps = shift.steps[:, None]
    places = flat_index(shift.columns, problem.width)
    length = -block[:, np.flatnonzero(shift.columns == shift.reference)]
    lower = np.full(len(places), -np.inf)
    upper = np.full(len(places), np.inf)
    for box in (term for term in problem.terms if isinstance(term, Box)):
        lower = np.maximum(lower, box.lower[places])
        upper = np.minimum(upper, box.upper[places])
    ends = [(side.reshape(block.shape[1:]) - block) / steps for side in (lower, upper)]
    shortest = np.minimum(*ends).max(axis=1, keepdims=True)
    longest = np.maximum(*ends).min(axis=1, keepdims=True)
    return steps * np.clip(length, np.minimum(shortest, 0), np.maximum(longest, 0))


def _is_invariant(problem: Problem, constraint: Term, shift: Shift) -> bool:
    """Whether the constraint reads the same far along the shift, either way, as it does at 0."""
    import cvxpy as cp

    direction = np.zeros((problem.design.shape[1], problem.width))
    direction[shift.columns] = shift.steps[:, None] * np.arange(1, problem.width + 1)
    coef = cp.Variable(problem.size)
    rules = constraint.expr(coef)[1]
    sides = [side for rule in rules for side in _sides(rule)]
    readings = []
    for length in (0.0, FAR, -FAR):
        coef.value = length * direction.ravel()
        with np.errstate(all="ignore"):
            values = [side.value for side in sides]
        if any(value is None for value in values):  # it has variables of its own
            return False
        readings.append(np.concatenate([np.ravel(value) for value in values]))
    return all(np.allclose(each, readings[0], rtol=0, atol=1e-6, equal_nan=True) for each in readings[1:])


def _sides(rule: Any) -> list[Expression]:
    """The expressions on which a cvxpy constraint depends."""
    from cvxpy.constraints import Equality, Inequality

    return [rule.expr] if isinstance(rule, Equality | Inequality) else rule.args
