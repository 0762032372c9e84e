"""The optimisation problem: all that a solver or a certificate sees."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.data.base import Design
from riata.data.columns import Columns
from riata.data.mutation_guard import MutationGuard
from riata.losses.base import Loss
from riata.losses.piecewise import PiecewiseLinear
from riata.penalties.blocks import Blocks
from riata.penalties.term import Term
from riata.problem.null import Null, fit_null


@dataclass(frozen=True, eq=False)
class Point:
    """A candidate solution at one lam, in the problem's own coordinates."""

    lam: float
    coef: Array  # flat: entry (j, k) is at j K + k
    intercept: Array  # shape () or (K,); zero if the problem has none
    witness: Any = None  # dual variables, in whatever form the problem's certifier reads


class ReadTerms(NamedTuple):
    """The terms of a model as its user wrote them, and the equal terms that they were read as."""

    written: tuple[Term, ...]
    read: tuple[Term, ...]
    routes: tuple[str, ...]  # a sentence on each formula


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise loss(b0 + X b + offset) + sum of terms(b; lam).

    X is already centred and scaled as the model asks, and every row has positive weight.
    """

    design: Design
    loss: Loss
    terms: tuple[Term, ...]
    intercept: bool
    norms: Array  # each column's weighted root mean square, or 1 if that is 0
    columns: Columns
    # Notices a change to the caller's X, if the design reads it in place
    guard: MutationGuard = field(default=MutationGuard(), kw_only=True)
    reading: ReadTerms | None = field(default=None, kw_only=True)

    @property
    def as_written(self) -> "Problem":
        """The same problem with the user's own formulas in place of what they were read as."""
        return self._written or self

    def check_formulas(self) -> None:
        """Raise if a function that was read no longer gives what it did."""
        for term in self.reading.written if self.reading else ():
            if hasattr(term, "check_unchanged"):
                term.check_unchanged()

    @cached_property
    def _written(self) -> "Problem | None":
        terms = self.terms
        if self.reading and self.reading.read is terms:  # a problem that was given other terms has no formula
            terms = self.reading.written
        loss = self.loss.as_written() if hasattr(self.loss, "as_written") else self.loss
        if terms is self.terms and loss is self.loss:
            return None
        return replace(self, terms=terms, loss=loss, reading=None)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the coefficients before flattening."""
        return (self.design.shape[1], *self.loss.outputs)

    @property
    def width(self) -> int:
        return self.loss.outputs[0] if self.loss.outputs else 1

    @property
    def size(self) -> int:
        return self.design.shape[1] * self.width

    @property
    def convex(self) -> bool:
        return self.loss.convex and all(term.convex for term in self.terms)

    @property
    def has_hard_margin(self) -> bool:
        """Whether lam = 0 stands for the hard margin."""
        return isinstance(self.loss, PiecewiseLinear) and self.loss.hard_margin

    @cached_property
    def flat_norms(self) -> Array:
        return np.repeat(self.norms, self.width) if self.width > 1 else self.norms

    @property
    def flat_names(self) -> list[str]:
        names = self.columns.names
        outputs = self.loss.output_names
        return [f"{name}[{output}]" for name in names for output in outputs] if outputs else names

    @property
    def blocks(self) -> Blocks:
        """The terms that merge into one block-separable penalty."""
        return self._split[0]

    @property
    def coupled(self) -> tuple[Term, ...]:
        """The terms that do not."""
        return self._split[1]

    @cached_property
    def _split(self) -> tuple[Blocks, tuple[Term, ...]]:
        blocks = Blocks.empty(self.size)
        coupled = []
        for term in self.terms:
            merged = term.merged(blocks)
            if merged is None:
                coupled.append(term)
            else:
                blocks = merged
        return blocks, tuple(coupled)

    @cached_property
    def free(self) -> Array:
        """The columns that no term touches."""
        free = self.blocks.free.copy()
        for term in self.coupled:
            free &= ~term.acts_on(self.size)
        return np.flatnonzero(free.reshape(-1, self.width).all(axis=1))

    @cached_property
    def null(self) -> Null:
        """For a smooth loss: the fit of the intercept and the free columns, and the units that it sets."""
        return fit_null(self.design, self.loss, self.intercept, self.free, self.norms)

    @property
    def null_is_known(self) -> bool:
        """Whether `null` is the solution at a large lam: no bound, fixed or coupled term shapes that."""
        blocks = self.blocks
        only_shrunk = np.count_nonzero(~blocks.shrunk) == len(self.free) * self.width
        may_be_zero = blocks.lower.max() <= 0 <= blocks.upper.min()
        return bool(
            self.loss.smooth and not self.coupled and only_shrunk and may_be_zero and self.null.complete
        )

    def eta(self, coefs: Array | Sparse, intercepts: Array) -> Array:
        """The linear predictor of one flat coefficient vector, or of each row of a dense or CSR batch."""
        self.guard.check()
        return linear_predictor(self.design, coefs, intercepts, self.loss.offset, self.loss.outputs)

    def apply_transpose(self, per_row: Array) -> tuple[Array, Array]:
        """From the gradient in eta (or a batch) to those in the flat coefficients and the intercept."""
        if not self.loss.outputs:
            return self.design.rmatmul(per_row), per_row.sum(axis=-1)
        batch = per_row.shape[:-2]
        n = per_row.shape[-2]
        by_output = self.design.rmatmul(np.swapaxes(per_row, -1, -2).reshape(-1, n))
        flat = np.swapaxes(by_output.reshape(*batch, self.width, -1), -1, -2).reshape(*batch, -1)
        return flat, per_row.sum(axis=-2)

    def gradient(self, point: Point) -> tuple[Array, Array]:
        """The gradients of a smooth loss in the coefficients and in the intercept."""
        return self.apply_transpose(self.loss.gradient(self.eta(point.coef, point.intercept)))

    def penalty(self, point: Point) -> float:
        return sum(term.value(point.coef, point.lam) for term in self.terms)

    def objective(self, point: Point) -> float:
        return float(self.loss.value(self.eta(point.coef, point.intercept))) + self.penalty(point)

    def bounded_size(self, coef: Array) -> float:
        """What the bound form limits: the sum of the terms that lam multiplies."""
        return sum(term.strength.rate * term.size(coef) for term in self.terms if term.strength.rate)


def linear_predictor(
    design: Design, coefs: Array | Sparse, intercepts: Array, offset: Array | None, outputs: tuple[int, ...]
) -> Array:
    """b0 + X b + offset: (N,) or (N, K), behind the batch axis of `coefs` if it has one."""
    if outputs:
        (width,) = outputs
        (n, p) = design.shape
        if sp.issparse(coefs):
            entries = sp.coo_array(coefs)
            place = (entries.row * width + entries.col % width, entries.col // width)
            by_output = sp.csr_array((entries.data, place), shape=(coefs.shape[0] * width, p))
        else:
            by_output = np.swapaxes(coefs.reshape(-1, p, width), 1, 2).reshape(-1, p)
        product = np.swapaxes(design.matmul(by_output).reshape(*coefs.shape[:-1], width, n), -1, -2)
        eta = product + np.asarray(intercepts)[..., None, :]
    else:
        eta = design.matmul(coefs)
        eta += np.asarray(intercepts)[..., None]
    return eta if offset is None else eta + offset
