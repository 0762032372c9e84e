"""The Hessian of the loss in the coordinates of a working set, frozen at one point."""

import numpy as np

from riata._common.arrays import Array
from riata.data.int16_gram import rounded_gram
from riata.data.products import product
from riata.losses.curvature import Curvature, Diagonal, Softmax
from riata.solvers.smooth.class_pairs import across_classes
from riata.solvers.smooth.stores import CHUNK, DenseStore, Store, room
from riata.solvers.smooth.working_set import WorkingSet


class Hessian:
    """H = Z' curvature Z. The matrix is formed only if asked for, and grows with the working set."""

    def __init__(self, work: WorkingSet, curvature: Curvature, rough: bool = False) -> None:
        self.work, self.curvature = work, curvature
        self.rough = rough  # its entries are good to three or four digits only
        self._buffer, self._filled = np.empty((0, 0)), 0

    def compact(self) -> None:
        """Hold a rough matrix in float32 from now on."""
        self._buffer = self._buffer.astype(np.float32 if self.rough else float)

    @property
    def exact(self) -> bool:
        """Whether the matrix has been formed, and in float64."""
        return self._filled > 0 and not self.rough

    @property
    def matrix(self) -> Array:
        return self.buffer[: self.work.size, : self.work.size]

    @property
    def buffer(self) -> Array:
        """A contiguous square array with `matrix` in its leading corner."""
        old, size = self._filled, self.work.size
        if old < size:
            if len(self._buffer) < size:
                known, capacity = self._buffer[:old, :old], self._capacity()
                self._buffer = np.empty((capacity, capacity), known.dtype)
                self._buffer[:old, :old] = known
            self._fill(old)
            self._filled = size
        return self._buffer

    def _capacity(self) -> int:
        work, most = self.work, self.work.coordinates.table.shape[1]
        if not work.problem.loss.quadratic:
            return room(work.size, most) if self._filled else work.size
        # A quadratic loss keeps its Hessian, whose working set is likely to grow to twice the rows.
        expected = min(2 * work.problem.design.shape[0], most // 3, 1000)
        return room(max(work.size, 2 * expected // 3), most)

    def apply(self, directions: Array) -> Array:
        """H v for each row v."""
        if not self._filled:
            return self._through_columns(directions)
        return product(directions, self.buffer, width=self.work.size)

    def _through_columns(self, directions: Array) -> Array:
        return self.work.backward(self.curvature.apply(self.work.forward(directions)))

    def _fill(self, first: int) -> None:
        """Write the rows and columns of H from `first` on."""
        work, curvature, store, out = self.work, self.curvature, self.work.store, self._buffer
        if isinstance(curvature, Diagonal) and work.single:
            return _write_gram(store, np.arange(work.size), curvature.diagonal, first, self.rough, out)
        if isinstance(curvature, Diagonal):
            out[first : work.size, : work.size] = out[: work.size, first : work.size] = 0
            return self._within_outputs(curvature.diagonal, first)
        if isinstance(curvature, Softmax) and isinstance(store, DenseStore):
            across_classes(work, store.values(self.rough), curvature, out)
            # Formed apart, the blocks within a class do not cancel where a probability is near 1.
            # H is singular, so rounded blocks need a margin.
            return self._within_outputs(curvature.own * (1.003 if self.rough else 1), 0)
        if work.rows is not None and work.single:
            if (root := curvature.root(work.rows, np.float32 if self.rough else float)) is not None:
                if self.rough:
                    return rounded_gram(root, np.arange(work.size), np.ones(root.shape[1]), first, out)
                return _write_rows((root[first:] if first else root) @ root.T, out)
            rows = work.backward(curvature.apply(work.rows[first:]), self.rough)
        else:
            step = max(1, 4 * CHUNK // curvature.diagonal.size)
            units = (np.eye(min(step, work.size - i), work.size, i) for i in range(first, work.size, step))
            rows = np.concatenate([self._through_columns(unit) for unit in units])
        return _write_rows(rows, out)

    def _within_outputs(self, weights: Array, first: int) -> None:
        """Write the entries from row `first` on that join two coordinates of the same output."""
        work, gram = self.work, None
        alike = bool((weights == weights[:, :1]).all())
        for k, every in enumerate(work.of_output):
            old, columns = int(every.searchsorted(first)), work.column[every]
            if isinstance(work.store, DenseStore) and not alike:
                own = np.empty((len(every), len(every)), self._buffer.dtype)
                _write_gram(work.store, columns, weights[:, k], old, self.rough, own)
            else:
                gram = gram if alike and gram is not None else work.store.gram(weights[:, k], 0, self.rough)
                own = gram[np.ix_(columns, columns)]
            self._buffer[np.ix_(every[old:], every)] = own[old:]
            self._buffer[np.ix_(every[:old], every[old:])] = own[:old, old:]


def _write_gram(store: Store, columns: Array, weights: Array, first: int, rough: bool, out: Array) -> None:
    """The weighted Gram matrix of those columns. Only a dense store can give fewer than all."""
    if rough and isinstance(store, DenseStore):
        rounded_gram(store.values(rough), columns, weights, first, out)
    elif np.array_equal(columns, np.arange(len(store))):
        _write_rows(store.gram(weights, first, rough), out)
    else:
        assert store.rows is not None
        block = store.rows[columns] * np.sqrt(weights)
        _write_rows((block[first:] if first else block) @ block.T, out)


def _write_rows(rows: Array, out: Array) -> None:
    """Put the last rows of a symmetric matrix, and their mirror image, in the leading corner of `out`."""
    size = rows.shape[1]
    first = size - len(rows)
    out[first:size, :size], out[:first, first:size] = rows, rows[:, :first].T
