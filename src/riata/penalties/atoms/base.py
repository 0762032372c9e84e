"""What every atom provides."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from riata._common.arrays import Array, Expression
from riata.penalties.atoms.face import ActiveFace
from riata.penalties.term import ALWAYS, Strength, Term

ON_BOUNDARY = 1e-9  # a slack below this share of a constraint's terms is rounding


@dataclass(frozen=True, eq=False)
class Atom(Term):
    """h(x) for x = b[members], with an exact prox. The members are distinct."""

    members: Array
    title: ClassVar[str]  # what users are told that it is
    per_member: ClassVar[tuple[str, ...]] = ()  # the fields with an entry for each member
    absolute: ClassVar[bool] = True  # h depends on |x| alone, so its prox may follow a soft threshold
    homogeneous: ClassVar[bool] = False  # h(c x) = c h(x) for c > 0

    @abstractmethod
    def own_size(self, x: Array) -> float: ...

    @abstractmethod
    def own_expr(self, x: Expression) -> tuple[Expression, list[Any]]: ...

    @abstractmethod
    def own_prox(self, v: Array, step: float) -> Array:
        """argmin_x ||x - v||^2 / 2 + step h(x)."""

    @abstractmethod
    def narrow(self, face: ActiveFace, strength: float) -> None:
        """Add the kinks and the curvature of strength * h at `face.coef`."""

    def radius(self, level: float) -> Array | float:
        """A bound on each |x_j| wherever h(x) <= level."""
        return np.inf

    def size(self, coef: Array) -> float:
        return float(self.own_size(coef[self.members]))

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        return self.own_expr(coef[self.members])

    def prox(self, values: Array, step: float) -> Array:
        result = values.copy()
        result[self.members] = self.own_prox(values[self.members], step)
        return result

    def acts_on(self, size: int) -> Array:
        return np.bincount(self.members, minlength=size) > 0

    def restricted(self, place: Array) -> Self | None:
        """The atom with coefficient j moved to place[j], or held at 0 if that is -1. None if it has none."""
        members = place[self.members]
        kept = members >= 0
        fields = {name: getattr(self, name)[..., kept] for name in self.per_member}
        return replace(self, members=members[kept], **fields)


@dataclass(frozen=True, eq=False)
class ConstraintAtom(Atom):
    """A convex set. Its prox is the projection."""

    strength: Strength = field(default=ALWAYS, kw_only=True)
    is_constraint = True

    @abstractmethod
    def rules(self, x: Expression) -> list[Any]:
        """The set as cvxpy constraints."""

    @abstractmethod
    def contains(self, x: Array, allowed: Array) -> bool:
        """Whether an error of `allowed` in each entry explains all that x is outside by."""

    def own_size(self, x: Array) -> float:
        return 0.0

    def own_expr(self, x: Expression) -> tuple[Expression, list[Any]]:
        return 0.0, self.rules(x)

    def holds(self, coef: Array, allowed: Array) -> bool:
        """`contains`, for all the flat coefficients."""
        return bool(self.contains(coef[self.members], allowed[self.members]))
