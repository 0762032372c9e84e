"""The entries -sum_i w_i p_ik p_il z_ia z_ib of the multinomial's Hessian, which join two classes k and l."""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.threads import summed
from riata.data.sparse_loops import weighted_gram
from riata.losses.curvature import Softmax
from riata.solvers.smooth.stores import CHUNK, DenseStore, SparseStore
from riata.solvers.smooth.working_set import WorkingSet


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
