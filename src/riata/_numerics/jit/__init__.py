"""The decorators that make a function a kernel. All LLVM code and private use of Numba is in this package.

dispatch     whether a call loads, interprets or compiles its kernel
interpreter  runs a kernel's source in Python, with Numba's arithmetic
compiler     compiles the kernels that a kernel calls
cache        machine code on disk, and what it depends on
simd, vec8   vector instructions, defined in NumPy; the `_llvm` files hold their compiled forms
"""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import config

from riata._numerics.jit.dispatch import Kernel
from riata._numerics.jit.interpreter import InterpretedKernel

Function = TypeVar("Function", bound=Callable[..., Any])
REORDER = {"reassoc", "contract", "nsz"}  # LLVM's fast-math flags that leave NaN and infinity alone


def kernel(function: Function) -> Function:
    """Compile when it pays, keep the result on disk, and run without the GIL, in IEEE arithmetic."""
    return _kernel(function, fastmath=False)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. NaN and infinity keep their meaning."""
    return _kernel(function, fastmath=REORDER)


def leaf_kernel(function: Function) -> Function:
    """A vector kernel that allocates nothing, and so need not count references to its arrays."""
    return _kernel(function, fastmath=REORDER, _nrt=False)


def strict_leaf_kernel(function: Function) -> Function:
    """A kernel in IEEE arithmetic that allocates nothing."""
    return _kernel(function, fastmath=False, _nrt=False)


def part(function: Callable[..., Any]) -> Any:
    """A leaf kernel that is meant to be called by other kernels."""
    return _kernel(function, fastmath=REORDER, _nrt=False)


def inlined(function: Callable[..., Any]) -> Any:
    """A part that is too short to repay the cost of a call."""
    return _kernel(function, fastmath=REORDER, _nrt=False, forceinline=True)


def _kernel(function: Callable[..., Any], **options: Any) -> Any:
    if config.DISABLE_JIT:
        return InterpretedKernel(function)
    options |= {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return Kernel(function, options)
