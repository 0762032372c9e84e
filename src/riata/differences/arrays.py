"""One array type for the kernels, so that each compiles once."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
EPS = float(np.finfo(np.float64).eps)


def packed(values: ArrayLike) -> Floats:
    """A contiguous read-only vector. A scalar, or a broadcast one, keeps a single entry."""
    array = np.atleast_1d(np.asarray(values, dtype=np.float64))
    view = np.ascontiguousarray(array[:1] if array.strides == (0,) else array).view()
    view.flags.writeable = False
    return view
