"""A dense matrix rounded to 16-bit integers: a quarter of the memory to read, for products with known error.

Every column, and every vector that multiplies it, is scaled to a length just under 2^15. By Cauchy-Schwarz
no sum overflows. Two entries of a column share an int32, which the processor multiplies in one step.
"""

import numpy as np

from riata._common.arrays import Array, frozen, unsigned
from riata._numerics.jit import leaf_kernel
from riata._numerics.threads import in_pieces
from riata.data.base import Design
from riata.data.products import product
from riata.data.scaled import Scaled

LENGTH = 32_700.0  # of each rounded vector: 2^15, less a margin for the rounding
MAX_ROWS = 5_000  # the error grows with their number, while thresholds shrink


class Rounded:
    """A scaled design whose columns have those `norms` under the rows' `weights`."""

    def __init__(self, design: Scaled, weights: Array, norms: Array) -> None:
        source = design.raw.in_memory()
        assert source is not None
        x, rows = source
        self.root, self.norms, (n, p) = np.sqrt(weights), norms, design.shape
        paired = rows[np.arange(n + n % 2).clip(max=n - 1)].astype(np.uintp)
        parts = (paired, frozen(design.centre), LENGTH * design.factor / norms, np.append(self.root, 0.0))
        self.flat = np.empty(
            (len(paired) // 2 + 1) * p, np.int32
        )  # a spare row lets a view begin at any column
        self.pairs = pairs = self.flat[:-p].reshape(-1, p)
        strip = p if x.flags.c_contiguous else 16
        in_pieces(lambda part: _round(x, *parts, strip, part.start, part.stop, pairs), len(pairs), 8 * n * p)

    @staticmethod
    def suits(design: Design) -> bool:
        n, p = design.shape
        return isinstance(design, Scaled) and n <= min(MAX_ROWS, 2 * p) and design.raw.in_memory() is not None

    def products(self, vectors: Array, mixing: Array | None) -> tuple[Array, Array, Array]:
        """Integers I, a matrix or diagonal M, and radii: (M I)_ij is x_j'v_i / norm_j within radii[i].

        Here v = mixing @ vectors; None mixes nothing.
        """
        integers, mixing, radii = self.round(vectors, mixing)
        return product(integers, self.pairs), mixing, radii

    def round(self, vectors: Array, mixing: Array | None) -> tuple[Array, Array, Array]:
        """As `products`, but the integers are the vectors' own, not yet multiplied by `pairs`."""
        n, vectors = len(self.root), vectors / self.root
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)) + 1e-300
        integers = np.zeros((len(vectors), 2 * len(self.pairs)), np.int16)
        integers[:, :n] = np.rint(vectors * (LENGTH / lengths[:, None]))
        mixed = lengths if mixing is None else mixing * lengths
        # Rounding moves each side of a product by at most sqrt(n) / 2.
        radii = 1.01 * np.sqrt(n) / LENGTH * (lengths if mixing is None else np.abs(mixed).sum(axis=1))
        return integers.view(np.int32), mixed / LENGTH**2, radii


@leaf_kernel
def _round(
    x: Array,
    rows: Array,
    centre: Array,
    factor: Array,
    root: Array,
    strip: int,
    start: int,
    stop: int,
    out: Array,
) -> None:
    for left in range(0, len(centre), strip):
        for k in range(start, stop):
            even, odd, low, high = rows[2 * k], rows[2 * k + 1], root[2 * k], root[2 * k + 1]
            for j in range(unsigned(left), unsigned(min(left + strip, len(centre)))):
                first = np.int32(np.rint((x[even, j] - centre[j]) * factor[j] * low))
                second = np.int32(np.rint((x[odd, j] - centre[j]) * factor[j] * high))
                out[k, j] = (first & 0xFFFF) | (second << 16)
