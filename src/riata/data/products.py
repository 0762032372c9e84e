"""Products of some vectors with a contiguous matrix, in its own floating type, shared among our threads."""

from functools import reduce
from operator import iadd

import numpy as np

from riata._common.arrays import Array, frozen
from riata._numerics.products import BUNDLE, combine, dots
from riata._numerics.threads import MIN_PIECE, in_pieces

MAX_THIN = 32  # vectors: over more, or over one, BLAS is as quick
MIN_THIN = 20_000  # entries of the matrix: on fewer, the call costs more than the kernel saves


def product(vectors: Array, x: Array, width: int | None = None) -> Array:
    """vectors @ x, or its first `width` columns. A C-ordered x may have more rows than are needed."""
    if not _is_thin(vectors, x):
        return blas_product(vectors.astype(x.dtype, copy=False), x[: vectors.shape[-1], :width])
    if not x.flags.c_contiguous:
        return dot_products(vectors, x.T)
    vectors = np.array(vectors, x.dtype, order="C")
    x = frozen(x)
    width = width or x.shape[1]
    rows = np.arange(vectors.shape[1])
    out = np.zeros((len(vectors), width), x.dtype)
    work = work_of(len(vectors), len(rows), x)
    in_pieces(lambda part: combine(out, vectors, x, rows, part.start, part.stop), width, work)
    return out


def dot_products(vectors: Array, x: Array) -> Array:
    """vectors @ x'."""
    if not _is_thin(vectors, x):
        return blas_product(vectors.astype(x.dtype, copy=False), x.T)
    if not x.flags.c_contiguous:
        return product(vectors, x.T)
    vectors = np.require(vectors, x.dtype, ["C", "W"])
    x = frozen(x)
    rows = np.arange(len(x))
    width = x.shape[1]
    work = work_of(len(vectors), len(x), x)

    def block(some: Array, start: int, stop: int) -> Array:
        out = np.zeros((len(vectors), len(some)), x.dtype)
        dots(out, vectors, x, some, start, stop)
        return out

    if len(rows) > width:
        return np.concatenate(in_pieces(lambda part: block(rows[part], 0, width), len(rows), work), axis=1)
    return reduce(iadd, in_pieces(lambda part: block(rows, part.start, part.stop), width, work))


def blas_product(vectors: Array, x: Array) -> Array:
    """vectors @ x by BLAS, with the columns shared among our threads."""
    work = x.size * (BUNDLE + vectors.size // max(len(x), 1))
    if work < 2 * MIN_PIECE:
        return vectors @ x
    out = np.empty((*vectors.shape[:-1], x.shape[1]), x.dtype)
    in_pieces(lambda piece: np.matmul(vectors, x[:, piece], out=out[..., piece]), x.shape[1], work)
    return out


def _is_thin(vectors: Array, x: Array) -> bool:
    """Whether our kernels, and not BLAS, should take the product."""
    if x.dtype == np.int32:  # pairs of int16, which mean nothing to BLAS
        return True
    return vectors.ndim == 2 and 1 < len(vectors) <= MAX_THIN and x.size >= MIN_THIN and x.flags.forc


def work_of(count: int, rows: int, x: Array) -> float:
    """What a product of so many vectors with so many rows of x is worth, in float64 multiplications."""
    return rows * x.shape[1] * (count + BUNDLE) * x.itemsize / 8
