"""The design of an additive model: a block of basis functions for each variable."""

from collections.abc import Callable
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
FACTOR_ROUGHNESS = 2.0  # so that two balanced levels cost what a straight line over a 0/1 column does


def variable_values(X: Design, columns: Columns, variable: int) -> Array:
    """One of the caller's columns; for a factor, the position of each row's level."""
    start, stop = np.searchsorted(columns.source, [variable, variable + 1])
    if not columns.is_dummy[start]:
        return X.columns(np.array([start]))[:, 0]
    picker = (np.arange(stop - start, dtype=float), np.arange(start, stop), [0, stop - start])
    return X.matmul(sp.csr_array(picker, shape=(1, columns.count)))[0]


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
        for variable in range(columns.n_variables):
            x = variable_values(X, columns, variable)
            if columns.levels and variable in columns.levels:
                count = len(columns.levels[variable])
                bases.append(Levels.fitted(np.bincount(x.astype(np.intp), shares, count)))
                spans.append(Span(0.0, count - 1.0, count))
                continue
            rounding = np.broadcast_to(columns.rounding, columns.count)[columns.of(variable)[0]]
            values, places = distinct(x, rounding)
            spans.append(Span(float(values[0]), float(values[-1]), len(values)))
            mean = x[0] + shares @ (x - x[0])
            if len(values) == 1 or is_constant(mean, np.sqrt(shares @ (x - mean) ** 2), rounding):
                bases.append(ZERO_BASIS)
                continue
            bases.append(make(variable, values, np.bincount(places, shares)))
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
        numbers = np.array([isinstance(basis, Basis) for basis in self.bases])
        counts = (
            np.diff(sp.csc_array(X.matrix()).indptr)[np.searchsorted(self.columns.source, range(len(widths)))]
            if X.sparse
            else n
        )
        entries = int(np.where(numbers, counts * widths, n).sum())
        sparse = X.sparse and 4 * entries < n * m
        if (entries if sparse else n * m) > MAX_ENTRIES:
            raise ValueError(
                f"X is too large for these bases: {n:,} rows of {m:,} basis functions exceed the limit of "
                f"{MAX_ENTRIES:,} entries in memory. Lower df or rank"
            )
        dense = np.empty((n, 0 if sparse else m), order="F")
        for variable, basis in enumerate(self.bases):
            x = variable_values(X, self.columns, variable)
            block = slice(*self.starts[variable : variable + 2])
            if isinstance(basis, Levels):
                table = basis.dummies(x)
                centre[block] = basis.centre
            elif sparse:
                rows = np.flatnonzero(x)
                origin = basis(np.zeros(1))[0] if len(rows) < n else np.zeros(widths[variable])
                place = sp.csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), shape=(n, len(rows)))
                table = place @ sp.csr_array(basis(x[rows]) - origin)
                centre[block] = -origin
            else:
                points, places = np.unique(x, return_inverse=True)
                table = basis(points)[places]
            if sparse:
                blocks.append(sp.csc_array(table))
            else:
                dense[:, block] = table.toarray() - centre[block] if sp.issparse(table) else table
        return (
            Scaled(Compressed(sp.hstack(blocks, format="csc")), centre, np.ones(m))
            if sparse
            else Dense(dense)
        )
