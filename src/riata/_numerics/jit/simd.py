"""Vector registers for kernels. The compiler will not keep a block of sums in them unless it is told to.

A tile is a tuple of vectors, in row-major order, at each of some `rows` and `columns` of a matrix whose rows
are contiguous. Entries from the column `stop` on are read as zeros and never written; None means no limit.
"""

from itertools import product
from typing import TypeAlias

import numpy as np

from riata._common.arrays import Array, frozen
from riata._numerics.jit import simd_llvm as llvm
from riata._numerics.jit.compiler import compiled_by

Tile: TypeAlias = tuple[Array, ...]
Indices: TypeAlias = tuple[int, ...]


@compiled_by(llvm.lanes)
def lanes(x: Array) -> int:
    """How many entries of x a vector holds."""
    return llvm.BITS // (8 * x.itemsize)


@compiled_by(llvm.tile_columns)
def tile_columns(x: Array, first: int) -> Indices:
    """Where the vectors of a tile's row begin: three, or two for integers, which need a spare register."""
    count = 2 if x.dtype == np.int32 else 3
    return tuple(range(first, first + count * lanes(x), lanes(x)))


@compiled_by(llvm.read_only)
def read_only(x: Array) -> Array:
    """x, typed so that a callee is not compiled once more for a writable array."""
    return frozen(x)


@compiled_by(llvm.zeros)
def zeros(x: Array, rows: Indices, columns: Indices) -> Tile:
    """A tile of zeros of x's type."""
    return (np.zeros(lanes(x), x.dtype),) * (len(rows) * len(columns))


@compiled_by(llvm.load)
def load(x: Array, rows: Indices, columns: Indices, stop: int | None) -> Tile:
    """A copy of a tile of x."""
    width = lanes(x)
    vectors = np.zeros((len(rows) * len(columns), width), x.dtype)
    for i, (row, column) in enumerate(product(rows, columns)):
        count = width if stop is None else max(min(width, stop - column), 0)
        vectors[i, :count] = x[row, column : column + count]
    return tuple(vectors)


@compiled_by(llvm.store)
def store(x: Array, rows: Indices, columns: Indices, stop: int | None, tile: Tile) -> None:
    """Write a tile to x."""
    for (row, column), vector in zip(product(rows, columns), tile, strict=True):
        count = len(vector) if stop is None else max(min(len(vector), stop - column), 0)
        x[row, column : column + count] = vector[:count]


@compiled_by(llvm.prefetch)
def prefetch(x: Array, row: int, column: int) -> None:
    """Ask for the two cache lines from x[row, column] on, which need not exist."""


@compiled_by(llvm.repeat)
def repeat(x: Array, rows: Indices, column: int) -> Tile:
    """For each row, a vector full of its entry in that column."""
    return tuple(x[list(rows), column, None].repeat(lanes(x), axis=1))


@compiled_by(llvm.add_outer)
def add_outer(tile: Tile, left: Tile, right: Tile) -> Tile:
    """tile[i, j] + left[i] * right[j], lane by lane. An int32 stands for two int16, whose products add."""
    a, b = np.array(left), np.array(right)
    if a.dtype == np.int32:
        halves = a.view(np.int16)[:, None].astype(np.int32) * b.view(np.int16)
        products = halves[..., ::2] + halves[..., 1::2]
    else:
        products = a[:, None] * b
    return tuple(np.array(tile) + products.reshape(len(tile), -1))


@compiled_by(llvm.totals)
def totals(tile: Tile) -> tuple[float, ...]:
    """The sum of the lanes of each vector."""
    return tuple(np.array(tile).sum(axis=1, dtype=tile[0].dtype))
