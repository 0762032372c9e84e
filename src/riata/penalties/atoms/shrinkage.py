"""An l1 term and bounds: the part of a prox that takes each coefficient alone."""

from typing import NamedTuple

import numpy as np

from riata._common.arrays import Array


class Shrinkage(NamedTuple):
    """sum_j l1_j |x_j|, with lower <= x <= upper."""

    l1: Array
    lower: Array
    upper: Array

    @classmethod
    def none(cls, size: int) -> "Shrinkage":
        return cls(np.zeros(size), np.full(size, -np.inf), np.full(size, np.inf))

    def take(self, index: Array) -> "Shrinkage":
        return Shrinkage(self.l1[index], self.lower[index], self.upper[index])

    def scaled(self, step: float) -> "Shrinkage":
        return Shrinkage(step * self.l1, self.lower, self.upper)

    def soft(self, v: Array) -> Array:
        return v - np.minimum(np.maximum(v, -self.l1), self.l1)

    def clip(self, v: Array) -> Array:
        return np.minimum(np.maximum(v, self.lower), self.upper)

    def prox(self, v: Array) -> Array:
        return self.clip(self.soft(v))

    def holds(self, x: Array) -> Array:
        """Which entries are at a kink or a bound."""
        return ((x == 0) & (self.l1 > 0)) | (x <= self.lower) | (x >= self.upper)
