"""The one way in which riata compiles a loop.

Numba's cache misses a change to a callee in another file. So a kernel imports by name what it calls, and
the source of those files becomes part of the name that it is cached under.
"""

import inspect
import sys
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import is_jitted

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


def part(function: Callable[..., Any]) -> Any:
    """A leaf kernel that is only ever called by others."""
    return _compile(function, fastmath=REORDER, _nrt=False, no_cpython_wrapper=True)


def inlined(function: Callable[..., Any]) -> Any:
    """A part that is too short to repay the cost of a call."""
    return _compile(function, fastmath=REORDER, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def _compile(function: Function, **options: Any) -> Function:
    if homes := _homes(function.__module__):
        function.__qualname__ += f"_{_digest(homes):08x}"
    jit = partial(numba.njit, function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    try:
        return jit(cache=True)
    except RuntimeError:  # no writable cache folder, as in a read-only install
        return jit()


@cache
def _homes(module: str) -> frozenset[str]:
    """The other modules whose kernels, intrinsics or named tuples that one uses, directly or not."""
    values = vars(sys.modules[module]).values()
    used = {
        value.__module__
        for value in values
        if is_jitted(value) or (isinstance(value, type) and issubclass(value, tuple)) or _is_ours(value)
    } - {module}
    return frozenset(used.union(*map(_homes, used)))


def _is_ours(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).startswith(f"{__name__}.")


@cache
def _digest(modules: frozenset[str]) -> int:
    return zlib.crc32(
        b"".join(Path(inspect.getfile(sys.modules[name])).read_bytes() for name in sorted(modules))
    )
