"""What every penalty provides, and how penalties combine."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata._common.keywords import explains_keywords
from riata.penalties.term import Layout, Strength, Term
from riata.penalties.user import UserTerm


class Penalty:
    """The base class of the penalties: the term lam P(b) of the objective, for coefficients b.

    `a + b` adds penalties, `c * a` runs `a` at `c * lam`, and `a.fixed(w)` holds it at `w` along a path.

    To add a convex penalty, subclass this and write `value` and `prox` in NumPy; it then takes the fast path
    under every smooth loss. Add `expr` for its cvxpy form, which gives it the reference too, and a
    certificate that does not rely on `prox`. Each sees b with shape (p,), or (p, K) for K outputs:
    standardised under `standardize`, and with zeros for the `unpenalized` columns.

    Examples:
        >>> ri.L1() + ri.Ridge().fixed(0.1)
        L1(factors=None) + Ridge(factors=None).fixed(0.1)
        >>> class PositivePart(ri.Penalty):
        ...     def value(self, coef):
        ...         return np.maximum(coef, 0).sum()
        ...     def prox(self, values, step):
        ...         return values - np.clip(values, 0, step)
        >>> rng = np.random.default_rng(0)
        >>> X = rng.standard_normal((60, 5))
        >>> y = 2 * X[:, 0] - 2 * X[:, 1] + 0.1 * rng.standard_normal(60)
        >>> ri.Model(X, y, PositivePart()).fit(5.0).coef[:2].round()
        array([ 0., -2.])
    """

    formula = "P(b)"
    latex = r"P(\beta)"

    def value(self, coef: Array) -> float:
        """P(b), without lam.

        Args:
            coef: b, of shape (p,) or (p, K).
        """
        raise NotImplementedError

    def prox(self, values: Array, step: float) -> Array:
        """The b that minimises ||b - values||^2 / 2 + step * P(b).

        Args:
            values: An array of the shape of b.
            step: A positive number, which includes lam.
        """
        raise NotImplementedError

    def expr(self, coef: Expression) -> Any:
        """P(b) in cvxpy: an expression, or `(expression, constraints)` over auxiliary variables.

        Args:
            coef: b, as a cvxpy expression.
        """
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
        """This penalty at a strength that does not follow lam.

        Args:
            weight: What multiplies it, whatever lam the model is fitted at.
        """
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


Kind = TypeVar("Kind", bound=type[Penalty])


def explains_fields(kind: Kind) -> Kind:
    """`explains_keywords` for the constructor of a dataclass."""
    kind.__init__ = explains_keywords(kind.__init__)  # type: ignore[method-assign]
    return kind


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
