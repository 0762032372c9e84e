"""The design of a signal: each coefficient is its own row's fitted value."""

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse
from riata.data.sparse import Compressed


class Identity(Compressed):
    """The N x N identity, which is only stored if something asks for more than its products."""

    def __init__(self, n: int) -> None:
        self.shape = (n, n)

    @property
    def values(self) -> Sparse:
        return sp.eye_array(self.shape[0], format="csc")

    def matmul(self, coefs: Array | Sparse) -> Array:
        return np.array(coefs) if isinstance(coefs, np.ndarray) else coefs.toarray()

    def rmatmul(self, residuals: Array) -> Array:
        return np.array(residuals)
