"""Names for the array types, and read-only views."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Sparse: TypeAlias = Any  # a SciPy sparse array
Expression: TypeAlias = Any  # a cvxpy expression; cvxpy is imported only where one is built

EPS = float(np.finfo(float).eps)


def frozen(array: Array) -> Array:
    """A read-only view. Kernels take their inputs this way, so that each has one signature."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view
