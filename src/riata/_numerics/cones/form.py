"""The standard form that cvxpy compiles to."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from riata._common.arrays import Array, Sparse


@dataclass(frozen=True, eq=False)
class Form:
    """Minimise x'Px / 2 + q'x subject to Ax + s = b, with s in a product of cones. P and A are CSC."""

    P: Sparse
    q: Array
    A: Sparse
    b: Array
    cones: Any  # cvxpy's ConeDims; the rows come as zero, nonneg, soc, psd, exp, p3d, pnd


@dataclass(frozen=True, eq=False)
class Answer:
    """A solution x, with its slack s and multiplier z: Px + q + A'z = 0, and s'z = 0."""

    x: Array
    s: Array
    z: Array
    error: float = np.inf  # the largest relative residual of those conditions
    verdict: str | None = None  # "infeasible" or "unbounded", if the solver found it so


def assembled(pieces: list[tuple[Array, Array, Array]], size: int) -> Sparse:
    """The square CSC matrix that adds up pieces of (values, rows, columns)."""
    values, rows, columns = map(np.concatenate, zip(*pieces, strict=True))
    stored = values != 0
    return sp.csc_array((values[stored], (rows[stored], columns[stored])), shape=(size, size))
