"""Passes over a dense matrix that BLAS and NumPy do not run at the speed of memory.

Each kernel takes a C-ordered `x`; a matrix in Fortran order goes to the twin that expects its transpose.
"""

import numpy as np

from riata.arrays import Array
from riata.compiled import kernel, vector_kernel
from riata.design.threads import LEAST_PIECE, in_pieces

BUNDLE = 4  # vectors that share one reading of x


def bundled_product(vectors: Array, x: Array) -> Array:
    """vectors @ x in the type of x. BLAS takes half as long again over an incomplete bundle, so fill it."""
    count = len(vectors)
    if count == 1 or count % BUNDLE == 0 or x.size < 50_000:
        return shared_product(vectors.astype(x.dtype, copy=False), x)
    padded = np.empty((count + -count % BUNDLE, len(x)), x.dtype)
    padded[:count], padded[count:] = vectors, 0
    return shared_product(padded, x)[:count]


def shared_product(vectors: Array, x: Array) -> Array:
    """vectors @ x, with the columns of x shared among our threads."""
    if (work := x.size * (BUNDLE + vectors.size // max(len(x), 1))) < 2 * LEAST_PIECE:
        return vectors @ x
    out = np.empty((*vectors.shape[:-1], x.shape[1]), np.result_type(vectors, x))
    in_pieces(lambda piece: np.matmul(vectors, x[:, piece], out=out[..., piece]), x.shape[1], work)
    return out


@vector_kernel
def combine_rows(x: Array, r: Array, start: int, stop: int) -> Array:
    """r[:, start:stop] x[start:stop], for whole bundles of rows of r.

    Rows of x go four at a time: `start` is a multiple of 4, and so is `stop` unless r is zero from there on.
    """
    out, last = np.zeros((len(r), x.shape[1])), stop - 1
    for i in range(start, stop, 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        for k in range(0, len(r), BUNDLE):
            a = (r[k, i], r[k, i + 1], r[k, i + 2], r[k, i + 3])
            b = (r[k + 1, i], r[k + 1, i + 1], r[k + 1, i + 2], r[k + 1, i + 3])
            c = (r[k + 2, i], r[k + 2, i + 1], r[k + 2, i + 2], r[k + 2, i + 3])
            d = (r[k + 3, i], r[k + 3, i + 1], r[k + 3, i + 2], r[k + 3, i + 3])
            for j in range(x.shape[1]):
                s, t, u, v = x[i, j], x[i1, j], x[i2, j], x[i3, j]
                out[k, j] += a[0] * s + a[1] * t + a[2] * u + a[3] * v
                out[k + 1, j] += b[0] * s + b[1] * t + b[2] * u + b[3] * v
                out[k + 2, j] += c[0] * s + c[1] * t + c[2] * u + c[3] * v
                out[k + 3, j] += d[0] * s + d[1] * t + d[2] * u + d[3] * v
    return out


@vector_kernel
def dot_rows(x: Array, r: Array) -> Array:
    """r x', for whole bundles of rows of r."""
    out, half = np.empty((len(r), len(x))), (len(x) + 1) // 2
    for j in range(half):
        far = min(j + half, len(x) - 1)
        for k in range(0, len(r), BUNDLE):
            a = b = c = d = e = f = g = h = 0.0
            for i in range(x.shape[1]):
                s, t = x[j, i], x[far, i]
                a, b, c, d = a + s * r[k, i], b + s * r[k + 1, i], c + s * r[k + 2, i], d + s * r[k + 3, i]
                e, f, g, h = e + t * r[k, i], f + t * r[k + 1, i], g + t * r[k + 2, i], h + t * r[k + 3, i]
            out[k, j], out[k + 1, j], out[k + 2, j], out[k + 3, j] = a, b, c, d
            out[k, far], out[k + 1, far], out[k + 2, far], out[k + 3, far] = e, f, g, h
    return out


@kernel
def gather_columns(x: Array, rows: Array, columns: Array, start: int, stop: int, out: Array) -> None:
    """out = x[rows][:, columns]', for rows[start:stop]."""
    last = stop - 1
    for i in range(start, stop, 4):
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = rows[i], rows[i1], rows[i2], rows[i3]
        for j in range(len(columns)):
            k = columns[j]
            out[j, i], out[j, i1], out[j, i2], out[j, i3] = x[a, k], x[b, k], x[c, k], x[d, k]


@vector_kernel
def sums_by_row(x: Array, weights: Array, origin: Array, first: Array, second: Array) -> None:
    """Add the weighted sums of x - origin, and of its square, down each column."""
    last = len(x) - 1
    for i in range(0, len(x), 3):
        i1, i2 = min(i + 1, last), min(i + 2, last)
        a, b, c = weights[i], weights[i1] * (i1 > i), weights[i2] * (i2 > i1)
        for j in range(x.shape[1]):
            s, t, u = x[i, j] - origin[j], x[i1, j] - origin[j], x[i2, j] - origin[j]
            first[j] += a * s + b * t + c * u
            second[j] += a * s * s + b * t * t + c * u * u


@vector_kernel
def sums_by_column(x: Array, weights: Array, origin: Array, first: Array, second: Array) -> None:
    """`sums_by_row` of x'."""
    for j in range(len(x)):
        total, squares, start = 0.0, 0.0, origin[j]
        for i in range(x.shape[1]):
            deviation = x[j, i] - start
            total += weights[i] * deviation
            squares += weights[i] * deviation * deviation
        first[j], second[j] = total, squares


@vector_kernel
def mark_reaching(x: Array, floors: Array, found: Array) -> None:
    """Mark the columns of x with an entry that is not smaller in size than their floor."""
    for i in range(len(x)):
        for j in range(len(floors)):
            found[j] |= not abs(x[i, j]) < floors[j]
