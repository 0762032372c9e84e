"""The Hessian of the loss in the coordinates of a working set, frozen at one point."""

import numpy as np

from riata.arrays import Array
from riata.design.loops import bundled_product
from riata.fast.stores import CHUNK, DenseStore, room
from riata.fast.working_set import WorkingSet
from riata.losses.curvature import Curvature, Diagonal, Softmax

NEGLIGIBLE = 0.02  # of the mean curvature of a row


class Hessian:
    """H = Z' curvature Z. The matrix is formed only if asked for, and grows with the working set."""

    def __init__(self, work: WorkingSet, curvature: Curvature, rough: bool = False) -> None:
        self.work, self.curvature = work, curvature
        self.rough = rough  # its entries are good to float32 only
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
            rows = self._rows(old)
            self._buffer[old:size, :size], self._buffer[:old, old:size] = rows, rows[:, :old].T
            self._filled = size
        return self._buffer

    def _capacity(self) -> int:
        work, most = self.work, self.work.coordinates.table.shape[1]
        # A quadratic loss keeps its Hessian, whose working set is likely to grow to twice the rows.
        expected = (
            min(2 * work.problem.design.shape[0], most // 3, 1000) if work.problem.loss.quadratic else 0
        )
        return room(max(work.size, 2 * expected // 3), most)

    def apply(self, directions: Array) -> Array:
        """H v for each row v."""
        if not self._filled:
            return self._through_columns(directions)
        return bundled_product(directions, self.matrix)

    def _through_columns(self, directions: Array) -> Array:
        return self.work.backward(self.curvature.apply(self.work.forward(directions)))

    def _rows(self, first: int) -> Array:
        """The rows of H from `first` on."""
        work, curvature = self.work, self.curvature
        if isinstance(curvature, Diagonal):
            if curvature.diagonal.ndim == 1:
                return work.store.gram(curvature.diagonal, first, self.rough)
            return self._within_outputs(np.zeros((work.size - first, work.size)), curvature.diagonal)
        if isinstance(curvature, Softmax) and isinstance(work.store, DenseStore):
            # Formed apart, the blocks within a class do not cancel where a probability is near 1.
            across = _across_classes(work, work.store.values(self.rough), curvature, first)
            return self._within_outputs(across, curvature.diagonal * (1 - curvature.probabilities))
        if work.rows is not None and curvature.diagonal.ndim == 1:
            return work.backward(curvature.apply(work.rows[first:]), self.rough)
        step = max(1, 4 * CHUNK // curvature.diagonal.size)
        units = (np.eye(min(step, work.size - i), work.size, i) for i in range(first, work.size, step))
        return np.concatenate([self._through_columns(unit) for unit in units])

    def _within_outputs(self, rows: Array, weights: Array) -> Array:
        """Fill in the entries of the last `rows` of H that join two coordinates of the same output."""
        work, first, gram = self.work, self.work.size - len(rows), None
        alike = bool((weights == weights[:, :1]).all())
        for k in range(weights.shape[1]):
            every = np.flatnonzero(work.output == k)
            new, columns = every >= first, work.column[every]
            if isinstance(work.store, DenseStore) and not alike:
                block = work.store.values(self.rough)[columns]
                block *= np.sqrt(weights[:, k]).astype(block.dtype)
                own = (block[new] if first else block) @ block.T
            else:
                gram = gram if alike and gram is not None else work.store.gram(weights[:, k], 0, self.rough)
                own = gram[np.ix_(columns[new], columns)]
            rows[np.ix_(every[new] - first, every)] = own
        return rows


def _across_classes(work: WorkingSet, columns: Array, curvature: Softmax, first: int) -> Array:
    """The rows from `first` on of -V'V, where V[i, (j, k)] = sqrt(w_i) p_ik z_ij.

    In float32, rows whose class is all but certain are left out, which only adds a little to H.
    """
    doubt = curvature.weights * (1 - (curvature.probabilities**2).sum(axis=1))
    kept = np.flatnonzero(doubt >= NEGLIGIBLE * doubt.mean() * (columns.dtype == np.float32))
    scales = (curvature.probabilities.T * np.sqrt(curvature.weights)).astype(columns.dtype)
    total = np.zeros((work.size - first, work.size), columns.dtype)
    for rows in np.array_split(kept, 1 + len(kept) // max(512, 4 * CHUNK // work.size)):
        block = columns.take(rows, axis=1)[work.column]
        block *= scales.take(rows, axis=1)[work.output]
        total -= block[first:] @ block.T
    return total
