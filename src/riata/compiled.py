"""The one way in which riata compiles a loop.

Numba's cache misses a change to a callee in another file, so a kernel calls only kernels of its own file.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
REORDER = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and run without the GIL, in IEEE arithmetic."""
    return _compile(function, fastmath=False)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. NaN and infinity keep their meaning."""
    return _compile(function, fastmath=REORDER)


def leaf_kernel(function: Function) -> Function:
    """A vector kernel that allocates nothing, and so need not count references to its arrays."""
    return _compile(function, fastmath=REORDER, _nrt=False)


def strict_leaf_kernel(function: Function) -> Function:
    """A kernel in IEEE arithmetic that allocates nothing."""
    return _compile(function, fastmath=False, _nrt=False)


def _compile(function: Function, **options: Any) -> Function:
    jit = partial(numba.njit, function, nogil=True, error_model="numpy", **options)
    try:
        return jit(cache=True)
    except RuntimeError:  # no writable cache folder, as in a read-only install
        return jit()
