"""A penalty, bound or constraint, tied to the coefficients of one model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from riata._common import checks
from riata._common.arrays import Array, Expression
from riata.data.columns import Columns
from riata.penalties.blocks import Blocks, Level


@dataclass(frozen=True, eq=False)
class Layout:
    """What a penalty may know of the model. Terms act on flat coefficients: entry (j, k) is at j K + k."""

    columns: Columns
    outputs: tuple[int, ...]  # () or (K,)
    penalized: Array  # False for each column named in `unpenalized`
    scale: Array  # the coefficients that terms see are the caller's times this, column by column

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.columns.count, *self.outputs)

    @property
    def width(self) -> int:
        """K, or 1 for a single output."""
        return self.outputs[0] if self.outputs else 1

    def flat(self, per_column: Array) -> Array:
        return np.repeat(per_column, self.width) if self.outputs else per_column

    def factors(self, factors: Any) -> Array:
        """A user's penalty factors, one per flat coefficient, with 0 for the unpenalised columns."""
        values = checks.nonnegative(self.columns.per_column(factors, "factors", 1.0), "factors")
        return self.flat(np.where(self.penalized, values, 0.0))


class Strength(NamedTuple):
    """The multiplier of a term: fixed + rate * lam."""

    fixed: float = 0.0
    rate: float = 1.0

    def at(self, lam: float) -> float:
        return self.fixed + self.rate * lam

    def times(self, weights: Array) -> Level:
        return Level(self.fixed * weights, self.rate * weights)


ALWAYS = Strength(1.0, 0.0)  # of a bound or constraint: it holds at every lam


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """strength(lam) * h(b). For a bound or constraint h is 0, and `expr` returns the constraint.

    `size` and `expr` are enough for the reference. A term gets a fast path by being `merged` into `Blocks`,
    or by having a method `prox(values, step)`: the b that minimises ||b - values||^2 / 2 + step * h(b).
    """

    strength: Strength = field(default=Strength(), kw_only=True)
    convex = True
    is_constraint = False

    @abstractmethod
    def size(self, coef: Array) -> float:
        """h(b)."""

    @abstractmethod
    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        """h(b) in cvxpy, with its constraints, which may be over auxiliary variables."""

    def value(self, coef: Array, lam: float) -> float:
        return self.strength.at(lam) * self.size(coef)

    def merged(self, blocks: Blocks) -> Blocks | None:
        """`blocks` with this term added, or None if the sum is not block-separable."""
        return None

    def acts_on(self, size: int) -> Array:
        """Which of the `size` coefficients h depends on."""
        return np.ones(size, dtype=bool)

    def ties(self) -> Array:
        """The pairs of flat coefficients, (E, 2), that this term may hold exactly equal."""
        return np.zeros((0, 2), np.intp)

    def majorant(self, coef: Array, lam: float) -> Array:
        """For a concave term: the weights of an l1 penalty that lies above it and touches it at `coef`."""
        raise NotImplementedError
