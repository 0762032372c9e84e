"""Products of a batch of points with a dense working set, each output on its own columns.

Coordinate c multiplies the row column[c] of z, in output[c]. Arrays like eta are (outputs, batch, N).
"""

from functools import reduce
from operator import iadd

import numpy as np

from riata._common.arrays import Array, frozen, unsigned
from riata._numerics.jit import vector_kernel
from riata._numerics.products import combine, dots
from riata._numerics.threads import in_pieces
from riata.data.products import work_of


def forward(coefs: Array, z: Array, column: Array, output: Array, width: int) -> Array:
    eta = np.empty((width, len(coefs), z.shape[1]), z.dtype)
    arguments = (np.ascontiguousarray(coefs), frozen(z), column, output, eta)
    in_pieces(
        lambda rows: _forward(*arguments, rows.start, rows.stop),
        z.shape[1],
        work_of(len(coefs), len(column), z),
    )
    return eta


def backward(residuals: Array, z: Array, column: Array, output: Array) -> Array:
    arguments = (np.ascontiguousarray(residuals, z.dtype), frozen(z), column, output)
    work = work_of(residuals.shape[1], len(column), z)
    return reduce(
        iadd, in_pieces(lambda rows: _backward(*arguments, rows.start, rows.stop), z.shape[1], work)
    )


@vector_kernel
def _forward(coefs: Array, z: Array, column: Array, output: Array, eta: Array, start: int, stop: int) -> None:
    weights = np.empty(coefs.shape, z.dtype)
    rows = np.empty(len(column), np.intp)
    for k in range(len(eta)):
        count = 0
        for c in range(len(column)):
            if output[c] == k:
                used = False
                rows[count] = column[c]
                for i in range(len(coefs)):
                    weights[i, unsigned(count)] = coefs[i, c]
                    used |= coefs[i, c] != 0
                count += used
        for i in range(len(coefs)):
            for t in range(unsigned(start), unsigned(stop)):
                eta[k, i, t] = 0
        combine(eta[k], weights, z, rows[:count], start, stop)


@vector_kernel
def _backward(residuals: Array, z: Array, column: Array, output: Array, start: int, stop: int) -> Array:
    out = np.empty((residuals.shape[1], len(column)))
    own = np.empty(len(column), np.intp)
    rows = np.empty(len(column), np.intp)
    for k in range(len(residuals)):
        count = 0
        for c in range(len(column)):
            if output[c] == k:
                own[count] = c
                rows[count] = column[c]
                count += 1
        products = np.zeros((len(out), count), z.dtype)
        dots(products, residuals[k], z, rows[:count], start, stop)
        for i in range(len(out)):
            for n in range(count):
                out[i, unsigned(own[n])] = products[i, n]
    return out
