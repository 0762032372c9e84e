"""Names for the array types, and read-only views."""

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Sparse: TypeAlias = Any  # a SciPy sparse array
Expression: TypeAlias = Any  # a cvxpy expression; cvxpy is imported only where one is built

EPS = float(np.finfo(float).eps)

# Casts for kernels. An unsigned index spares Numba its test for a negative one, and a constant that is cast
# does not get a callee compiled for its value.
signed: Any = np.intp
unsigned: Any = np.uintp


def frozen(array: Array) -> Array:
    """A read-only view. Kernels take their inputs this way, so that each has one signature."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view
