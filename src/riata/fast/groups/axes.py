"""Exact steps on groups whose own columns are strongly correlated.

A group norm does not change under rotation, so such a block can step along the principal axes of its
own Hessian, where a diagonal metric is exact. They are found only for blocks that prove stiff.
"""

import numpy as np

from riata.arrays import Array
from riata.fast.groups.forms import Form
from riata.fast.groups.layout import FACTORS, GRAM, SPARSE, Axes, Penalty

STIFF = 2.0
MOST_COLUMNS = 64


class PrincipalAxes:
    def __init__(self, form: Form, penalty: Penalty) -> None:
        self.form, self.starts, self.sizes = form, penalty.starts, np.diff(penalty.starts)
        self.arrays = Axes(np.full(len(self.sizes), -1), np.zeros(0))
        # The rest of the penalty must not change under rotation either.
        blocks, firsts = form.work.blocks, np.repeat(self.starts[:-1], self.sizes)
        uneven = blocks.l1.present | (np.array(blocks.l2) != np.array(blocks.l2)[:, firsts]).any(axis=0)
        self.waiting = ~np.logical_or.reduceat(uneven, self.starts[:-1]) & (self.sizes <= MOST_COLUMNS)
        self.waiting &= form.outputs == 1 and form.kind != SPARSE

    def update(self, stiffness: Array, keep: Array) -> None:
        """Find the axes of the stiff blocks, if they are enough to be worth the call, and relax those."""
        stiff = np.flatnonzero(self.waiting & (stiffness > STIFF))
        if 20 * len(stiff) <= np.count_nonzero(self.arrays.places >= 0):
            return
        form, (places, values) = self.form, self.arrays
        matrix = form.quadratic.matrix
        for size in np.unique(self.sizes[stiff]).tolist():
            alike = stiff[self.sizes[stiff] == size]
            index = self.starts[alike, None] + np.arange(size)
            if form.kind == GRAM:
                grams = matrix[index[:, :, None], index[:, None, :]]
            else:
                grams = (rows := matrix[index, :-FACTORS]) @ rows.swapaxes(1, 2)
            factors, scale = form.factors[index], form.scale[index]
            grams = grams * (scale[:, :, None] * scale[:, None, :]) - (factors * keep) @ factors.swapaxes(
                1, 2
            )
            curvatures, vectors = np.linalg.eigh(grams)
            vectors = vectors.swapaxes(1, 2)
            curvatures = np.maximum(curvatures, 1e-4 * (vectors**2 @ form.diagonal[index, None])[..., 0])
            places[alike] = len(values) + size * (size + 1) * np.arange(len(alike))
            values = np.append(values, np.concatenate([curvatures[:, None], vectors], axis=1))
        self.arrays, self.waiting[stiff], stiffness[stiff] = Axes(places, values), False, 1.0
