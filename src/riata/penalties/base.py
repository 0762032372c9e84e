"""What every penalty provides, and how penalties combine."""

from dataclasses import dataclass, replace

from riata import checks
from riata.penalties.term import Layout, Strength, Term


class Penalty:
    """A penalty on the coefficients.

    `a + b` adds penalties, `c * a` runs `a` at `c * lam`, and `a.fixed(w)` holds it at `w` along a path.
    """

    formula = "P(b)"
    latex = r"P(\beta)"

    def terms(self, layout: Layout) -> list[Term]:
        """This penalty on the coefficients of one model."""
        raise NotImplementedError(f"{type(self).__name__} must define terms")

    def parts(self) -> list[tuple[Strength, "Penalty"]]:
        """The simple penalties that this one adds up, each with its multiplier."""
        return [(Strength(), self)]

    def fixed(self, weight: float) -> "Penalty":
        """This penalty with lam held at `weight`, whatever lam the model is fitted at."""
        weight = checks.number(weight, "the weight of a fixed penalty")
        return Sum(tuple((Strength(strength.at(weight), 0.0), part) for strength, part in self.parts()))

    def __add__(self, other: "Penalty") -> "Penalty":
        return Sum((*self.parts(), *other.parts())) if isinstance(other, Penalty) else NotImplemented

    def __mul__(self, multiple: float) -> "Penalty":
        c = checks.number(multiple, "the multiple of a penalty")
        return Sum(tuple((Strength(c * fixed, c * rate), part) for (fixed, rate), part in self.parts()))

    __rmul__ = __mul__
    __array_ufunc__ = None  # so that a NumPy scalar times a penalty comes to __rmul__


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Penalty):
    """The result of arithmetic on penalties."""

    summands: tuple[tuple[Strength, Penalty], ...]

    def parts(self) -> list[tuple[Strength, Penalty]]:
        return list(self.summands)

    def terms(self, layout: Layout) -> list[Term]:
        return [
            replace(term, strength=Strength(term.strength.at(outer.fixed), term.strength.rate * outer.rate))
            for outer, part in self.summands
            for term in part.terms(layout)
            if any(outer)
        ]

    def __repr__(self) -> str:
        return " + ".join(
            f"{part!r}.fixed({fixed:g})" if fixed else f"{rate:g} * " * (rate != 1) + repr(part)
            for (fixed, rate), part in self.summands
        )
