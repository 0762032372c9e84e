"""What every penalty provides, and how penalties combine."""

from dataclasses import dataclass, replace
from typing import Any

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata.penalties.term import Layout, Strength, Term
from riata.penalties.user import UserTerm


class Penalty:
    """A penalty on the coefficients.

    `a + b` adds penalties, `c * a` runs `a` at `c * lam`, and `a.fixed(w)` holds it at `w` along a path.

    To add a convex penalty, subclass this and write `value` and `prox` in NumPy; it then takes the fast path
    under every smooth loss. Add `expr` for its cvxpy form, which gives it the reference too, and a
    certificate that does not rely on `prox`. Each sees coefficients as the `fn` of a `CustomPenalty` does.
    """

    formula = "P(b)"
    latex = r"P(\beta)"

    def value(self, coef: Array) -> float:
        """The penalty of coefficients of shape (p,) or (p, K), without lam."""
        raise NotImplementedError

    def prox(self, values: Array, step: float) -> Array:
        """The b that minimises ||b - values||^2 / 2 + step * value(b)."""
        raise NotImplementedError

    def expr(self, coef: Expression) -> Any:
        """`value` in cvxpy: an expression, or `(expression, constraints)` over auxiliary variables."""
        raise NotImplementedError

    def terms(self, layout: Layout) -> list[Term]:
        """This penalty on the coefficients of one model."""
        kind = type(self)
        value, expr, prox = (
            None if getattr(kind, name) is getattr(Penalty, name) else getattr(self, name)
            for name in ("value", "expr", "prox")
        )
        if not (expr or (value and prox)):
            raise TypeError(f"the penalty {kind.__name__} must define value and prox, or expr")
        return [self._term(layout, f"the penalty {kind.__name__}", value, expr, prox)]

    @staticmethod
    def _term(layout: Layout, label: str, value: Any, expr: Any, prox: Any) -> Term:
        term = UserTerm(label, layout.shape, layout.flat(layout.penalized), value, expr, prox)
        term.check()
        return term

    def parts(self) -> list[tuple[Strength, "Penalty"]]:
        """The simple penalties that this one adds up, each with its multiplier."""
        return [(Strength(), self)]

    def fixed(self, weight: float) -> "Penalty":
        """This penalty with lam held at `weight`, whatever lam the model is fitted at."""
        weight = checks.number(weight, "the weight of a fixed penalty")
        return Sum(tuple((Strength(strength.at(weight), 0.0), part) for strength, part in self.parts()))

    def __add__(self, other: "Penalty") -> "Penalty":
        return Sum((*self.parts(), *other.parts())) if isinstance(other, Penalty) else NotImplemented

    def __radd__(self, other: int) -> "Penalty":
        return self if isinstance(other, int) and other == 0 else NotImplemented  # where sum() starts

    def __mul__(self, multiple: float) -> "Penalty":
        c = checks.number(multiple, "the multiple of a penalty")
        return Sum(tuple((Strength(c * fixed, c * rate), part) for (fixed, rate), part in self.parts()))

    __rmul__ = __mul__
    __array_ufunc__ = None  # so that a NumPy scalar times a penalty comes to __rmul__


class Combination(Penalty):
    """A penalty that is a sum of others: a subclass writes `parts`."""

    def terms(self, layout: Layout) -> list[Term]:
        return [
            replace(term, strength=Strength(term.strength.at(outer.fixed), term.strength.rate * outer.rate))
            for outer, part in self.parts()
            for term in part.terms(layout)
            if any(outer)
        ]


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Combination):
    """The result of arithmetic on penalties."""

    summands: tuple[tuple[Strength, Penalty], ...]

    def parts(self) -> list[tuple[Strength, Penalty]]:
        return list(self.summands)

    def __repr__(self) -> str:
        def written(strength: Strength, part: Penalty) -> str:
            if strength.fixed:
                return f"{part!r}.fixed({strength.fixed:g})"
            return repr(part) if strength.rate == 1 else f"{strength.rate:g} * {part!r}"

        return " + ".join(written(*summand) for summand in self.summands)
