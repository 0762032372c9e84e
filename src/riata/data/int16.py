"""A dense matrix rounded to 16-bit integers: a quarter of the memory to read, for products with known error.

Every column, and every vector that multiplies it, is scaled to a length just under 2^15. By Cauchy-Schwarz
no sum overflows. Two entries of a column share an int32, which the processor multiplies in one step.
"""

import numpy as np

from riata._common.arrays import Array, frozen, unsigned
from riata._numerics.jit import leaf_kernel
from riata._numerics.threads import in_pieces
from riata.data.base import Design
from riata.data.products import paired_product
from riata.data.scaled import Scaled

LENGTH = 32_700.0  # of each rounded vector: 2^15, less a margin for the rounding
MAX_ROWS = 5_000  # the error grows with their number, while thresholds shrink
STRIP = 16  # columns of a Fortran-ordered matrix that are read side by side
ENTRY_COST = 8  # multiplications that take as long as rounding an entry


class Int16Design:
    """A scaled design whose columns have those `norms` under the rows' `weights`."""

    def __init__(self, design: Scaled, weights: Array, norms: Array) -> None:
        source = design.raw.in_memory()
        assert source is not None
        x, rows = source
        n, p = design.shape
        self.root_weights = np.sqrt(weights)
        self.pairs = np.empty(((n + 1) // 2, p), np.int32)
        # An odd last row is paired with itself, at zero weight.
        paired_rows = rows[np.arange(n + n % 2).clip(max=n - 1)].astype(np.uintp)
        row_factors = np.append(self.root_weights, 0.0)
        column_factors = LENGTH * design.factor / norms
        centre = frozen(design.centre)
        strip = p if x.flags.c_contiguous else STRIP

        def round_pairs(part: slice) -> None:
            _round(
                x, paired_rows, centre, column_factors, row_factors, strip, part.start, part.stop, self.pairs
            )

        in_pieces(round_pairs, len(self.pairs), ENTRY_COST * n * p)

    @staticmethod
    def suits(design: Design) -> bool:
        n, p = design.shape
        return isinstance(design, Scaled) and n <= min(MAX_ROWS, 2 * p) and design.raw.in_memory() is not None

    def products(self, vectors: Array) -> tuple[Array, Array, Array]:
        """Integers I, scales and radii, such that scales[i] I[i, j] is x_j'v_i / norm_j within radii[i]."""
        n = len(self.root_weights)
        vectors = vectors / self.root_weights
        lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors)) + 1e-300
        integers = np.zeros((len(vectors), 2 * len(self.pairs)), np.int16)
        integers[:, :n] = np.rint(vectors * (LENGTH / lengths[:, None]))
        # Rounding moves each side of a product by at most sqrt(n) / 2; 1% covers the product of the two.
        radii = 1.01 * np.sqrt(n) / LENGTH * lengths
        return paired_product(integers.view(np.int32), self.pairs), lengths / LENGTH**2, radii


@leaf_kernel
def _round(
    x: Array,
    rows: Array,
    centre: Array,
    column_factors: Array,
    row_factors: Array,
    strip: int,
    start: int,
    stop: int,
    out: Array,
) -> None:
    """Fill out[start:stop]: its row k has the scaled rows[2 k] in its low halves, and the next above."""
    for left in range(0, len(centre), strip):
        for k in range(start, stop):
            even = rows[2 * k]
            odd = rows[2 * k + 1]
            even_factor = row_factors[2 * k]
            odd_factor = row_factors[2 * k + 1]
            for j in range(unsigned(left), unsigned(min(left + strip, len(centre)))):
                low = np.int32(np.rint((x[even, j] - centre[j]) * column_factors[j] * even_factor))
                high = np.int32(np.rint((x[odd, j] - centre[j]) * column_factors[j] * odd_factor))
                out[k, j] = (low & 0xFFFF) | (high << 16)
