"""A Gram matrix from 16-bit integers, which the processor multiplies twice as fast as float32.

Each stretch of a row is scaled to a length just under 2^15 and rounded. By Cauchy-Schwarz no sum overflows,
so this is the true Gram matrix, and positive semidefinite, of rows that are off by 3e-4 of their length.
"""

import math

import numpy as np

from riata._common.arrays import Array, frozen, signed, unsigned
from riata._numerics.jit import leaf_kernel
from riata._numerics.products import dot_tile
from riata._numerics.threads import in_pieces

STRETCH = 736  # entries
LENGTH = 32_700.0  # which leaves room for the rounding
PANEL = 9  # rows whose stretches stay in the nearest cache


def rounded_gram(x: Array, rows: Array, weights: Array, first: int, out: Array) -> None:
    """Write z diag(weights) z', for the float32 z = x[rows], into out's rows and columns from `first`."""
    m, n = len(rows), x.shape[1]
    count = -(-n // STRETCH)
    integers, scales = (
        np.empty((count, m, 16 * -(-n // (16 * count))), np.int16),
        np.empty((count, m), np.float32),
    )
    x, root, pairs = frozen(x), np.sqrt(weights, dtype=np.float32), integers.view(np.int32)
    in_pieces(lambda part: _round(x, rows, root, part.start, part.stop, integers, scales), m, 8 * m * n)

    def band(area: slice) -> None:
        _multiply(pairs, scales, math.isqrt(first**2 + area.start), math.isqrt(first**2 + area.stop), out)

    in_pieces(band, m**2 - first**2, (m**2 - first**2) * n / 8)


@leaf_kernel
def _round(x: Array, rows: Array, root: Array, top: int, bottom: int, integers: Array, scales: Array) -> None:
    count, _, width = integers.shape
    for j in range(top, bottom):
        for stretch in range(count):
            start, stop, total = stretch * width, (stretch + 1) * width, np.float32(1e-30)
            values, factors, out = x[rows[j], start:stop], root[start:stop], integers[stretch, j]
            for i in range(len(values)):
                total += (values[i] * factors[i]) * (values[i] * factors[i])
            scales[stretch, j] = scale = np.sqrt(total) / np.float32(LENGTH)
            inverse = np.float32(1) / scale
            for i in range(len(values)):
                out[i] = np.int32(np.rint(values[i] * factors[i] * inverse))
            for i in range(len(values), width):
                out[i] = 0


@leaf_kernel
def _multiply(pairs: Array, scales: Array, top: int, bottom: int, out: Array) -> None:
    """Fill rows top to bottom of the lower triangle, and their mirror image."""
    for i in range(top, bottom):
        row = out[i, : i + 1]
        for j in range(len(row)):
            row[j] = 0
    for stretch in range(len(pairs)):
        z, scale, last = pairs[stretch], scales[stretch], bottom - 1
        for panel in range(top, bottom, PANEL):
            end = min(panel + PANEL, bottom)
            for j in range(0, end, 3):
                for i in range(panel, end, 3):
                    left, right = (
                        (i, min(i + 1, last), min(i + 2, last)),
                        (j, min(j + 1, last), min(j + 2, last)),
                    )
                    sums = dot_tile(z, left, z, right, signed(0), z.shape[1])
                    for n in range(9):
                        a, b = unsigned(i + n // 3), unsigned(j + n % 3)
                        if b <= a < unsigned(end):
                            out[a, b] += np.float32(sums[n]) * scale[a] * scale[b]
    for panel in range(top, bottom, 16):
        for j in range(min(panel + 16, bottom)):
            for i in range(max(panel, j + 1), min(panel + 16, bottom)):
                out[unsigned(j), unsigned(i)] = out[unsigned(i), unsigned(j)]
