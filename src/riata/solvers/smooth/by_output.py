"""Products of a batch of points with a dense working set, each output on its own columns.

Coordinate c multiplies the row column[c] of z, in output[c]. Arrays like eta are (outputs, batch, N).
"""

from functools import reduce
from operator import iadd

import numpy as np

from riata._common.arrays import Array, frozen
from riata._numerics.products import combine, dots
from riata._numerics.threads import in_pieces
from riata.data.products import work_of


def forward(coefs: Array, z: Array, column: Array, output: Array, width: int) -> Array:
    z = frozen(z)
    eta = np.zeros((width, len(coefs), z.shape[1]), z.dtype)
    used = coefs.any(axis=0)
    members = [np.flatnonzero(used & (output == k)) for k in range(width)]
    terms = [(coefs.take(own, axis=1).astype(z.dtype, copy=False), column[own]) for own in members]

    def fill(piece: slice) -> None:
        for out, (weights, rows) in zip(eta, terms, strict=True):
            combine(out, weights, z, rows, piece.start, piece.stop)

    in_pieces(fill, z.shape[1], work_of(len(coefs), len(column), z))
    return eta


def backward(residuals: Array, z: Array, column: Array, output: Array) -> Array:
    z = frozen(z)
    residuals = np.require(residuals, z.dtype, ["C", "W"])
    count = residuals.shape[1]
    members = [np.flatnonzero(output == k) for k in range(len(residuals))]

    def partial_sums(piece: slice) -> Array:
        out = np.empty((count, len(column)))
        for vectors, own in zip(residuals, members, strict=True):
            products = np.zeros((count, len(own)), z.dtype)
            dots(products, vectors, z, column[own], piece.start, piece.stop)
            out[:, own] = products
        return out

    return reduce(iadd, in_pieces(partial_sums, z.shape[1], work_of(count, len(column), z)))
