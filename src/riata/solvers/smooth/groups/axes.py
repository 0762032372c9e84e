"""The metric of the block steps, which is exact on groups whose own columns are strongly correlated.

A group norm does not change under rotation, so such a block can step along the principal axes of its
own Hessian, where a diagonal metric is exact.
"""

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import leaf_kernel
from riata.solvers.smooth.groups.layout import FACTORS, SPARSE, ScaledHessian, StepMetric
from riata.solvers.smooth.groups.products import entry

MAX_COLUMNS = 64  # of a block with axes: a rotation costs their square
# A block's dispersion is sum (eigenvalue - 1)^2 over its correlation matrix. Past 1, a diagonal step may
# diverge. Past the lesser of these two, axes save more sweeps than they cost.
MAX_DISPERSION = 3
MAX_DISPERSION_PER_COLUMN = 0.15
MIN_CURVATURE = 1e-4  # of the diagonal of H: H - A A' cancels in float32


def step_metric(
    hessian: ScaledHessian,
    starts: Array,
    rotatable: Array,
    shared: bool,
    full_diagonal: Array,
    factors: Array,
    kkt_scale: Array,
    known: StepMetric | None,
) -> StepMetric:
    """The metric for H with that diagonal and those factors. That of the leading blocks may be `known`."""
    K = hessian.outputs
    sizes = np.diff(starts)
    loadings = factors**2
    communalities = np.repeat(loadings @ np.ones(FACTORS, np.float32), K)
    diagonal = np.maximum(full_diagonal - communalities, MIN_CURVATURE * full_diagonal)
    curvatures = diagonal.copy()
    axes_start = np.full(len(sizes), -1)
    correlated = np.ones(len(sizes), bool)
    axes = [np.zeros(0)]
    n_known = 0
    if known:
        n_known = len(known.axes_start)
        axes = [known.axes]
        curvatures[: len(known.curvatures)] = known.curvatures
        loadings[: len(known.loadings)] = known.loadings
        axes_start[:n_known] = known.axes_start
        correlated[:n_known] = known.correlated

    eligible = (sizes > 1) & (sizes <= MAX_COLUMNS) & (hessian.kind != SPARSE)
    blocks = n_known + np.flatnonzero(eligible[n_known:])
    ends = np.cumsum(sizes[blocks] ** 2)
    grams = np.empty(ends[-1] if len(blocks) else 0)
    dispersions = np.zeros(len(blocks))
    _own_grams(hessian, factors, diagonal, starts, blocks, grams, dispersions)
    correlated[blocks] = dispersions > 1
    limits = np.minimum(MAX_DISPERSION_PER_COLUMN * sizes[blocks], MAX_DISPERSION)
    rotated = np.flatnonzero(rotatable[blocks] & (dispersions > limits))
    for size in np.unique(sizes[blocks[rotated]]).tolist():
        alike = rotated[sizes[blocks[rotated]] == size]
        columns = starts[blocks[alike], None] + np.arange(size)
        matrices = grams[ends[alike, None] + np.arange(-(size**2), 0)].reshape(-1, size, size)
        values, vectors = np.linalg.eigh(matrices)
        vectors = vectors.swapaxes(1, 2)
        floors = MIN_CURVATURE * (vectors**2 @ full_diagonal[K * columns, None])
        curvatures.reshape(-1, K)[columns] = np.maximum(values[..., None], floors)
        loadings[columns] = (vectors @ factors[columns]) ** 2
        axes_start[blocks[alike]] = sum(map(len, axes)) + size**2 * np.arange(len(alike))
        correlated[blocks[alike]] = False
        axes.append(vectors.ravel())

    block_kkt_scale = np.maximum.reduceat(np.sqrt(full_diagonal) * np.repeat(kkt_scale, K), starts[:-1] * K)
    return StepMetric(
        diagonal=diagonal,
        curvatures=curvatures,
        shared=shared,
        factors=factors,
        loadings=loadings,
        axes_start=axes_start,
        axes=np.concatenate(axes),
        correlated=correlated,
        block_kkt_scale=block_kkt_scale,
        kkt_scale=kkt_scale,
    )


@leaf_kernel
def _own_grams(
    hessian: ScaledHessian,
    factors: Array,
    diagonal: Array,
    starts: Array,
    blocks: Array,
    grams: Array,
    dispersions: Array,
) -> None:
    """Write each block's part of H - A A', one after another, and add up its squared correlations."""
    K = hessian.outputs
    start = 0
    for b in range(len(blocks)):
        first = starts[blocks[b]]
        size = starts[blocks[b] + 1] - first
        for c in range(size):
            j = first + c
            grams[start + c * size + c] = diagonal[j * K]
            for earlier in range(c):
                other = first + earlier
                value = entry(hessian.kind, hessian.matrix, np.uintp(j), np.uintp(other))
                for f in range(FACTORS):
                    value -= factors[j, f] * factors[other, f]
                grams[start + c * size + earlier] = value
                grams[start + earlier * size + c] = value
                dispersions[b] += 2.0 * value * value / (diagonal[j * K] * diagonal[other * K])
        start += size * size
