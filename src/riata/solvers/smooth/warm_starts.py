"""Neighbouring points of a path, and guesses at the points beyond them."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse, unsigned
from riata._numerics.jit import kernel


@dataclass(eq=False)
class WarmStarts:
    """Points at decreasing lams, one a row, with the gradient of the loss at each."""

    lams: Array
    coefs: Array
    gradients: Array

    def part(self, rows: slice) -> "WarmStarts":
        return WarmStarts(self.lams[rows], self.coefs[rows], self.gradients[rows])

    def extrapolate(self, filled: int, end: int) -> None:
        """Guess rows filled..end along a secant.

        Coefficients move in step with lam where the loss is near quadratic, and with its logarithm near
        separation: the square root is a fair mean.
        """
        last = filled - 1
        earlier, roots = max(last - max(1, (end - filled) // 3), 0), np.sqrt(self.lams)
        run = roots[earlier] - roots[last]
        shares = np.minimum((roots[last] - roots[filled:end, None]) / run, 20) if run else 0.0
        for values in (self.coefs, self.gradients):
            values[filled:end] = values[last] + shares * (values[last] - values[earlier])


def forecast(lams: Array, gradients: Array, later: Array) -> Array:
    """The gradients at each of the `later` lams, if they went on in a straight line."""
    earlier = max(len(lams) - 4, 0)
    run = lams[earlier] - lams[-1]
    shares = [min(max(lams[-1] - lam, 0.0) / run, 10.0) if run else 0.0 for lam in later]
    return gradients[-1] + np.multiply.outer(shares, gradients[-1] - gradients[earlier])


def compressed(pieces: list[tuple[Array, Array]], size: int) -> Sparse:
    """A CSR array from runs of its rows, each given as a sorted index of columns and their values."""
    kind = np.int32 if max(size, sum(coefs.size for _, coefs in pieces)) < 2**31 else np.intp
    parts = [_stored(index.astype(kind), np.ascontiguousarray(coefs)) for index, coefs in pieces]
    data, indices, counts = map(np.concatenate, zip(*parts, strict=True))
    starts = np.zeros(len(counts) + 1, kind)
    np.cumsum(counts, out=starts[1:])
    return sp.csr_array((data, indices, starts), shape=(len(counts), size))


@kernel
def _stored(index: Array, coefs: Array) -> tuple[Array, Array, Array]:
    """The non-zeros, their columns, and how many each row has."""
    data, indices, counts = (
        np.empty(coefs.size),
        np.empty(coefs.size, index.dtype),
        np.empty(len(coefs), index.dtype),
    )
    total = 0
    for i in range(len(coefs)):
        before = total
        for j in range(len(index)):
            data[unsigned(total)], indices[unsigned(total)] = coefs[i, j], index[j]
            total += coefs[i, j] != 0
        counts[i] = total - before
    return data[:total], indices[:total], counts
