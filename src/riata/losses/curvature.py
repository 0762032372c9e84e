"""The Hessian of a loss with respect to the linear predictor, as an operator."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from riata._common.arrays import Array


class Curvature(ABC):
    """A positive semidefinite H, acting on arrays shaped like eta: (N,) or (N, K)."""

    diagonal: Array  # shaped like eta; diag(diagonal) - H is positive semidefinite

    @property
    def own(self) -> Array:
        """H's own diagonal, where that is much below `diagonal`."""
        return self.diagonal

    @abstractmethod
    def apply(self, directions: Array) -> Array:
        """H v for each v, with any leading batch axes."""

    def root(self, vectors: Array, dtype: Any) -> Array | None:
        """For one output, a matrix V with V V' = vectors H vectors', if that is the cheap way to form it."""
        return None

    def gram(self, columns: Array) -> Array:
        """The Hessian in the coefficients of N x m `columns`: mK x mK, with entry (j, k) at j K + k."""
        if self.diagonal.ndim == 1:
            return self.apply(columns.T) @ columns
        m = columns.shape[1]
        outputs = self.diagonal.shape[1]
        hessian = np.empty((m, outputs, m, outputs))
        for k, unit in enumerate(np.eye(outputs)):
            hessian[:, k] = columns.T @ self.apply(columns.T[:, :, None] * unit)
        return hessian.reshape(m * outputs, m * outputs)


class Diagonal(Curvature):
    """The curvature of a loss that is a sum over the entries of eta."""

    def __init__(self, diagonal: Array) -> None:
        self.diagonal = diagonal

    def apply(self, directions: Array) -> Array:
        return self.diagonal * directions


class Softmax(Curvature):
    """Row i has the K x K block w_i (diag(p_i) - p_i p_i')."""

    def __init__(self, probabilities: Array, weights: Array) -> None:
        self.probabilities = probabilities
        self.weights = weights
        self.diagonal = weights[:, None] * probabilities

    @cached_property
    def own(self) -> Array:
        return self.diagonal * (1 - self.probabilities)

    def apply(self, directions: Array) -> Array:
        return self.diagonal * (directions - (self.probabilities * directions).sum(axis=-1, keepdims=True))

    def gram(self, columns: Array) -> Array:
        n, m = columns.shape
        outputs = self.diagonal.shape[1]
        hessian = np.zeros((m * outputs, m * outputs))
        for rows in np.array_split(np.arange(n), 1 + n * m * outputs // 2_000_000):
            part = columns[rows]
            root = np.sqrt(self.weights[rows, None]) * self.probabilities[rows]
            spread = (part[:, :, None] * root[:, None, :]).reshape(len(rows), m * outputs)
            hessian -= spread.T @ spread
            for k in range(outputs):
                hessian[k::outputs, k::outputs] += part.T * self.diagonal[rows, k] @ part
        return hessian
