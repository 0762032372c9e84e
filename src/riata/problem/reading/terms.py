"""The terms of a model, with each formula that a user wrote replaced by what it is read as."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from riata.penalties.atoms.base import Atom
from riata.penalties.atoms.smooth import Quadratic, SmoothTerm
from riata.penalties.bounds import Box
from riata.penalties.custom import Constraints, is_formula
from riata.penalties.elastic_net import SquaredL2, WeightedL1
from riata.penalties.fused import TotalVariation
from riata.penalties.generalized import GeneralizedL1
from riata.penalties.group import GroupNorms
from riata.penalties.overlap import LatentNorm
from riata.penalties.prox import why_no_prox
from riata.penalties.term import Term
from riata.problem import Problem, ReadTerms
from riata.problem.custom_loss import root_mean_square
from riata.problem.reading.constraints import rescaled
from riata.problem.reading.formulas import ReadFormula, at_strength, read_penalty, read_rules
from riata.problem.reading.linear import Unrecognised

BUILT_IN: dict[type, str] = {
    Box: "bounds",
    WeightedL1: "an l1 norm",
    SquaredL2: "a ridge penalty",
    GroupNorms: "group norms",
    LatentNorm: "latent group norms",
    TotalVariation: "a total variation",
    GeneralizedL1: "a generalised lasso",
}

Known = dict[Any, ReadFormula | str]  # for each function, its reading or why it has none


def with_read_terms(problem: Problem, known: Known) -> Problem:
    """Each function is read once, and kept in `known` for the folds and resamples of the same model."""
    terms, routes = _replaced(problem, known, None)
    if any(isinstance(term, Atom) for term in terms) and (why := _why_no_prox(problem, terms)):
        # Projections serve the proximal solver alone. A cone solver takes constraints as they are written.
        terms, routes = _replaced(problem, known, why)
        if any(isinstance(term, Atom) for term in terms):
            routes.append(f"The prox cannot be used, and a general solver is slower: {why}.")
    boxes = [term for term in terms if isinstance(term, Box)]
    if boxes:
        lower = np.max([box.lower for box in boxes], axis=0)
        upper = np.min([box.upper for box in boxes], axis=0)
        if (lower > upper).any():  # left to the cone solver, which reports it
            return replace(problem, reading=ReadTerms(problem.terms, problem.terms, ()))
        terms = [*boxes, *(_within(term, lower, upper) for term in terms if not isinstance(term, Box))]
    read = problem.terms if _are_same(terms, problem.terms) else tuple(terms)
    return replace(problem, terms=read, reading=ReadTerms(problem.terms, read, tuple(routes)))


def _why_no_prox(problem: Problem, terms: list[Term]) -> str | None:
    if problem.loss.smooth or root_mean_square(problem):  # the second is solved through least squares
        return why_no_prox(terms, problem.size)
    return "the loss is not smooth"


def _are_same(first: Any, second: Any) -> bool:
    return Counter(map(id, first)) == Counter(map(id, second))


def _replaced(problem: Problem, known: Known, no_projections: str | None) -> tuple[list[Term], list[str]]:
    """The terms, and a sentence on each formula."""
    terms: list[Term] = []
    routes = []
    alone = sum(map(is_formula, problem.terms)) == 1
    for term in problem.terms:
        if not is_formula(term):
            terms.append(term)
            continue
        try:
            formula = _formula(term, known, alone)
            replace_by = _of_constraints if isinstance(term, Constraints) else _of_penalty
            read, rest, why = replace_by(term, formula, no_projections)
        except Unrecognised as refusal:
            read = []
            rest = term
            why = str(refusal)
        terms += [*read, rest] if rest else read
        routes.append(_route(term, read, why if rest else None))
    # A model has at least one term, if only one that is zero.
    return terms or [WeightedL1(np.zeros(problem.size), strength=problem.terms[0].strength)], routes


def _formula(term: Any, known: Known, alone: bool) -> ReadFormula:
    key = (
        term.fn
        if isinstance(term, Constraints)
        else (term.expr_fn, term.prox_fn, term.penalized.tobytes(), alone)
    )
    if key not in known:
        try:
            with np.errstate(all="ignore"):
                known[key] = read_rules(term) if isinstance(term, Constraints) else read_penalty(term, alone)
        except Unrecognised as refusal:
            known[key] = str(refusal)
    if isinstance(formula := known[key], str):
        raise Unrecognised(formula)
    return formula


def _of_penalty(
    term: Any, formula: ReadFormula, no_projections: str | None
) -> tuple[list[Term], Term | None, str | None]:
    if formula.sets.atoms and no_projections:
        raise Unrecognised(no_projections)
    read = [at_strength(each, term.strength) for each in formula.terms]
    rest = formula.rest and at_strength(formula.rest, term.strength)
    return [*formula.sets.box, *read, *formula.sets.atoms], rest, formula.why


def _of_constraints(
    term: Any, formula: ReadFormula, no_projections: str | None
) -> tuple[list[Term], Term | None, str | None]:
    box, atoms, beyond_box, unread = formula.sets
    why = unread or (no_projections if atoms else None)
    if why and not box:
        raise Unrecognised(why)
    read = [rescaled(each, term.scale) for each in (box if why else box + atoms)]
    return read, replace(term, kept=tuple(beyond_box)) if why else None, why


def _within(term: Term, lower: Any, upper: Any) -> Term:
    """A linear term is an l1 norm if the bounds give each coefficient the sign of its slope."""
    if isinstance(term, Quadratic) and not len(term.target) and not term.constant:
        slopes = term.linear
        if (lower[slopes > 0] >= 0).all() and (upper[slopes < 0] <= 0).all():
            return WeightedL1(abs(slopes), strength=term.strength)
    return term


def _route(term: Any, read: list[Term], why: str | None) -> str:
    label = term.label.replace("the penalty", "The penalty", 1)
    if why and getattr(term, "prox_fn", None):
        return f"{label} takes the proximal solver, with the prox that it was given."
    slow = f"takes a general solver, which is slower: {why}."
    if why and not read:
        return f"{label} {slow}"
    names = " and ".join(dict.fromkeys(map(_name, read))) or "nothing at all"
    return f"{label} is read as {names}." + (f" The rest {slow}" if why else "")


def _name(term: Any) -> str:
    if isinstance(term, GeneralizedL1):
        return f"{BUILT_IN[GeneralizedL1]} (which has no prox, so it takes a general solver, which is slower)"
    if type(term) in BUILT_IN:
        return f"{BUILT_IN[type(term)]} (built in)"
    return f"{term.title} ({'smooth' if isinstance(term, SmoothTerm) else 'by its prox'})"
