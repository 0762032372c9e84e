"""A matrix that is not in memory. It is read, and converted to float64, a block of rows at a time."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import iadd
from typing import Any, Self

import numpy as np

from riata._common.arrays import Array, Sparse
from riata.data.base import Design

BLOCK = 130_000  # entries: a block that has been converted is still in the cache when it is used
MIN_ROWS = 1_024  # of a block for a Gram matrix, where the arithmetic outweighs the reading

# An operation on a block of X and on its rows' entries of an array (the last axis), if one is given.
Operation = Callable[[Array, Any], Array]


class Streamed(Design):
    """The given `rows` (default all) of the `stored` matrix, less `shift`."""

    streamed = True

    def __init__(self, stored: Any) -> None:
        self.stored = stored
        self.shape = (int(stored.shape[0]), int(stored.shape[1]))
        self.rows: Array | None = None
        self.shift: Array | None = None

    @abstractmethod
    def scan(self, block_pass: "BlockPass", per_row: Array | None = None) -> Array:
        """Run one pass over all the rows."""

    def matmul(self, coefs: Array | Sparse) -> Array:
        used = np.unique(coefs.nonzero()[-1])
        if not len(used):
            return np.zeros((*coefs.shape[:-1], self.shape[0]))
        coefs = coefs if isinstance(coefs, np.ndarray) else coefs.toarray()
        if 8 * len(used) > self.shape[1]:
            return self.scan(BlockPass(partial(_times, coefs), self.shift, summed=False))
        return self.scan(BlockPass(partial(_times, coefs[..., used]), self.shift, used, summed=False))

    def rmatmul(self, residuals: Array) -> Array:
        return self.scan(BlockPass(_transposed_times, self.shift), residuals)

    def columns(self, index: Array) -> Array:
        if not len(index):
            return np.zeros((self.shape[0], 0))
        return self.scan(BlockPass(_transposed, self.shift, index, summed=False)).T

    def gram(self, weights: Array, index: Array, centre: Array) -> Array:
        return self.scan(BlockPass(partial(_gram, centre), self.shift, index, min_rows=MIN_ROWS), weights)

    def moments(self, weights: Array) -> tuple[Array, Array]:
        # Measured from the heaviest row, sums of squares do not cancel and a constant gives exact zeros.
        origin = self.take(np.array([np.argmax(weights)])).matrix()[0]
        first, second = self.scan(BlockPass(partial(_moments, origin), self.shift), weights)
        with np.errstate(invalid="ignore", over="ignore"):
            return origin + first, np.sqrt(np.maximum(second - first**2, 0))

    def take(self, rows: Array) -> Self:
        other = copy.copy(self)
        other.rows = rows if self.rows is None else self.rows[rows]
        other.shape = (len(rows), self.shape[1])
        return other

    def matrix(self) -> Array:
        return self.columns(np.arange(self.shape[1]))

    def shifted(self, shift: Array) -> tuple[Design, Array]:
        other = copy.copy(self)
        other.shift = shift if self.shift is None else self.shift + shift
        return other, shift


class Mapped(Streamed):
    """A memory map of any real type, in any order."""

    def scan(self, block_pass: "BlockPass", per_row: Array | None = None) -> Array:
        return block_pass(self.stored, self.rows, per_row)


class BlockPass:
    """An operation on each block of the columns `index`. Results are `summed`, or set end to end."""

    def __init__(
        self,
        operation: Operation,
        shift: Array | None,
        index: Array | None = None,
        summed: bool = True,
        min_rows: int = 16,
    ) -> None:
        self.operation = operation
        self.index = index
        self.summed = summed
        self.min_rows = min_rows
        self.shift = shift if shift is None or index is None else shift[index]

    def __call__(self, stored: Array, rows: Array | None, per_row: Array | None) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):  # NaN and infinity are reported from the moments
            count = len(stored) if rows is None else len(rows)
            return self.combine(self._results(stored, rows, per_row, count), count)

    def combine(self, results: Iterator[Array], count: int) -> Array:
        first = next(results)
        if self.summed:
            return reduce(iadd, results, first.copy())
        joined = np.empty((*first.shape[:-1], count))
        end = first.shape[-1]
        joined[..., :end] = first
        for result in results:
            start = end
            end += result.shape[-1]
            joined[..., start:end] = result
        return joined

    def _results(
        self, stored: Array, rows: Array | None, per_row: Array | None, count: int
    ) -> Iterator[Array]:
        index = self.index
        if index is not None and np.array_equal(index, np.arange(stored.shape[1])):
            index = None
        step = max(BLOCK // (stored.shape[1] if index is None else len(index) or 1), self.min_rows)
        if stored.strides[0] < stored.strides[1]:  # stored by columns: read a page or so of each
            step = max(step, min(512, 64 * BLOCK // stored.shape[1]))
        for start in range(0, count, step):
            part = slice(start, start + step)
            if index is None:
                block = stored[part if rows is None else rows[part]]
            else:
                block = stored[part][:, index] if rows is None else stored[np.ix_(rows[part], index)]
            block = block.astype(float, copy=False) if self.shift is None else block - self.shift
            yield self.operation(block, None if per_row is None else per_row[..., part])


def _times(coefs: Array, block: Array, _: None) -> Array:
    return coefs @ block.T


def _transposed_times(block: Array, residuals: Array) -> Array:
    return residuals @ block


def _transposed(block: Array, _: None) -> Array:
    return block.T


def _gram(centre: Array, block: Array, weights: Array) -> Array:
    rooted = block - centre
    rooted *= np.sqrt(weights)[:, None]
    return rooted.T @ rooted


def _moments(origin: Array, block: Array, weights: Array) -> Array:
    deviations = block - origin
    first = weights @ deviations
    return np.array([first, weights @ np.square(deviations, out=deviations)])
