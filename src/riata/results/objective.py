"""A model's objective, written out."""

from riata.penalties.term import Strength
from riata.problem.declaration import Declaration
from riata.problem.predictor import Predictor


def as_text(declaration: Declaration) -> str:
    if isinstance(declaration, Predictor):
        return declaration.objective
    terms = [_term(part.formula, strength, "lam", " * ") for strength, part in declaration.penalty.parts()]
    objective = " + ".join([declaration.loss.formula, *filter(None, terms)])
    return f"minimise {objective}" + (", subject to constraints" if _constrained(declaration) else "")


def as_latex(declaration: Declaration) -> str:
    terms = [_term(part.latex, strength, r"\lambda", r"\,") for strength, part in declaration.penalty.parts()]
    objective = " + ".join([declaration.loss.latex, *filter(None, terms)])
    limits = r" \quad \text{subject to } \beta \in C" if _constrained(declaration) else ""
    return rf"$\displaystyle \text{{minimise}} \quad {objective}{limits}$"


def _constrained(declaration: Declaration) -> bool:
    return any(term.is_constraint for term in declaration.problem.terms)


def _term(formula: str, strength: Strength, lam: str, times: str) -> str:
    """`formula` at its strength. One that is not a multiple of lam marks its place with {lam}."""
    if not (formula and any(strength)):
        return ""
    if strength.fixed:
        level = f"{strength.fixed:g}"
    else:
        level = lam if strength.rate == 1 else f"{strength.rate:g} {lam}"
    return formula.replace("{lam}", level) if "{lam}" in formula else level + times + formula
