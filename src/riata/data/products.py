"""Products of some vectors with a contiguous matrix, in its own floating type, shared among our threads."""

import numpy as np

from riata._common.arrays import Array, frozen
from riata._numerics.products import BUNDLE, combine
from riata._numerics.threads import MIN_PIECE, in_pieces


def product(vectors: Array, x: Array, width: int | None = None) -> Array:
    """vectors @ x, or its first `width` columns. A C-ordered x may have more rows than are needed."""
    return blas_product(vectors.astype(x.dtype, copy=False), x[: vectors.shape[-1], :width])


def dot_products(vectors: Array, x: Array) -> Array:
    """vectors @ x'."""
    return blas_product(vectors.astype(x.dtype, copy=False), x.T)


def paired_product(vectors: Array, x: Array) -> Array:
    """vectors @ x, where each int32 holds a pair of int16. BLAS has no such product."""
    x = frozen(x)
    rows = np.arange(len(x))
    out = np.zeros((len(vectors), x.shape[1]), x.dtype)
    work = work_of(len(vectors), len(x), x)
    in_pieces(lambda part: combine(out, vectors, x, rows, part.start, part.stop), x.shape[1], work)
    return out


def blas_product(vectors: Array, x: Array) -> Array:
    """vectors @ x by BLAS, with the columns shared among our threads."""
    work = x.size * (BUNDLE + vectors.size // max(len(x), 1))
    if work < 2 * MIN_PIECE:
        return vectors @ x
    out = np.empty((*vectors.shape[:-1], x.shape[1]), x.dtype)
    in_pieces(lambda piece: np.matmul(vectors, x[:, piece], out=out[..., piece]), x.shape[1], work)
    return out


def work_of(count: int, rows: int, x: Array) -> float:
    """What a product of so many vectors with so many rows of x is worth, in float64 multiplications."""
    return rows * x.shape[1] * (count + BUNDLE) * x.itemsize / 8
