"""The Hessian of the loss in the coordinates of a working set, frozen at one point."""

import numpy as np

from riata._common.arrays import Array
from riata.data.products import product
from riata.data.sparse_loops import shifted_gram
from riata.losses.curvature import Curvature, Diagonal, Softmax
from riata.solvers.smooth.class_pairs import across_classes
from riata.solvers.smooth.stores import CHUNK, DenseStore, InPlaceStore, SparseStore, Store, capacity_for
from riata.solvers.smooth.working_set import WorkingSet

FLOAT32_MARGIN = (
    1.003  # on the blocks within a class: the multinomial's H is singular, and must not turn indefinite
)
MAX_EXPECTED = 1_000  # coordinates that are allocated for in advance


class Hessian:
    """H = Z' curvature Z. The matrix is formed only if asked for, and grows with the working set."""

    def __init__(self, work: WorkingSet, curvature: Curvature, in_float32: bool = False) -> None:
        self.work = work
        self.curvature = curvature
        self.in_float32 = in_float32  # whether its products are taken in float32
        self._buffer = np.empty((0, 0))
        self._filled = 0  # the coordinates whose rows and columns are formed

    @property
    def exact(self) -> bool:
        """Whether the matrix has been formed, and in float64."""
        return self._filled > 0 and not self.in_float32

    @property
    def matrix(self) -> Array:
        return self.buffer[: self.work.size, : self.work.size]

    @property
    def buffer(self) -> Array:
        """A contiguous square array with `matrix` in its leading corner."""
        old = self._filled
        size = self.work.size
        if old < size:
            if len(self._buffer) < size:
                known = self._buffer[:old, :old]
                capacity = self._capacity()
                self._buffer = np.empty((capacity, capacity))
                self._buffer[:old, :old] = known
            self._fill(old)
            self._filled = size
        return self._buffer

    def _capacity(self) -> int:
        work = self.work
        limit = self.work.coordinates.table.shape[1]
        if not work.problem.loss.quadratic:
            return capacity_for(work.size, limit) if self._filled else work.size
        # A quadratic loss keeps its Hessian, whose working set is likely to grow to twice the rows.
        expected = min(2 * work.problem.design.shape[0], limit // 3, MAX_EXPECTED)
        return capacity_for(max(work.size, 2 * expected // 3), limit)

    def apply(self, directions: Array) -> Array:
        """H v for each row v."""
        if not self._filled:
            return self._through_columns(directions)
        return product(directions, self.buffer, width=self.work.size)

    def _through_columns(self, directions: Array) -> Array:
        return self.work.backward(self.curvature.apply(self.work.forward(directions)))

    def _fill(self, first: int) -> None:
        """Write the rows and columns of H from `first` on."""
        work = self.work
        curvature = self.curvature
        store = self.work.store
        out = self._buffer
        if isinstance(curvature, Diagonal) and work.single:
            return _write_gram(store, np.arange(work.size), curvature.diagonal, first, self.in_float32, out)
        if isinstance(curvature, Diagonal):
            out[first : work.size, : work.size] = out[: work.size, first : work.size] = 0
            return self._within_outputs(curvature.diagonal, first)
        if isinstance(curvature, Softmax) and not isinstance(store, InPlaceStore):
            across_classes(work, curvature, self.in_float32, out)
            # Formed apart, the blocks within a class do not cancel where a probability is near 1.
            return self._within_outputs(curvature.own * (FLOAT32_MARGIN if self.in_float32 else 1), 0)
        if work.rows is not None and work.single:
            root = curvature.root(work.rows, np.float32 if self.in_float32 else float)
            if root is not None:
                return _write_rows(_gram_rows(root, first), out)
            rows = work.backward(curvature.apply(work.rows[first:]), self.in_float32)
        else:
            step = max(1, 4 * CHUNK // curvature.diagonal.size)
            units = (np.eye(min(step, work.size - i), work.size, i) for i in range(first, work.size, step))
            rows = np.concatenate([self._through_columns(unit) for unit in units])
        return _write_rows(rows, out)

    def _within_outputs(self, weights: Array, first: int) -> None:
        """Write the entries from row `first` on that join two coordinates of the same output."""
        work = self.work
        gram = None
        alike = bool((weights == weights[:, :1]).all())
        for k, places in enumerate(work.of_output):
            old = int(places.searchsorted(first))
            columns = work.column[places]
            if not (alike or isinstance(work.store, InPlaceStore)):
                own = np.empty((len(places), len(places)))
                _write_gram(work.store, columns, weights[:, k], old, self.in_float32, own)
            else:
                gram = (
                    gram if alike and gram is not None else work.store.gram(weights[:, k], 0, self.in_float32)
                )
                own = gram[np.ix_(columns, columns)]
            self._buffer[np.ix_(places[old:], places)] = own[old:]
            self._buffer[np.ix_(places[:old], places[old:])] = own[:old, old:]


def _write_gram(
    store: Store, columns: Array, weights: Array, first: int, in_float32: bool, out: Array
) -> None:
    """The weighted Gram matrix of those columns. Only a store that copies them can give fewer than all."""
    if np.array_equal(columns, np.arange(len(store))):
        _write_rows(store.gram(weights, first, in_float32), out)
    elif isinstance(store, SparseStore):
        _write_rows(shifted_gram(store.values[:, columns].tocsr(), store.shift[columns], weights, first), out)
    else:
        assert isinstance(store, DenseStore)
        block = store.values(in_float32)[columns]
        block *= np.sqrt(weights, dtype=block.dtype)
        _write_rows(_gram_rows(block, first), out)


def _gram_rows(block: Array, first: int) -> Array:
    """The rows of block block' from `first` on. NumPy halves the work if it sees one array twice."""
    return (block[first:] if first else block) @ block.T


def _write_rows(rows: Array, out: Array) -> None:
    """Put the last rows of a symmetric matrix, and their mirror image, in the leading corner of `out`."""
    size = rows.shape[1]
    first = size - len(rows)
    out[first:size, :size] = rows
    out[:first, first:size] = rows[:, :first].T
