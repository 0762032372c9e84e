"""The design of an additive model: a block of basis functions for each variable."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.data.base import Design
from riata.data.bases import ZERO_BASIS, Basis, combination
from riata.data.columns import Columns
from riata.data.dense import Dense
from riata.data.rounding import distinct, is_constant
from riata.data.scaled import Scaled
from riata.data.sparse import Compressed

MAX_ENTRIES = 500_000_000  # stored in the expanded design: 4 GB
SAMPLED_PER_FUNCTION = 8  # entries of a column, from which to tell that it has enough values for a basis
FACTOR_ROUGHNESS = 2.0  # so that two balanced levels cost what a straight line over a 0/1 column does


def variable_values(X: Design, columns: Columns, variable: int) -> Array:
    """One of the caller's columns; for a factor, the position of each row's level."""
    start, stop = np.searchsorted(columns.source, [variable, variable + 1])
    if not columns.is_dummy[start]:
        return X.columns(np.array([start]))[:, 0]
    picker = (np.arange(stop - start, dtype=float), np.arange(start, stop), [0, stop - start])
    return X.matmul(sp.csr_array(picker, shape=(1, columns.count)))[0]


class Entries(NamedTuple):
    """A variable is x in `rows`, and 0 in the others."""

    rows: Array | slice
    x: Array


def variable_entries(X: Design, columns: Columns, variables: Array) -> Iterator[Entries]:
    """Those of each variable. A sparse column of numbers costs no more than its stored entries."""
    firsts = np.searchsorted(columns.source, variables)
    if X.sparse:
        stored, shift = X.sparse_columns(firsts)
        stored = stored.tocsc()
        stored.sum_duplicates()  # rows to predict may hold some
    for place, variable in enumerate(variables.tolist()):
        if X.sparse and not (columns.is_dummy[firsts[place]] or shift[place]):
            part = slice(*stored.indptr[place : place + 2])
            yield Entries(stored.indices[part], stored.data[part])
        else:
            yield Entries(slice(None), variable_values(X, columns, variable))


def has_level(X: Design, columns: Columns, variable: int) -> Array | float:
    """A column that is 0 where a factor's level had no training row, and so has no dummy; else 1."""
    if variable not in (columns.levels or {}):
        return 1.0
    return X.matmul(sp.csr_array((columns.source == variable)[None], dtype=float)).T


def curve(raw: Callable[[Array], Array], x: Array, weights: Array, centre: Array) -> Array:
    """raw(x) @ weights - centre, worked out once for each distinct x."""
    points, places = np.unique(x, return_inverse=True)
    return combination(raw, points, weights, centre)[places]


@dataclass(frozen=True, eq=False)
class Levels:
    """The basis of a factor: its dummies times `heights`, less `centre`.

    It is orthonormal but for one direction, in which the function is zero and which a penalty leaves at 0.
    """

    heights: Array
    centre: Array
    roughness: Array

    @classmethod
    def fitted(cls, shares: Array) -> "Levels":
        heights = np.where((shares > 0) & (np.count_nonzero(shares) > 1), shares, np.inf) ** -0.5
        return cls(heights, heights * shares, np.full(len(shares), FACTOR_ROUGHNESS))

    def dummies(self, codes: Array) -> Sparse:
        places = codes.astype(np.intp)
        entries = (self.heights[places], places, np.arange(len(codes) + 1))
        return sp.csr_array(entries, shape=(len(codes), len(self.heights)))

    def scaled(self, factors: Array) -> "Levels":
        return Levels(self.heights * factors, self.centre * factors, self.roughness * factors)


class Span(NamedTuple):
    """The range of a variable, or of a factor's codes, and how many distinct values it has."""

    low: float
    high: float
    n_values: int


