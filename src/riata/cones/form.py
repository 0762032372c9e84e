"""The standard form that cvxpy compiles to."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from riata.arrays import Array, Sparse


@dataclass(frozen=True, eq=False)
class Form:
    """Minimise x'Px / 2 + q'x subject to Ax + s = b, with s in a product of cones."""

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
