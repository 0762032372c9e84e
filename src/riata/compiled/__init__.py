"""The one way in which riata compiles a loop.

Numba's cache misses a change to a callee in another file. So a kernel calls only kernels of its own file, and
those that it imports by name from this package, whose source becomes part of the name it is cached under.
"""

import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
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


def inlined(function: Function) -> Function:
    """A leaf kernel that is only ever part of others, and too short to repay the cost of a call."""
    return _compile(function, fastmath=REORDER, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def _compile(function: Function, **options: Any) -> Function:
    homes = (str(getattr(value, "__module__", "")) for value in function.__globals__.values())
    if any(home.startswith(f"{__name__}.") for home in homes):
        function.__qualname__ += f"_{_digest():08x}"
    jit = partial(numba.njit, function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    try:
        return jit(cache=True)
    except RuntimeError:  # no writable cache folder, as in a read-only install
        return jit()


@cache
def _digest() -> int:
    return zlib.crc32(b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))))
