"""The quadratic model as the kernels read it: cut into blocks, scaled, and in float32.

The Hessian takes the form that makes a sweep cheapest: weighted columns, a Gram matrix, or sparse columns.
"""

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
from riata.solvers.smooth.groups.axes import step_metric
from riata.solvers.smooth.groups.deflation import leading_directions
from riata.solvers.smooth.groups.layout import (
    FACTORS,
    GRAM,
    ROWS,
    SPARSE,
    ScaledHessian,
    ScaledPenalty,
    StepMetric,
)
from riata.solvers.smooth.hessian import Hessian
from riata.solvers.smooth.stores import SparseStore
from riata.solvers.smooth.working_set import WorkingSet

MAX_GRAM = 5_000  # columns: 100 MB in float32
SPARSE_COST = 10  # of a sparse entry in a sweep, in entries of a Gram matrix
MAX_ROOTED = 2_000  # rows, for the square root of a curvature that is not diagonal
FLOAT32_PRECISION = 1e-6  # of products with an exact matrix that is rounded to float32
COARSE_PRECISION = 1e-4  # of those with a Gram matrix that was formed in low precision
MIN_COARSE_GRAM = 400  # columns, from which that saves more than the checks that it needs
MIN_DIAGONAL = 1e-12  # a constant column has no curvature, and a step must still be finite
PADDING = 8  # rows are padded to a multiple of this, so that loops have no remainder
SPARE_COLUMNS = 16  # times those held, to grow into: pages that are never touched cost nothing

_NO_VALUES = np.zeros((0, 0), np.float32)
_NOT_SPARSE = (np.zeros(0, np.uint64), np.zeros(0, np.uint32), _NO_VALUES.ravel(), _NO_VALUES, _NO_VALUES)


class SharedHessian(Hessian):
    """H = G kron I, for outputs that share their curvature and whole rows. It does not follow growth."""

    exact = True

    def __init__(self, work: WorkingSet, curvature: Curvature) -> None:
        super().__init__(work, curvature)
        order = work.column[:: work.problem.width]
        self.gram = np.ascontiguousarray(work.gram(curvature.diagonal[:, 0])[np.ix_(order, order)])

    def apply(self, directions: Array) -> Array:
        return (self.gram @ directions.reshape(len(directions), len(self.gram), -1)).reshape(directions.shape)


