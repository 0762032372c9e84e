"""The Hessian in the form that makes a sweep cheapest: weighted columns, a Gram matrix, or sparse columns."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array
from riata._numerics.jit import leaf_kernel
from riata._numerics.jit.vec8 import aligned
from riata._numerics.threads import in_pieces
from riata.data.products import dot_products, product
from riata.losses.curvature import Curvature, Diagonal, Softmax
from riata.penalties.grouping import flat_index
from riata.solvers.smooth.groups.axes import metric_of
from riata.solvers.smooth.groups.deflation import leading_directions
from riata.solvers.smooth.groups.layout import FACTORS, GRAM, ROWS, SPARSE, Metric, Penalty, Quadratic
from riata.solvers.smooth.hessian import Hessian
from riata.solvers.smooth.stores import SparseStore
from riata.solvers.smooth.working_set import WorkingSet

MAX_GRAM = 5_000  # columns
SPARSE_COST = 10  # of a sparse entry in a sweep, in entries of a Gram matrix
MAX_ROOTED = 2_000  # rows, for the square root of a curvature that is not diagonal
SINGLE, ROUGH = 1e-6, 1e-4  # what float32 resolves, and what a rough matrix does
MIN_ROUGH = 400  # columns of a Gram matrix
PADDING = 8  # rows are padded to a multiple of this, so that loops have no remainder

_NO_VALUES, _NO_INDEX = np.zeros((0, 0), np.float32), np.zeros(0, np.uint32)
_NOT_SPARSE = (np.zeros(0, np.uint64), _NO_INDEX, _NO_VALUES.ravel(), _NO_VALUES, _NO_VALUES)


class SharedHessian(Hessian):
    """H = G kron I, for outputs that share their curvature and whole rows. It does not follow growth."""

    exact = True

    def __init__(self, work: WorkingSet, curvature: Curvature) -> None:
        super().__init__(work, curvature)
        order = work.column[:: work.problem.width]
        self.gram = np.ascontiguousarray(work.gram(curvature.diagonal[:, 0])[np.ix_(order, order)])

    def apply(self, directions: Array) -> Array:
        return (self.gram @ directions.reshape(len(directions), len(self.gram), -1)).reshape(directions.shape)


class Form:
    """H on a working set, by columns that each carry `outputs` coordinates.

    If all outputs share their curvature, H = G kron I and only G is held. `hessian` gives exact products,
    and `quadratic` is what the sweeps read.
    """

    metric: Metric
    quadratic: Quadratic
    buffer: Array

    def __init__(self, hessian: Hessian) -> None:
        self.given, self.work, self.curvature = hessian, hessian.work, hessian.curvature
        problem = self.work.problem
        self.weights = self.curvature.diagonal.reshape(-1, problem.width)
        self.unit = problem.null.unit / np.sqrt(problem.null.stiffness)
        self.rough = Hessian(self.work, self.curvature, rough=True)
        self.kind, self.outputs, self.size = SPARSE, 0, 0
        self.shift: Array | None = None
        self.grow()

    def grow(self) -> None:
        """Take in the working set as it now stands."""
        work, before = self.work, (self.kind, self.outputs)
        self.order = work.column[:: work.problem.width]  # the store's column behind each of ours
        self.kind, self.outputs = self._choose()
        self.exact = self.kind != SPARSE or isinstance(self.curvature, Diagonal | Softmax)  # or only a bound
        if (self.kind, self.outputs) != before:
            self.size = self.probed = 0
        held, self.size = self.size // self.outputs, work.size
        self.hessian = self.given
        if self.kind != GRAM:  # a matrix that was formed for a smaller working set must not grow
            self.hessian = Hessian(work, self.curvature)
        elif self.outputs > 1:
            self.hessian = SharedHessian(work, self.curvature)
        self.scale = work.norms[:: self.outputs] * np.sqrt(work.problem.null.stiffness)
        self._hold_penalty()
        self.shift = None
        if self.kind == SPARSE:
            held, (squares, factors) = 0, self._hold_sparse()
        else:
            held, squares, factors = self._hold_dense(held if self.kind == ROWS else 0)
        # A constant column has no curvature, and a step must still be finite.
        strictness = self.common / self.scale
        squares = np.maximum(squares, np.repeat(1e-12 / strictness**2, self.outputs))
        self.diagonal = squares * np.repeat(self.common**2, self.outputs)
        by_output = np.vstack([squares, self.penalty.l2]).reshape(3, -1, self.outputs)
        shared = bool((by_output == by_output[..., :1]).all())
        known = self.metric if held else None
        self.metric = metric_of(
            self.quadratic, self.penalty.starts, self._turnable(), shared, squares, factors, strictness, known
        )

    def _hold_penalty(self) -> None:
        """Cut the columns into blocks, and put the penalty into the kernels' units."""
        blocks, K = self.work.blocks, self.outputs
        firsts = blocks.members[blocks.starts[:-1]] // K
        begins = ~blocks.grouped[::K]
        begins[firsts] = True
        starts = np.append(np.flatnonzero(begins), len(begins))
        self.levels = np.zeros((2, len(starts) - 1))
        self.levels[:, np.searchsorted(starts, firsts)] = blocks.group
        largest = np.maximum.reduceat(self.scale, starts[:-1])
        self.common = np.repeat(largest, np.diff(starts))
        common = np.repeat(self.common, K)
        self.units = np.array([common / self.unit, 1 / (common * self.unit)])
        l1, l2 = np.array(blocks.l1) * self.units[1], np.array(blocks.l2) / common**2
        bounds = blocks.lower * self.units[0], blocks.upper * self.units[0]
        self.penalty = Penalty(
            starts, self.levels / (largest * self.unit), bool(l1.any() or l2.any()), l1, l2, *bounds
        )

    def _turnable(self) -> Array:
        """The blocks whose whole penalty is unchanged by a rotation."""
        penalty, starts = self.penalty, self.penalty.starts * self.outputs
        if not penalty.mixed:
            return np.ones(len(starts) - 1, bool)
        firsts = np.repeat(starts[:-1], np.diff(starts))
        uneven = penalty.l1.any(axis=0) | (penalty.l2 != penalty.l2[:, firsts]).any(axis=0)
        return ~np.logical_or.reduceat(uneven, starts[:-1])

    def _choose(self) -> tuple[int, int]:
        """The kind of form, and the outputs that each of its columns carries."""
        work, store, (n, width) = self.work, self.work.store, self.weights.shape
        whole = np.array_equal(work.column * width + work.output, flat_index(self.order, width))
        shared = (
            whole and isinstance(self.curvature, Diagonal) and (self.weights == self.weights[:, :1]).all()
        )
        count, most = len(store) if shared else work.size, MAX_GRAM
        if isinstance(store, SparseStore) and isinstance(self.curvature, Diagonal | Softmax):
            most = min(most, int(np.sqrt(SPARSE_COST * store.values.nnz))) if shared else 0
        if work.rows is not None and count > min(n, most) and (shared or (width == 1 and n <= MAX_ROOTED)):
            return ROWS, width
        if count <= most or not whole or (work.rows is None and not isinstance(store, SparseStore)):
            return GRAM, width if shared else 1
        return SPARSE, width

    @property
    def gram(self) -> Array:
        return self.hessian.gram if isinstance(self.hessian, SharedHessian) else self.hessian.matrix

    def rows(self, columns: Array | slice) -> Array:
        """Those columns of Z, one a row, where H = Z'Z."""
        assert self.work.rows is not None
        chosen = self.work.rows[columns if self.outputs == 1 else self.order[columns]]
        return chosen * self._root if self._root.ndim == 1 else chosen @ self._root

    @cached_property
    def _root(self) -> Array:
        if isinstance(self.curvature, Diagonal):
            return np.sqrt(self.weights[:, 0])
        matrix = self.curvature.apply(np.eye(len(self.weights)))
        return np.linalg.cholesky(
            matrix + np.diag(1e-12 * self.weights[:, 0] + 1e-14 * self.weights.max() + 1e-300)
        )

    def changes(self, directions: Array, single: bool) -> Array:
        """H e for each row e. Float32 is fine enough if it is allowed, and the sweeps' matrix is rougher."""
        if not (single and self.quadratic.resolved == ROUGH):
            return self.hessian.apply(directions)
        return self.work.backward(self.curvature.apply(self.work.forward(directions, True)), True)

    def times(self, change: Array) -> Array:
        """H e, for one change e."""
        return self.hessian.apply(change[None])[0]

    def _hold_dense(self, held: int) -> tuple[int, Array, Array]:
        """Fill in the matrix, of which the first `held` rows stand.

        Returns how many columns keep their common factors; the diagonal of H; and those factors.
        """
        work, count, per_scale, resolved = self.work, len(self.scale), 1 / self.common, SINGLE
        if self.kind == GRAM:
            source, order, across = self._source_of_gram(), np.arange(count), per_scale
            resolved = SINGLE if self.hessian.exact or self.hessian.rough else ROUGH
        elif self._root.ndim == 1:
            assert work.rows is not None
            source, order, across = work.rows, self.order, self._root
        else:
            source, order, across = self.rows(slice(None)), np.arange(count), np.ones(len(self.weights))
        self.width = len(across) + -len(across) % PADDING
        if not held or len(self.buffer) < count:  # pages that are never touched cost nothing
            room = min(16 * count, work.problem.size + 1) if self.kind == ROWS else count
            self.buffer, self.squares, held = aligned(room, self.width), np.empty(room), 0
        matrix, squares = self.buffer[:count], self.squares[:count]

        def fill(part: slice) -> None:
            _rescale(source, order, per_scale, across, held + part.start, held + part.stop, matrix, squares)

        in_pieces(fill, count - held, 10 * (count - held) * self.width)
        if self.kind == GRAM:
            squares[:] = matrix.diagonal()
        self.quadratic = Quadratic(self.kind, self.outputs, resolved, matrix, *_NOT_SPARSE)

        if count >= 2 * self.probed and (self.kind == GRAM or self.probed < 2 * self.width):
            self.probes, self.probed, held = self._probe(matrix, squares), count, 0
        probes = resized(self.probes, self.width)
        factors = np.ascontiguousarray(dot_products(probes, matrix[held:]).T)
        factors = np.concatenate([self.metric.factors, factors]) if held else factors
        return held, np.repeat(squares, self.outputs), factors

    def _source_of_gram(self) -> Array:
        """An array with H in its leading corner. A rough one will do if it is large, and H is not held."""
        work = self.work
        if isinstance(self.hessian, SharedHessian):
            return self.hessian.gram
        if work.problem.loss.quadratic and work.allows_rough and work.size > MIN_ROUGH:
            self.hessian = Hessian(work, self.curvature)
            return self.rough.buffer
        return self.hessian.buffer

    def _probe(self, matrix: Array, squares: Array) -> Array:
        """The vectors whose products with a row of the matrix are that column's common factors."""

        def through(directions: Array) -> Array:
            return product(directions, matrix) if self.kind == ROWS else resized(directions, self.width)

        return through(
            leading_directions(lambda rows: dot_products(through(rows), matrix), self._weights(squares))
        )

    def _weights(self, squares: Array) -> Array:
        """Columns count by their size within their group, since the penalty holds the small ones still."""
        starts = self.penalty.starts
        sizes = np.repeat(np.maximum.reduceat(squares, starts[:-1]), np.diff(starts))
        sizes[: self.work.n_intercepts // self.outputs] = 0
        return 1 / np.where(sizes > 0, sizes, np.inf)

    def _hold_sparse(self) -> tuple[Array, Array]:
        """The columns as stored, uncentred: the intercept takes up the difference, `shift`.

        A curvature that is neither diagonal nor the multinomial's is replaced by the diagonal that bounds it.
        """
        work, curvature = self.work, self.curvature
        stored = (
            work.store.values if isinstance(work.store, SparseStore) else sp.csc_array(work.rows).T.tocsc()
        )
        if isinstance(work.store, SparseStore) and work.n_intercepts:
            self.shift = work.store.shift[self.order]
        z, n = stored[:, self.order], len(self.weights)
        d, v, stiffness = self.weights, np.zeros_like(self.weights), work.problem.null.stiffness
        if isinstance(curvature, Softmax):
            v = curvature.probabilities * np.sqrt(curvature.weights)[:, None]
        squares = (z.power(2).T @ (d - v**2) / self.common[:, None] ** 2).ravel()
        data = z.data * np.repeat(np.sqrt(stiffness) / self.common, np.diff(z.indptr))
        data, d, v = (a.astype(np.float32, "C") for a in (data, d / stiffness, v / np.sqrt(stiffness)))
        indptr, indices = z.indptr.astype(np.uint64), z.indices.astype(np.uint32)
        self.quadratic = Quadratic(SPARSE, self.outputs, SINGLE, _NO_VALUES, indptr, indices, data, d, v)
        self.width, factors = n, np.zeros((len(self.scale), FACTORS), np.float32)
        if not isinstance(curvature, Softmax) and (d == d[:, :1]).all():  # the outputs must share the factors
            z = sp.csc_array((data, z.indices, z.indptr), z.shape)

            def times(directions: Array) -> Array:
                return (z.T @ (d[:, :1] * (z @ directions.T))).T

            factors[:] = times(leading_directions(times, self._weights(squares[:: self.outputs]))).T
        return squares, factors


def resized(values: Array, width: int) -> Array:
    """Each row, cut short or padded with zeros."""
    new = np.zeros((*values.shape[:-1], width), values.dtype)
    new[..., : values.shape[-1]] = values[..., :width]
    return new


@leaf_kernel
def _rescale(
    source: Array, order: Array, down: Array, across: Array, top: int, bottom: int, out: Array, squares: Array
) -> None:
    """Those rows of diag(down) source[order] diag(across), padded with zeros, and their sums of squares."""
    for j in range(top, bottom):
        row, new, factor, total = source[order[j]], out[j], down[j], 0.0
        for i in range(len(across)):
            new[i] = value = factor * row[i] * across[i]
            total += value * value
        for i in range(len(across), len(new)):
            new[i] = 0
        squares[j] = total
