"""The entries -sum_i w_i p_ik p_il z_ia z_ib of the multinomial's Hessian, which join two classes k and l.

Once the classes are told apart, a row is in doubt between few of them. A float32 Hessian leaves out the other
pairs, which only adds a little to it, since the entries within a class are exact.
"""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array, frozen, signed, unsigned
from riata._numerics.jit import vector_kernel
from riata._numerics.jit.simd import read_only
from riata._numerics.products import dots
from riata._numerics.threads import ALIGNED, in_pieces, summed
from riata.data.sparse_loops import weighted_gram
from riata.losses.curvature import Softmax
from riata.solvers.smooth.stores import CHUNK, DenseStore, SparseStore
from riata.solvers.smooth.working_set import WorkingSet

NEGLIGIBLE = 0.2  # of the mean of w_i p_ik p_il over all rows and pairs
GATHER_ROWS = 512  # rows gathered at a time
GATHERED = 80  # multiplications that take as long as gathering an entry on each side
SCANNED = 30  # and as looking at one row for one pair
SAMPLE = 9_000  # rows times pairs, from which to judge how many are left


class _ClassColumns(NamedTuple):
    """Class k has the coordinates order[starts[k]:starts[k + 1]], whose `columns` are rows of `values`."""

    values: Array
    columns: Array
    order: Array
    starts: Array
    scales: Array  # sqrt(w_i) p_ik, a row for each class
    floor: float  # a row counts for a pair if the product of their scales is above this


def across_classes(work: WorkingSet, curvature: Softmax, in_float32: bool, out: Array) -> None:
    """Write them into `out`. Entries within a class are left undefined."""
    n = len(curvature.probabilities)
    size = work.size
    scales = curvature.probabilities.T * np.sqrt(curvature.weights)
    if isinstance(work.store, SparseStore):
        np.negative(_sparse_products(work, work.store, scales), out=out[:size, :size])
        return
    assert isinstance(work.store, DenseStore)
    columns = work.store.values(in_float32)
    scales = np.array(scales, columns.dtype, order="C")
    if columns.dtype == np.float32 and _by_pairs_if_quicker(work, columns, scales, out):
        return

    def of_rows(rows: slice) -> Array:
        block = columns[work.column, rows]
        block *= scales[work.output, rows]
        return block @ block.T

    np.negative(summed(of_rows, n, max(512, CHUNK // size), size**2), out=out[:size, :size])


def _sparse_products(work: WorkingSet, store: SparseStore, scales: Array) -> Array:
    """Z'Z, where a coordinate's column of Z is (x - c) s: x is sparse, c its shift, s its class's scales.

    With S the columns x s, that is S'S - A - A', where A[a, b] = c_b s_b'(S_a - c_a s_a / 2).
    """
    n = scales.shape[1]
    total = np.zeros((work.size, work.size))
    sums = np.zeros((work.size, len(scales)))
    entries = int(np.diff(store.values.indptr)[work.column].sum())
    step = 1 + n * max(CHUNK, work.size**2) // (entries + 1)
    for start in range(0, n, step):
        part = scales[:, start : start + step]
        block = (store.values if step >= n else store.values[start : start + step])[:, work.column].tocsr()
        rows = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
        block.data *= part[work.output[block.indices], rows]
        total += weighted_gram(block, np.ones(block.shape[0]))
        sums += block.T @ part.T
    shift = store.shift[work.column]
    sums -= shift[:, None] * (scales @ scales.T)[work.output] / 2
    cross = sums[:, work.output]
    cross *= shift
    total -= cross
    total -= cross.T
    return total


def _by_pairs_if_quicker(work: WorkingSet, columns: Array, scales: Array, out: Array) -> bool:
    width, n = scales.shape
    firsts, seconds = np.triu_indices(width, 1)
    n_pairs = len(firsts)
    mean = (np.square(scales.sum(axis=0)) - np.square(scales).sum(axis=0)).mean() / (2 * n_pairs)
    floor = float(NEGLIGIBLE * mean)
    sample = scales[:, :: 1 + n * n_pairs // SAMPLE]
    n_kept = n * n_pairs * np.mean(sample[firsts] * sample[seconds] > floor)
    per_class = work.size / width
    cost = n_kept * per_class * (per_class + GATHERED) + SCANNED * n * n_pairs
    if not cost < n * work.size * (work.size + GATHERED) / 2:
        return False
    order = np.concatenate(work.of_output)
    starts = np.cumsum([0, *map(len, work.of_output)])
    classes = _ClassColumns(frozen(columns), work.column[order], order, starts, scales, floor)

    def some_pairs(part: slice) -> None:
        pairs = slice(part.start // ALIGNED, part.stop // ALIGNED)
        _by_pairs(classes, firsts[pairs], seconds[pairs], out)

    in_pieces(some_pairs, ALIGNED * n_pairs, cost)
    return True


@vector_kernel
def _by_pairs(classes: _ClassColumns, firsts: Array, seconds: Array, out: Array) -> None:
    values, columns, order, starts, scales, floor = classes
    n = values.shape[1]
    widest = np.diff(starts).max()
    rows = np.empty(n, np.uint32)
    weights = np.empty(n, np.float32)
    row_numbers = np.arange(widest)
    left = np.empty((widest, GATHER_ROWS + 8), np.float32)
    right = np.empty((widest, GATHER_ROWS + 8), np.float32)
    for pair in range(len(firsts)):
        k = firsts[pair]
        other = seconds[pair]
        kept = 0
        for i in range(n):
            rows[kept] = i
            weights[kept] = scales[k, i] * scales[other, i]
            kept += weights[kept] > floor
        own = slice(starts[k], starts[k + 1])
        far = slice(starts[other], starts[other + 1])
        block = np.zeros((len(order[own]), len(order[far])), np.float32)
        for start in range(0, kept, GATHER_ROWS):
            some = rows[start : min(start + GATHER_ROWS, kept)]
            factors = weights[start:]
            for a, column in enumerate(columns[own]):
                for t in range(len(some)):
                    left[a, t] = -factors[t] * values[unsigned(column), some[t]]
            for b, column in enumerate(columns[far]):
                for t in range(len(some)):
                    right[b, t] = values[unsigned(column), some[t]]
            dots(block, left, read_only(right), row_numbers[: block.shape[1]], signed(0), len(some))
        for a, i in enumerate(order[own]):
            for b, j in enumerate(order[far]):
                out[i, j] = out[j, i] = block[a, b]
