"""Lower and upper bounds on the coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from riata._common.arrays import Array, Expression, frozen
from riata._common.errors import InfeasibleError
from riata.penalties.blocks import Blocks
from riata.penalties.term import ALWAYS, Layout, Term


def bound_terms(bounds: Any, layout: Layout, references: Sequence[int] = ()) -> list[Term]:
    """The term for a user's `(lower, upper)`, which are in the caller's units; None means no bound.

    Those of the columns `references` that have a bound are held at 0 instead.
    """
    if bounds is None:
        return []
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        raise ValueError("bounds must be a pair (lower, upper), each a number or one per column")
    lower = layout.columns.per_column(bounds[0], "bounds (lower)", -np.inf)
    upper = layout.columns.per_column(bounds[1], "bounds (upper)", np.inf)
    empty = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
    if empty.any():
        j = int(np.argmax(empty))
        raise InfeasibleError(
            f"bounds are infeasible for column {layout.columns.describe(j)}: "
            f"no value lies between lower {lower[j]:g} and upper {upper[j]:g}"
        )
    held = [column for column in references if np.isfinite([lower[column], upper[column]]).any()]
    lower[held] = upper[held] = 0.0
    lower, upper = (frozen(layout.flat(side * layout.scale)) for side in (lower, upper))
    return [Box(lower, upper, strength=ALWAYS)]


def leaving_out(left_out: Array) -> list[Term]:
    """The term, if one is needed, that holds at 0 the flat coefficients of infinite penalty."""
    return [Box.zeros(left_out)] if left_out.any() else []


def check_left_out(terms: Sequence[Term], layout: Layout) -> None:
    """Refuse bounds that forbid 0 for a column that the penalty leaves out."""
    boxes = [term for term in terms if isinstance(term, Box)]
    if len(boxes) > 1:
        empty = np.max([box.lower for box in boxes], axis=0) > np.min([box.upper for box in boxes], axis=0)
        if empty.any():
            name = layout.columns.describe(int(np.argmax(empty)) // layout.width)
            raise InfeasibleError(
                f"bounds are infeasible for column {name}: the penalty leaves it out, and they exclude 0"
            )


@dataclass(frozen=True, eq=False)
class Box(Term):
    """lower <= b <= upper."""

    lower: Array
    upper: Array
    is_constraint = True

    @classmethod
    def zeros(cls, held: Array) -> "Box":
        """b_j = 0 wherever the flat mask `held` is set."""
        lower, upper = (frozen(np.where(held, 0.0, far)) for far in (-np.inf, np.inf))
        return cls(lower, upper, strength=ALWAYS)

    def size(self, coef: Array) -> float:
        return 0.0

    def expr(self, coef: Expression) -> tuple[Expression, list[Any]]:
        below = np.flatnonzero(np.isfinite(self.lower))
        above = np.flatnonzero(np.isfinite(self.upper))
        constraints = [coef[below] >= self.lower[below]] if len(below) else []
        return 0.0, constraints + ([coef[above] <= self.upper[above]] if len(above) else [])

    def merged(self, blocks: Blocks) -> Blocks | None:
        if (self.acts_on(len(self.lower)) & blocks.grouped).any():
            return None
        lower = np.maximum(blocks.lower, self.lower)
        upper = np.minimum(blocks.upper, self.upper)
        return replace(blocks, lower=frozen(lower), upper=frozen(upper))

    def acts_on(self, size: int) -> Array:
        return np.isfinite(self.lower) | np.isfinite(self.upper)
