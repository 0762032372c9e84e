"""Neighbouring points of a path, and predictions of the points beyond them."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse, unsigned
from riata._numerics.extrapolation import extrapolate
from riata._numerics.jit import strict_leaf_kernel

FORECAST_STRIDE = 3  # points back, from which a gradient's trend is taken
MAX_FORECAST_RATIO = 10.0  # of the way ahead to that way back


@dataclass(eq=False)
class WarmStarts:
    """Points at decreasing lams, one a row, with the gradient of the loss at each."""

    lams: Array
    coefs: Array
    gradients: Array

    def part(self, rows: slice) -> "WarmStarts":
        return WarmStarts(self.lams[rows], self.coefs[rows], self.gradients[rows])

    def predict(self, filled: int, end: int) -> None:
        """Fill in the rows filled..end along a secant, which reaches a third as far back.

        Coefficients move in step with lam where the loss is near quadratic, and with its logarithm near
        separation: the square root is a fair mean.
        """
        roots = np.sqrt(self.lams)
        stride = (end - filled) // 3
        for values in (self.coefs, self.gradients):
            values[filled:end] = extrapolate(
                roots[:filled], values[:filled], roots[filled:end], stride=stride
            )


def forecast(lams: Array, gradients: Array, later: Array) -> Array:
    """The gradients at each of the `later` lams, if they went on in a straight line."""
    return extrapolate(lams, gradients, later, stride=FORECAST_STRIDE, max_ratio=MAX_FORECAST_RATIO)


def compressed(pieces: list[tuple[Array, Array]], size: int) -> Sparse:
    """A CSR array from runs of its rows, each given as a sorted index of columns and their values.

    The list is emptied as it is read, so that a long path is not held twice.
    """
    capacity = sum(coefs.size for _, coefs in pieces)
    n_rows = sum(len(coefs) for _, coefs in pieces)
    dtype = np.int32 if max(size, capacity) < 2**31 else np.intp
    data = np.empty(capacity)
    indices = np.empty(capacity, dtype)
    indptr = np.zeros(n_rows + 1, dtype)
    first = 0
    while pieces:
        index, coefs = pieces.pop(0)
        _append_rows(index.astype(dtype), np.ascontiguousarray(coefs), data, indices, indptr[first:])
        first += len(coefs)
    data.resize(indptr[-1], refcheck=False)
    indices.resize(indptr[-1], refcheck=False)
    return sp.csr_array((data, indices, indptr), shape=(n_rows, size))


@strict_leaf_kernel
def _append_rows(index: Array, coefs: Array, data: Array, indices: Array, indptr: Array) -> None:
    """Store the non-zeros from indptr[0] on. To spare a branch, a zero is written and then overwritten."""
    total = indptr[0]
    for i in range(len(coefs)):
        for j in range(len(index)):
            data[unsigned(total)] = coefs[i, j]
            indices[unsigned(total)] = index[j]
            total += coefs[i, j] != 0
        indptr[i + 1] = total
