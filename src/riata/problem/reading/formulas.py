"""What one penalty, or one function of constraints, is read as. It does not depend on the rows of X."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from riata._common.arrays import Expression
from riata._numerics.cones.cvxpy_internals import substitute
from riata._numerics.cones.expressions import Written, auxiliaries
from riata.penalties.custom import Constraints
from riata.penalties.prox import why_no_prox
from riata.penalties.term import Strength, Term
from riata.penalties.user import UserTerm
from riata.problem.reading.auxiliaries import without_auxiliaries
from riata.problem.reading.constraints import Sets, read_constraints
from riata.problem.reading.linear import Unrecognised
from riata.problem.reading.penalty import DIFFERS, probes, read_expression, size_of
from riata.problem.reading.summands import split

CONIC_AGREEMENT = 1e-6  # with a value that a cone solver finds, by minimising over auxiliary variables
NO_SETS = Sets([], [], [], None)


class ReadFormula(NamedTuple):
    """A penalty is the sum of `terms` at lam = 1 and the `rest`, within the `sets`."""

    terms: list[Term]
    sets: Sets = NO_SETS
    rest: Term | None = None
    why: str | None = None  # the rest is unread


def read_penalty(term: UserTerm, alone: bool) -> ReadFormula:
    """Unless it is `alone` among the model's formulas, another may use a variable that it did not create."""
    coef = cp.Variable(len(term.penalized))
    written = term.expr(coef)
    lifted = any(variable is not coef for variable in auxiliaries(written))
    if not alone and any(variable.id < coef.id for variable in auxiliaries(written)):  # ids only rise
        raise Unrecognised("its auxiliary variables may be shared with another formula")
    (expression, rules), parts = without_auxiliaries(written, coef) if lifted else (written, [])
    terms, unread = read_expression(expression, coef)
    terms += parts
    sets = read_constraints(rules, coef) if rules else NO_SETS
    why = sets.unread or next(iter(unread.values()), None)
    if why and (lifted or rules or not terms or term.prox_fn):
        raise Unrecognised(why)
    if lifted:
        _check_least(term, terms, coef, written, rules)
    if term.prox_fn and (
        why_no_prox([*sets.box, *terms, *sets.atoms], coef.size) or rules or not _is_prox(term, terms)
    ):
        raise Unrecognised("it has its own prox")
    if not unread:
        return ReadFormula(terms, sets)
    rest = UserTerm(term.label, (coef.size,), term.penalized, None, Remainder(term, tuple(unread)), None)
    return ReadFormula(terms, sets, rest, why)


def _check_least(term: UserTerm, terms: list[Term], coef: Any, written: Written, plain: list[Any]) -> None:
    """The terms must give the least value over the auxiliary variables, here without the `plain` rules."""
    point = next(probes(coef.size))

    def write(at: Expression) -> Written:
        kept = (rule for rule in written[1] if not any(rule is each for each in plain))
        return substitute(written[0], {coef.id: at}), [substitute(rule, {coef.id: at}) for rule in kept]

    theirs = UserTerm(term.label, point.shape, np.ones(coef.size, bool), None, write, None).size(point)
    ours, scale = size_of(terms, point)
    if not abs(ours - theirs) <= CONIC_AGREEMENT * scale:
        raise Unrecognised(DIFFERS)


def _is_prox(term: UserTerm, terms: list[Term]) -> bool:
    """Whether no point nearby beats the user's prox. One that is wrong is kept, so that a fit warns of it."""
    for point, step in zip(probes(len(term.penalized)), (0.3, 100.0, 1e-4, 1.0), strict=True):
        found = term.prox(point, step)
        rivals = [found + share * way for way in (point - found, found) for share in (-1e-3, 1e-3)]
        own, *others = (np.sum((x - point) ** 2) / 2 + step * size_of(terms, x)[0] for x in (found, *rivals))
        if not own <= min(others) + 1e-12 * abs(own):
            return False
    return True


@dataclass(frozen=True, eq=False)
class Remainder:
    """Those summands of a penalty that `numbers` lists, as a function of the flat coefficients."""

    term: UserTerm
    numbers: tuple[int, ...]

    def __call__(self, at: Expression) -> Expression:
        coef, expression = self._written
        return substitute(expression, {coef.id: at})

    @cached_property
    def _written(self) -> tuple[Any, Expression]:
        coef = cp.Variable(len(self.term.penalized))
        summands = split(self.term.expr(coef)[0])
        return coef, cp.sum(cp.hstack([summands[number].expr for number in self.numbers]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Remainder, (self.term, self.numbers)  # the ids of cvxpy's variables hold in one process only


def read_rules(term: Constraints) -> ReadFormula:
    """In the caller's units."""
    coef = cp.Variable(len(term.scale))
    return ReadFormula([], read_constraints(replace(term, scale=np.ones(coef.size)).expr(coef)[1], coef))


def at_strength(term: Term, outer: Strength) -> Term:
    multiple = term.strength.rate
    return replace(term, strength=Strength(multiple * outer.fixed, multiple * outer.rate))
