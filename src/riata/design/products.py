"""Products of some vectors with a contiguous matrix, in its own floating type, shared among our threads."""

from functools import reduce
from operator import iadd

import numpy as np

from riata.arrays import Array, frozen
from riata.compiled.products import BUNDLE, combine, dots
from riata.design.threads import LEAST_PIECE, in_pieces

MOST_THIN = 32  # vectors: over more, or over one, BLAS is as quick
LEAST_THIN = 20_000  # entries of the matrix


def product(vectors: Array, x: Array, rows: Array | None = None, width: int | None = None) -> Array:
    """vectors @ x[rows, :width]. Without `rows`, x's first rows are meant, and it may be in either order."""
    if rows is None and not _is_thin(vectors, x):
        return blas_product(vectors.astype(x.dtype, copy=False), x[: vectors.shape[-1], :width])
    if not x.flags.c_contiguous:
        return dot_products(vectors, x.T)
    vectors, x, width = np.array(vectors, x.dtype, order="C"), frozen(x), width or x.shape[1]
    rows, out = (
        np.arange(vectors.shape[1]) if rows is None else rows,
        np.zeros((len(vectors), width), x.dtype),
    )
    in_pieces(lambda part: combine(out, vectors, x, rows, part.start, part.stop), width, _work(out, rows))
    return out


def dot_products(vectors: Array, x: Array, rows: Array | None = None) -> Array:
    """vectors @ x[rows]'."""
    if rows is None and not _is_thin(vectors, x):
        return blas_product(vectors.astype(x.dtype, copy=False), x.T)
    if not x.flags.c_contiguous:
        return product(vectors, x.T)
    vectors, x = np.require(vectors, x.dtype, ["C", "W"]), frozen(x)
    rows, width = np.arange(len(x)) if rows is None else rows, x.shape[1]

    def block(some: Array, start: int, stop: int) -> Array:
        dots(out := np.zeros((len(vectors), len(some)), x.dtype), vectors, x, some, start, stop)
        return out

    work = _work(vectors, rows)
    if len(rows) > width:
        return np.concatenate(in_pieces(lambda part: block(rows[part], 0, width), len(rows), work), axis=1)
    return reduce(iadd, in_pieces(lambda part: block(rows, part.start, part.stop), width, work))


def forward_each(vectors: list[Array], x: Array, rows: list[Array]) -> Array:
    """The stack of vectors[k] @ x[rows[k]], for a C-ordered x."""
    vectors, x = [np.array(each, x.dtype, order="C") for each in vectors], frozen(x)
    out = np.zeros((len(rows), len(vectors[0]), x.shape[1]), x.dtype)

    def fill(part: slice) -> None:
        for own, weights, some in zip(out, vectors, rows, strict=True):
            combine(own, weights, x, some, part.start, part.stop)

    in_pieces(fill, x.shape[1], sum(_work(out[0], some) for some in rows))
    return out


def backward_each(vectors: Array, x: Array, rows: list[Array]) -> Array:
    """The vectors[k] @ x[rows[k]]' side by side, for a C-ordered x."""
    vectors, x = np.require(vectors, x.dtype, ["C", "W"]), frozen(x)

    def over(part: slice) -> Array:
        outs = [np.zeros((vectors.shape[1], len(some)), x.dtype) for some in rows]
        for out, own, some in zip(outs, vectors, rows, strict=True):
            dots(out, own, x, some, part.start, part.stop)
        return np.concatenate(outs, axis=1)

    return reduce(iadd, in_pieces(over, x.shape[1], sum(_work(vectors[0], some) for some in rows)))


def blas_product(vectors: Array, x: Array) -> Array:
    if (work := x.size * (BUNDLE + vectors.size // max(len(x), 1))) < 2 * LEAST_PIECE:
        return vectors @ x
    out = np.empty((*vectors.shape[:-1], x.shape[1]), x.dtype)
    in_pieces(lambda piece: np.matmul(vectors, x[:, piece], out=out[..., piece]), x.shape[1], work)
    return out


def _is_thin(vectors: Array, x: Array) -> bool:
    if x.dtype == np.int32:  # pairs of int16, which mean nothing to BLAS
        return True
    return vectors.ndim == 2 and 1 < len(vectors) <= MOST_THIN and x.size >= LEAST_THIN and x.flags.forc


def _work(vectors: Array, rows: Array) -> float:
    return len(rows) * vectors.shape[1] * (len(vectors) + BUNDLE) * vectors.itemsize / 8