@dataclass(frozen=True, eq=False)
class Components:
    """A centred basis for each of the caller's variables, whose `columns` these are."""

    columns: Columns
    bases: list[Basis | Levels]
    spans: list[Span]

    @classmethod
    def fitted(
        cls, X: Design, columns: Columns, shares: Array, make: Callable[[int, Array, Array], Basis]
    ) -> "Components":
        """`make(variable, distinct values, their shares of the weight)` gives the basis of a number."""
        bases: list[Basis | Levels] = []
        spans = []
        widest = 0
        total = shares.sum()
        least = shares.min()
        for variable, (rows, x) in enumerate(variable_entries(X, columns, np.arange(columns.n_variables))):
            if columns.levels and variable in columns.levels:
                count = len(columns.levels[variable])
                bases.append(Levels.fitted(np.bincount(x.astype(np.intp), shares, count)))
                spans.append(Span(0.0, count - 1.0, count))
                continue
            weights = shares[rows]
            if len(x) < len(shares):  # one zero stands for them all
                x = np.append(x, 0.0)
                weights = np.append(weights, max(total - weights.sum(), least))
            rounding = np.broadcast_to(columns.rounding, columns.count)[columns.of(variable)[0]]
            values, places = distinct(x, rounding)
            spans.append(Span(float(values[0]), float(values[-1]), len(values)))
            mean = x[0] + weights @ (x - x[0])
            if len(values) == 1 or is_constant(mean, np.sqrt(weights @ (x - mean) ** 2), rounding):
                bases.append(ZERO_BASIS)
                continue
            bases.append(make(variable, values, np.bincount(places, weights)))
            if len(bases[-1].centre) > widest:
                widest = len(bases[-1].centre)
                _refuse_early(X, columns, widest)
        return cls(columns, bases, spans)

    @property
    def max_values(self) -> int:
        """The most distinct values of any variable that is a number."""
        factors = self.columns.levels or {}
        return max((span.n_values for j, span in enumerate(self.spans) if j not in factors), default=1)

    @cached_property
    def starts(self) -> Array:
        """Variable j has the columns starts[j]:starts[j + 1] of the design."""
        return np.cumsum([0, *(len(basis.centre) for basis in self.bases)])

    def values(self, variable: int, x: Array, coefs: Array) -> Array:
        """The variable's function at x, for each column of `coefs`."""
        basis = self.bases[variable]
        if isinstance(basis, Levels):
            return basis.dummies(x) @ coefs - basis.centre @ np.ascontiguousarray(coefs)
        coefs = np.ascontiguousarray(coefs)
        return curve(basis.raw, x, basis.transform @ coefs, basis.centre @ coefs)

    def design(self, X: Design) -> Design:
        """The bases at the rows of X. It is sparse if X is: a block is stored less its value at x = 0."""
        n = X.shape[0]
        m = int(self.starts[-1])
        widths = np.diff(self.starts)
        centre = np.zeros(m)
        blocks = []
        sparse = _is_kept_sparse(X, self.columns, widths)
        dense = np.empty((n, 0 if sparse else m), order="F")
        for variable, (rows, x) in enumerate(variable_entries(X, self.columns, np.arange(len(widths)))):
            basis = self.bases[variable]
            block = slice(*self.starts[variable : variable + 2])
            if isinstance(basis, Levels):
                centre[block] = basis.centre
                if sparse:
                    blocks.append(basis.dummies(x).tocsc())
                else:
                    dense[:, block] = basis.dummies(x).toarray() - basis.centre
                continue
            points, places = np.unique(np.append(x, 0.0) if len(x) < n else x, return_inverse=True)
            table = basis(points)
            origin = table[places[-1]] if len(x) < n else np.zeros(widths[variable])
            table = table[places[: len(x)]]
            if sparse:
                centre[block] = -origin
                blocks.append(_in_rows(table - origin, np.arange(n) if isinstance(rows, slice) else rows, n))
                continue
            if len(x) < n:
                dense[:, block] = origin
            dense[rows, block] = table
        if not sparse:
            return Dense(dense)
        stored = sp.hstack(blocks, format="csc")
        stored.eliminate_zeros()
        return Scaled(Compressed(stored), centre, np.ones(m))


def _in_rows(table: Array, rows: Array, n: int) -> Sparse:
    """The CSC array of n rows that has `table` in those."""
    width = table.shape[1]
    starts = len(rows) * np.arange(width + 1, dtype=np.int32)  # MAX_ENTRIES keeps them in range
    return sp.csc_array((table.T.ravel(), np.tile(rows.astype(np.int32), width), starts), shape=(n, width))


def _stored_entries(X: Design, columns: Columns, widths: Array) -> tuple[int, bool]:
    """How many a design with bases of those widths holds, and whether it is sparse."""
    n = X.shape[0]
    full = n * int(widths.sum())
    if not X.sparse:
        return full, False
    firsts = np.searchsorted(columns.source, np.arange(len(widths)))
    counts = np.diff(sp.csc_array(X.matrix()).indptr)[firsts]
    entries = int(np.where(columns.is_dummy[firsts], n, counts * widths).sum())
    return (entries, True) if 4 * entries < full else (full, False)


def _is_kept_sparse(X: Design, columns: Columns, widths: Array) -> bool:
    """Whether a design with bases of those widths is stored sparsely. One that is too large is refused."""
    entries, sparse = _stored_entries(X, columns, widths)
    if entries > MAX_ENTRIES:
        raise ValueError(
            f"X is too large for these bases: {X.shape[0]:,} rows of about {widths.sum():,} basis functions "
            f"exceed the limit of {MAX_ENTRIES:,} entries in memory. Lower df or rank"
        )
    return sparse


def _refuse_early(X: Design, columns: Columns, width: int) -> None:
    """Refuse X if it is too large when each number gets `width` functions, or as many as its values allow."""
    widths = np.bincount(columns.source)
    numbers = np.flatnonzero(~columns.is_dummy)
    widths[columns.source[numbers]] = width
    if _stored_entries(X, columns, widths)[0] <= MAX_ENTRIES:
        return
    count = SAMPLED_PER_FUNCTION * width
    if X.sparse:
        stored = sp.csc_array(X.matrix())
        starts = stored.indptr[numbers]
        places = starts + np.arange(count)[:, None] * (stored.indptr[numbers + 1] - starts) // count
        sample = stored.data[np.minimum(places, stored.nnz - 1)]
    else:
        rows = np.unique(np.linspace(0, X.shape[0] - 1, count).astype(int))
        sample = X.take(rows).columns(numbers)
    steps = np.count_nonzero(np.diff(np.sort(sample, axis=0), axis=0), axis=0)
    widths[columns.source[numbers]] = np.clip(steps, 1, width)
    _is_kept_sparse(X, columns, widths)
