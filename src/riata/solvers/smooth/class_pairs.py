"""The entries -sum_i w_i p_ik p_il z_ia z_ib of the multinomial's Hessian, which join two classes k and l.

Once the classes are told apart, a row is in doubt between few of them. A rough Hessian leaves out the other
pairs, which only adds a little to it, since the entries within a class are exact.
"""

import numpy as np

from riata._common.arrays import Array, frozen, signed, unsigned
from riata._numerics.jit import vector_kernel
from riata._numerics.jit.simd import read_only
from riata._numerics.products import dots
from riata._numerics.threads import ALIGNED, in_pieces, summed
from riata.losses.curvature import Softmax
from riata.solvers.smooth.stores import CHUNK
from riata.solvers.smooth.working_set import WorkingSet

NEGLIGIBLE = 0.2  # of the mean of w_i p_ik p_il over all rows and pairs
STRETCH = 512  # rows gathered at a time
GATHERED = 80  # multiplications that take as long as gathering an entry on each side
SCANNED = 30  # and as looking at one row for one pair
SAMPLE = 200  # rows from which to judge how many pairs are left


def across_classes(work: WorkingSet, columns: Array, curvature: Softmax, out: Array) -> None:
    """Write them into `out`, from the store's `columns`. Entries within a class are left undefined."""
    (n, width), size = curvature.probabilities.shape, work.size
    scales = np.array(curvature.probabilities.T * np.sqrt(curvature.weights), columns.dtype, order="C")
    pairs = np.triu_indices(width, 1)
    if columns.dtype == np.float32:
        floor = NEGLIGIBLE * (np.square(scales.sum(axis=0)) - np.square(scales).sum(axis=0)).mean() / 2
        floor, sample = floor / len(pairs[0]), scales[:, :: 1 + n * len(pairs[0]) // (45 * SAMPLE)]
        left = n * len(pairs[0]) * np.mean(sample[pairs[0]] * sample[pairs[1]] > floor)
        cost = left * size / width * (size / width + GATHERED) + SCANNED * n * len(pairs[0])
        if cost < n * size * (size + GATHERED) / 2:
            order, starts = np.concatenate(work.of_output), np.cumsum([0, *map(len, work.of_output)])
            layout = (frozen(columns), work.column[order], order, starts, scales, float(floor), *pairs)

            def some_pairs(part: slice) -> None:
                _by_pairs(*layout, part.start // ALIGNED, part.stop // ALIGNED, out)

            in_pieces(some_pairs, ALIGNED * len(pairs[0]), cost)
            return

    def of_rows(rows: slice) -> Array:
        block = columns[work.column, rows]
        block *= scales[work.output, rows]
        return block @ block.T

    np.negative(summed(of_rows, n, max(512, CHUNK // size), size**2), out=out[:size, :size])


@vector_kernel
def _by_pairs(
    values: Array,
    columns: Array,
    order: Array,
    starts: Array,
    scales: Array,
    floor: float,
    firsts: Array,
    seconds: Array,
    begin: int,
    end: int,
    out: Array,
) -> None:
    """Class k has the coordinates order[starts[k]:starts[k + 1]], whose `columns` are rows of `values`."""
    n, most = values.shape[1], np.diff(starts).max()
    rows, weights, counting = np.empty(n, np.uint32), np.empty(n, np.float32), np.arange(most)
    left, right = np.empty((most, STRETCH + 8), np.float32), np.empty((most, STRETCH + 8), np.float32)
    for pair in range(begin, end):
        k, other, kept = firsts[pair], seconds[pair], 0
        for i in range(n):
            rows[kept], weights[kept] = i, scales[k, i] * scales[other, i]
            kept += weights[kept] > floor
        own, far = slice(starts[k], starts[k + 1]), slice(starts[other], starts[other + 1])
        block = np.zeros((len(order[own]), len(order[far])), np.float32)
        for start in range(0, kept, STRETCH):
            some, factors = rows[start : min(start + STRETCH, kept)], weights[start:]
            for a, column in enumerate(columns[own]):
                for t in range(len(some)):
                    left[a, t] = -factors[t] * values[unsigned(column), some[t]]
            for b, column in enumerate(columns[far]):
                for t in range(len(some)):
                    right[b, t] = values[unsigned(column), some[t]]
            dots(block, left, read_only(right), counting[: block.shape[1]], signed(0), len(some))
        for a, i in enumerate(order[own]):
            for b, j in enumerate(order[far]):
                out[i, j] = out[j, i] = block[a, b]
