"""Noticing that the caller has changed an X that is read in place."""

import numpy as np

from riata.arrays import Array
from riata.design.base import Design
from riata.design.dense import SMALL, Dense

LEAST_SAMPLED = 2_048  # entries


class Watch:
    """Holds a sample of X, spread over the rows and with an entry from every column.

    It sees X refilled, shuffled or rescaled, in whole or in one column. It may miss a few changed entries.
    """

    def __init__(self, design: Design | None = None) -> None:
        self.values: Array | None = None
        if isinstance(design, Dense) and design.values.size > SMALL:  # a smaller or sparse X is a copy
            self.values, (n, p) = design.values, design.values.shape
            entries = np.arange(max(p, LEAST_SAMPLED))
            rows, columns = entries * n // len(entries), entries % p
            self.places = rows * p + columns if self.values.flags.c_contiguous else rows + columns * n
            self.sample = self.values.ravel("K").take(self.places)

    def check(self) -> None:
        if self.values is not None and (self.values.ravel("K").take(self.places) != self.sample).any():
            raise RuntimeError(
                "X has been changed since the model was built, and this needs it as it was. "
                "A large X is read in place: build the model on X.copy()"
            )
