"""Neighbouring points of a path, and guesses at the points beyond them."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from riata.arrays import Array, Sparse


@dataclass(eq=False)
class Trail:
    """Points at decreasing lams, one a row, with the gradient of the loss at each."""

    lams: Array
    coefs: Array
    gradients: Array

    def part(self, rows: slice) -> "Trail":
        return Trail(self.lams[rows], self.coefs[rows], self.gradients[rows])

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
    data, indices, counts = [], [], [np.zeros(1, np.intp)]
    for index, coefs in pieces:
        stored = np.flatnonzero(coefs != 0)
        data.append(coefs.take(stored))
        indices.append(np.tile(index.astype(np.int32 if size < 2**31 else np.intp), len(coefs)).take(stored))
        counts.append(counts[-1][-1:] + stored.searchsorted(len(index) * np.arange(1, len(coefs) + 1)))
    starts = np.concatenate(counts).astype(indices[0].dtype)
    return sp.csr_array(
        (np.concatenate(data), np.concatenate(indices), starts), shape=(len(starts) - 1, size)
    )
