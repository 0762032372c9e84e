"""The Hessian in the form that makes a sweep cheapest: weighted columns, a Gram matrix, or sparse columns."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array
from riata.fast.groups.deflation import common_factors
from riata.fast.groups.layout import FACTORS, GRAM, ROWS, SPARSE, Quadratic
from riata.fast.hessian import Hessian
from riata.fast.stores import InPlaceStore, SparseStore
from riata.fast.working_set import WorkingSet
from riata.losses.curvature import Curvature, Diagonal, Softmax

MOST_GRAM = 5_000  # columns
MOST_GRAM_OF_SPARSE = 1_000  # columns, however few their entries
MOST_ROOTED = 2_000  # rows, for the square root of a curvature that is not diagonal
LANES = 32  # rows are padded to a multiple of this, so that loops have no remainder

_NO_VALUES, _NO_INDEX = np.zeros((0, 0), np.float32), np.zeros(0, np.uint32)
_NOT_SPARSE = (np.zeros(0, np.uint64), _NO_INDEX, _NO_VALUES.ravel(), _NO_VALUES, _NO_VALUES)


def aligned(rows: int, width: int) -> Array:
    """Zeros in float32, starting on a cache line so that no vector load straddles two."""
    room = np.zeros(rows * width + 16, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: rows * width].reshape(rows, width)


class SharedHessian(Hessian):
    """H = G kron I, for outputs that share their curvature and whole rows. It does not follow growth."""

    exact = True

    def __init__(self, work: WorkingSet, curvature: Curvature) -> None:
        super().__init__(work, curvature)
        order = work.column[:: work.problem.width]
        self.gram = work.gram(curvature.diagonal[:, 0])[np.ix_(order, order)]

    def apply(self, directions: Array) -> Array:
        return (self.gram @ directions.reshape(len(directions), len(self.gram), -1)).reshape(directions.shape)


class Form:
    """H as the working set now stands, on columns that each carry `outputs` coordinates.

    If all outputs share their curvature, H = G kron I and only G is held. `before` is the form that
    the same Hessian had before the working set grew.
    """

    def __init__(self, hessian: Hessian, before: "Form | None") -> None:
        self.hessian, work, curvature = hessian, hessian.work, hessian.curvature
        self.size, store, null = work.size, work.store, work.problem.null
        n, width = work.problem.design.shape[0], work.problem.width
        self.weights = curvature.diagonal.reshape(n, width)
        self.order = work.column[::width]  # the store's column behind each of ours
        whole = len(store) * width == work.size and (work.output == np.arange(work.size) % width).all()
        whole = whole and (work.column == np.repeat(self.order, width)).all()
        shared = whole and isinstance(curvature, Diagonal) and (self.weights == self.weights[:, :1]).all()

        count, most = len(store) if shared else work.size, MOST_GRAM
        by_row = isinstance(curvature, Diagonal | Softmax)
        if isinstance(store, SparseStore) and by_row:
            most = min(most, max(MOST_GRAM_OF_SPARSE, int(np.sqrt(10 * store.values.nnz))))
        if work.rows is not None and count > min(n, most) and (shared or (width == 1 and n <= MOST_ROOTED)):
            self.kind = ROWS
        else:
            self.kind = GRAM if count <= most or isinstance(store, InPlaceStore) or not whole else SPARSE
        self.exact = self.kind != SPARSE or by_row  # or else the sweeps see only a bound on H
        self.outputs = width if shared or self.kind == SPARSE else 1
        if self.kind == GRAM and self.outputs > 1:
            self.hessian = SharedHessian(work, curvature)
        elif self.kind != GRAM:  # a matrix that was formed for a smaller working set must not grow
            self.hessian = Hessian(work, curvature)
        self.scale = work.norms[:: self.outputs] * np.sqrt(null.stiffness)
        self.unit = null.unit / np.sqrt(null.stiffness)
        self.factors = np.zeros((len(self.scale), FACTORS))
        self.per_scale = np.repeat(1 / self.scale, self.outputs)
        self.shift: Array | None = None
        if self.kind == SPARSE:
            self._hold_sparse()
        else:
            before = before if before is not None and before.kind == self.kind else None
            self._hold_dense(before)
            self._find_factors(before)
        # A constant column has no curvature, and a step must still be finite.
        self.diagonal = np.maximum(self.diagonal, np.repeat(1e-12 * self.scale**2, self.outputs))
        common = np.repeat((self.factors**2).sum(axis=1), self.outputs)
        self.own = np.maximum(self.diagonal - common, 1e-4 * self.diagonal)

    @property
    def gram(self) -> Array:
        return self.hessian.gram if isinstance(self.hessian, SharedHessian) else self.hessian.matrix

    def rows(self, columns: Array | slice) -> Array:
        """Those columns of Z, one a row, where H = Z'Z."""
        chosen = self.hessian.work.rows[columns if self.outputs == 1 else self.order[columns]]
        return chosen * self._root if self._root.ndim == 1 else chosen @ self._root

    @cached_property
    def _root(self) -> Array:
        if isinstance(curvature := self.hessian.curvature, Diagonal):
            return np.sqrt(self.weights[:, 0])
        values, vectors = np.linalg.eigh(curvature.apply(np.eye(len(self.weights))))
        return vectors * np.sqrt(np.maximum(values, 0))

    def times(self, change: Array) -> Array:
        """H e, in float64."""
        return self.hessian.apply(change[None])[0]

    def _hold_dense(self, before: "Form | None") -> None:
        count, scale = len(self.scale), self.scale
        self.used = len(self.weights) if self.kind == ROWS else count
        self.width = -(-(self.used + FACTORS) // LANES) * LANES
        held = len(before.scale) if before is not None and self.kind == ROWS else 0
        if held and before is not None and len(before.buffer) >= count:
            self.buffer: Array = before.buffer
        else:
            self.buffer, held = aligned(count * (2 if self.kind == ROWS else 1), self.width), 0
        matrix = self.buffer[:count]
        if self.kind == ROWS:
            for first in range(held, count, step := 1 + 30_000 // self.used):  # in pieces that stay in cache
                part = slice(first, min(first + step, count))
                np.multiply(self.rows(part), 1 / scale[part, None], out=matrix[part, : self.used])
            diagonal = np.einsum("ij,ij->i", matrix[:, : self.used], matrix[:, : self.used]) * scale**2
        else:
            # Entry (j, i) turns coefficient j, times scale[j], into gradient i, over scale[i].
            np.multiply(self.gram / scale, 1 / scale[:, None], out=matrix[:, :count])
            diagonal = self.gram.diagonal()
        self.diagonal: Array = np.repeat(diagonal, self.outputs)
        self.quadratic = Quadratic(self.kind, matrix, *_NOT_SPARSE, scale, self.unit)

    def _find_factors(self, before: "Form | None") -> None:
        matrix, count, blocks = self.quadratic.matrix, len(self.scale), self.hessian.work.blocks
        body = matrix[:, : self.used]

        def times(directions: Array) -> Array:
            product = directions.astype(np.float32) @ body
            return (product @ body.T if self.kind == ROWS else product).astype(float)

        # Columns count by their size within their group, since the penalty holds the small ones still.
        sizes = self.diagonal.copy()
        if blocks.has_groups:
            sizes[blocks.members] = np.maximum.reduceat(sizes[blocks.members], blocks.starts[:-1])[
                blocks.group_of
            ]
        weights = self.scale**2 / np.where(sizes > 0, sizes, np.inf)[:: self.outputs]
        weights *= np.arange(count) * self.outputs >= self.hessian.work.n_intercepts
        start = np.random.default_rng(0).standard_normal((FACTORS, count)) * (weights > 0) / np.sqrt(count)
        resumed = before is not None and before.outputs == self.outputs and 2 * before.size > self.size
        if resumed and before is not None:
            start *= 1e-2
            start[:, : len(before.scale)] += before.directions
        wanted = min(FACTORS, count // 4)
        self.directions: Array = start
        if wanted:
            factors, self.directions[:wanted] = common_factors(
                times, weights, start[:wanted], 1 if resumed else 2
            )
            self.factors[:, :wanted] = (factors * self.scale).T
        matrix[:, -FACTORS:] = self.factors / self.scale[:, None]

    def _hold_sparse(self) -> None:
        """The columns as stored, uncentred: the intercept takes up the difference, `shift`.

        A curvature that is neither diagonal nor the multinomial's is replaced by the diagonal that bounds it.
        """
        work, curvature = self.hessian.work, self.hessian.curvature
        stored = work.store.values if isinstance(work.store, SparseStore) else sp.csc_array(work.rows.T)
        if isinstance(work.store, SparseStore) and work.n_intercepts:
            self.shift = work.store.shift[self.order]
        z, n = stored[:, self.order], len(self.weights)
        d, v, stiffness = self.weights, np.zeros((n, 0)), work.problem.null.stiffness
        if isinstance(curvature, Softmax):
            v = curvature.probabilities * np.sqrt(curvature.weights)[:, None]
        self.diagonal = (z.power(2).T @ (d - v**2 if v.size else d)).ravel()
        data = z.data * np.repeat(np.sqrt(stiffness) / self.scale, np.diff(z.indptr))
        values = (data, d.T / stiffness, v.T / np.sqrt(stiffness))
        arrays = (
            z.indptr.astype(np.uint64),
            z.indices.astype(np.uint32),
            *(a.astype(np.float32, "C") for a in values),
        )
        self.quadratic = Quadratic(SPARSE, _NO_VALUES, *arrays, self.scale, self.unit)
        self.width = n + FACTORS