class ScaledModel:
    """H and the penalty on a working set, by columns that each carry `outputs` coordinates.

    If all outputs share their curvature, H = G kron I and only G is held. `hessian` gives exact products;
    `scaled_hessian`, `penalty` and `metric` are what the sweeps read.
    """

    scaled_hessian: ScaledHessian
    penalty: ScaledPenalty
    metric: StepMetric
    buffer: Array  # the dense matrix, with room to grow
    shift: Array | None  # the means of sparse columns, which are held uncentred

    def __init__(self, hessian: Hessian) -> None:
        self.given_hessian = hessian
        self.work = hessian.work
        self.curvature = hessian.curvature
        self.coarse_hessian = Hessian(self.work, self.curvature, True)
        problem = self.work.problem
        self.weights = self.curvature.diagonal.reshape(-1, problem.width)
        self.unit = problem.null.unit / np.sqrt(problem.null.curvature)
        self.kind = SPARSE
        self.outputs = 0
        self.size = 0
        self.grow()

    def grow(self) -> None:
        """Take in the working set as it now stands."""
        work = self.work
        self.order = work.column[:: work.problem.width]  # the store's column behind each of ours
        form = self._choose_form()
        if form != (self.kind, self.outputs):
            self.size = 0
            self.n_probed = 0  # the columns at the last search for common factors
        self.kind, self.outputs = form
        self.exact = self.kind != SPARSE or isinstance(self.curvature, Diagonal | Softmax)  # or only a bound
        n_kept = self.size // self.outputs if self.kind == ROWS else 0
        self.size = work.size
        self.hessian = self.given_hessian
        if self.kind != GRAM:  # a matrix that was formed for a smaller working set must not grow
            self.hessian = Hessian(work, self.curvature)
        elif self.outputs > 1:
            self.hessian = SharedHessian(work, self.curvature)
        self.column_scale = work.norms[:: self.outputs] * np.sqrt(work.problem.null.curvature)
        self._scale_penalty()
        self.shift = None
        if self.kind == SPARSE:
            diagonal, factors = self._scale_sparse()
        else:
            n_kept, diagonal, factors = self._scale_dense(n_kept)

        kkt_scale = self.block_scale / self.column_scale
        diagonal = np.maximum(diagonal, np.repeat(MIN_DIAGONAL / kkt_scale**2, self.outputs))
        self.diagonal = diagonal * np.repeat(self.block_scale**2, self.outputs)  # in the problem's units
        by_output = np.vstack([diagonal, self.penalty.l2]).reshape(3, -1, self.outputs)
        self.metric = step_metric(
            self.scaled_hessian,
            self.penalty.starts,
            self._rotatable(),
            bool((by_output == by_output[..., :1]).all()),
            diagonal,
            factors,
            kkt_scale,
            self.metric if n_kept else None,
        )

    @property
    def gram(self) -> Array:
        return self.hessian.gram if isinstance(self.hessian, SharedHessian) else self.hessian.matrix

    def rows(self, columns: Array | slice) -> Array:
        """Those columns of Z, one a row, where H = Z'Z."""
        assert self.work.rows is not None
        chosen = self.work.rows[columns if self.outputs == 1 else self.order[columns]]
        return chosen * self._root if self._root.ndim == 1 else chosen @ self._root

    def finer_products(self, directions: Array, allow_float32: bool) -> Array:
        """H e for each row e, more precisely than the sweeps have it."""
        if allow_float32 and self.scaled_hessian.precision == COARSE_PRECISION:
            return self.work.backward(self.curvature.apply(self.work.forward(directions, True)), True)
        return self.hessian.apply(directions)

    def times(self, change: Array) -> Array:
        """H e, for one change e."""
        return self.hessian.apply(change[None])[0]

    def _choose_form(self) -> tuple[int, int]:
        """How H is held, and the outputs that each of its columns carries."""
        work = self.work
        store = work.store
        n, width = self.weights.shape
        whole_rows = np.array_equal(work.column * width + work.output, flat_index(self.order, width))
        is_diagonal = isinstance(self.curvature, Diagonal)
        shared = whole_rows and is_diagonal and (self.weights == self.weights[:, :1]).all()
        count = len(store) if shared else work.size
        max_gram = MAX_GRAM
        if isinstance(store, SparseStore) and isinstance(self.curvature, Diagonal | Softmax):
            max_gram = min(max_gram, int(np.sqrt(SPARSE_COST * store.values.nnz))) if shared else 0
        has_root = shared or (width == 1 and n <= MAX_ROOTED)
        if work.rows is not None and count > min(n, max_gram) and has_root:
            return ROWS, width
        if count <= max_gram or not whole_rows or (work.rows is None and not isinstance(store, SparseStore)):
            return GRAM, width if shared else 1
        return SPARSE, width

    def _scale_penalty(self) -> None:
        """Cut the columns into blocks, and put the penalty into the kernels' units."""
        blocks = self.work.blocks
        K = self.outputs
        group_firsts = blocks.members[blocks.starts[:-1]] // K
        begins_block = ~blocks.grouped[::K]
        begins_block[group_firsts] = True
        starts = np.append(np.flatnonzero(begins_block), len(begins_block))
        self.block_weights = np.zeros((2, len(starts) - 1))  # in the problem's units
        self.block_weights[:, np.searchsorted(starts, group_firsts)] = blocks.group
        largest_scales = np.maximum.reduceat(self.column_scale, starts[:-1])
        self.block_scale = np.repeat(largest_scales, np.diff(starts))  # of each column's block
        scale = np.repeat(self.block_scale, K)
        self.coef_scale = scale / self.unit
        self.gradient_scale = 1 / (scale * self.unit)
        l1 = np.array(blocks.l1) * self.gradient_scale
        l2 = np.array(blocks.l2) / scale**2
        self.penalty = ScaledPenalty(
            starts=starts,
            weights=self.block_weights / (largest_scales * self.unit),
            elementwise=bool(l1.any() or l2.any()),
            l1=l1,
            l2=l2,
            lower=blocks.lower * self.coef_scale,
            upper=blocks.upper * self.coef_scale,
        )

    def _rotatable(self) -> Array:
        """The blocks whose whole penalty is unchanged by a rotation."""
        penalty = self.penalty
        starts = penalty.starts * self.outputs
        if not penalty.elementwise:
            return np.ones(len(starts) - 1, bool)
        firsts = np.repeat(starts[:-1], np.diff(starts))
        uneven = penalty.l1.any(axis=0) | (penalty.l2 != penalty.l2[:, firsts]).any(axis=0)
        return ~np.logical_or.reduceat(uneven, starts[:-1])

    @cached_property
    def _root(self) -> Array:
        """A square root of the curvature: a vector if that is diagonal."""
        if isinstance(self.curvature, Diagonal):
            return np.sqrt(self.weights[:, 0])
        matrix = self.curvature.apply(np.eye(len(self.weights)))
        jitter = 1e-12 * self.weights[:, 0] + 1e-14 * self.weights.max() + 1e-300  # it may be singular
        return np.linalg.cholesky(matrix + np.diag(jitter))

    def _scale_dense(self, n_kept: int) -> tuple[int, Array, Array]:
        """Fill in the matrix, of which the first `n_kept` rows stand.

        Returns how many columns keep their common factors; the diagonal of H; and those factors.
        """
        work = self.work
        count = len(self.column_scale)
        down = 1 / self.block_scale
        order = np.arange(count)
        precision = FLOAT32_PRECISION
        if self.kind == GRAM:
            source = self._gram_buffer()
            across = down
            if not (self.hessian.exact or self.hessian.in_float32):
                precision = COARSE_PRECISION
        elif self._root.ndim == 1:
            assert work.rows is not None
            source = work.rows
            order = self.order
            across = self._root
        else:
            source = self.rows(slice(None))
            across = np.ones(len(self.weights))
        self.width = len(across) + -len(across) % PADDING
        if not n_kept or len(self.buffer) < count:
            capacity = min(SPARE_COLUMNS * count, work.problem.size + 1) if self.kind == ROWS else count
            self.buffer = aligned(capacity, self.width)
            self.squares = np.empty(capacity)
            n_kept = 0
        matrix = self.buffer[:count]
        diagonal = self.squares[:count]

        def fill(part: slice) -> None:
            _rescale(source, order, down, across, n_kept + part.start, n_kept + part.stop, matrix, diagonal)

        in_pieces(fill, count - n_kept, 10 * (count - n_kept) * self.width)
        if self.kind == GRAM:
            diagonal[:] = matrix.diagonal()
        self.scaled_hessian = ScaledHessian(self.kind, self.outputs, precision, matrix, *_NOT_SPARSE)

        # Search for factors each time that the columns double, until there are twice as many as rows.
        if count >= 2 * self.n_probed and (self.kind == GRAM or self.n_probed < 2 * self.width):
            self.probes = self._find_probes(matrix, diagonal)
            self.n_probed = count
            n_kept = 0
        factors = np.ascontiguousarray(dot_products(resized(self.probes, self.width), matrix[n_kept:]).T)
        if n_kept:
            factors = np.concatenate([self.metric.factors, factors])
        return n_kept, np.repeat(diagonal, self.outputs), factors

    def _gram_buffer(self) -> Array:
        """An array with H in its leading corner. A coarse one will do if it is large, and H is not held."""
        work = self.work
        if isinstance(self.hessian, SharedHessian):
            return self.hessian.gram
        if work.problem.loss.quadratic and work.allows_float32 and work.size > MIN_COARSE_GRAM:
            self.hessian = Hessian(work, self.curvature)
            return self.coarse_hessian.buffer
        return self.hessian.buffer

    def _find_probes(self, matrix: Array, diagonal: Array) -> Array:
        """The vectors whose products with a row of the matrix are that column's common factors."""

        def as_probes(directions: Array) -> Array:
            return product(directions, matrix) if self.kind == ROWS else resized(directions, self.width)

        def times(directions: Array) -> Array:
            return dot_products(as_probes(directions), matrix)

        return as_probes(leading_directions(times, self._factor_weights(diagonal)))

    def _factor_weights(self, diagonal: Array) -> Array:
        """Columns count by their size within their group, since the penalty holds the small ones still."""
        starts = self.penalty.starts
        sizes = np.repeat(np.maximum.reduceat(diagonal, starts[:-1]), np.diff(starts))
        sizes[: self.work.n_intercepts // self.outputs] = 0
        return 1 / np.where(sizes > 0, sizes, np.inf)

    def _scale_sparse(self) -> tuple[Array, Array]:
        """Hold the columns as stored, and return the diagonal of H and its common factors.

        A curvature that is neither diagonal nor the multinomial's is replaced by the diagonal that bounds it.
        """
        work = self.work
        curvature = self.curvature
        if isinstance(work.store, SparseStore):
            z = work.store.values[:, self.order]
            if work.n_intercepts:
                self.shift = work.store.shift[self.order]
        else:
            z = sp.csc_array(work.rows).T.tocsc()[:, self.order]
        v = np.zeros_like(self.weights)
        if isinstance(curvature, Softmax):
            v = curvature.probabilities * np.sqrt(curvature.weights)[:, None]
        diagonal = (z.power(2).T @ (self.weights - v**2) / self.block_scale[:, None] ** 2).ravel()

        usual_curvature = work.problem.null.curvature
        column_factors = np.repeat(np.sqrt(usual_curvature) / self.block_scale, np.diff(z.indptr))
        data = (z.data * column_factors).astype(np.float32)
        d = (self.weights / usual_curvature).astype(np.float32, "C")
        self.scaled_hessian = ScaledHessian(
            kind=SPARSE,
            outputs=self.outputs,
            precision=FLOAT32_PRECISION,
            matrix=_NO_VALUES,
            indptr=z.indptr.astype(np.uint64),
            indices=z.indices.astype(np.uint32),
            data=data,
            d=d,
            v=(v / np.sqrt(usual_curvature)).astype(np.float32, "C"),
        )
        self.width = len(self.weights)
        factors = np.zeros((len(self.column_scale), FACTORS), np.float32)
        if not isinstance(curvature, Softmax) and (d == d[:, :1]).all():  # the outputs must share the factors
            z = sp.csc_array((data, z.indices, z.indptr), z.shape)

            def times(directions: Array) -> Array:
                return (z.T @ (d[:, :1] * (z @ directions.T))).T

            factors[:] = times(leading_directions(times, self._factor_weights(diagonal[:: self.outputs]))).T
        return diagonal, factors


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
        row = source[order[j]]
        new = out[j]
        factor = down[j]
        total = 0.0
        for i in range(len(across)):
            value = factor * row[i] * across[i]
            new[i] = value
            total += value * value
        for i in range(len(across), len(new)):
            new[i] = 0
        squares[j] = total
