"""Running a kernel's own bytecode in Python, so that a debugger and coverage see its lines.

Numba's arithmetic differs from Python's, so the bytecode runs with other constants and globals:

- A float is a `np.float64`: it divides by zero without an error, and a float32 does not narrow it.
- A cast to an index gives an `int`, since in NumPy a signed plus an unsigned integer is a float.
- `min` and `max` also take a `Vec8`.
- A callee is interpreted too.
- `range` watches the clock, so that a call can be given up.
"""

import functools
import math
import threading
import time
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

import numba
import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit.source import globals_used, is_kernel, names_used, reachable
from riata._numerics.jit.vec8 import maximum, minimum

ITERATIONS_PER_CHECK = 1000  # reading the clock costs as much as a few


class InterpretedKernel:
    """Calls a kernel without compiling it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.py_func = function

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"):
            result = self._function(*_map_scalars(_as_in_numba, args), **keywords)
        return _map_scalars(_as_in_python, result)

    def call_within(self, seconds: float, args: tuple[Any, ...]) -> Any:
        """Call it, or raise TimeoutError after so much processor time. An error undoes its writes."""
        saved = [(array, array.copy()) for array in arrays_in(args) if array.flags.writeable]
        _clock.deadline = time.thread_time() + seconds
        try:
            return self(*args)
        except Exception:
            for array, before in saved:
                if array.tobytes() != before.tobytes():
                    array[...] = before
            raise
        finally:
            _clock.deadline = math.inf

    @functools.cached_property
    def _function(self) -> Callable[..., Any]:
        functions = {kernel: _with_numpy_floats(kernel.py_func) for kernel in reachable(self)}
        for kernel, function in functions.items():
            for name, value in globals_used(kernel.py_func).items():
                substitute = functions[value] if is_kernel(value) else _substitute(value, function)
                function.__globals__[name] = substitute
        return functions[self]


def arrays_in(value: Any) -> Iterator[Array]:
    """The arrays in nested tuples."""
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, tuple):
        for item in value:
            yield from arrays_in(item)


class _Clock(threading.local):
    deadline = math.inf
    iterations = 0  # of the loops begun since it was read


_clock = _Clock()


def _timed_range(*bounds: int) -> range:
    loop = range(*bounds)
    _clock.iterations += 1 + len(loop)
    if _clock.iterations > ITERATIONS_PER_CHECK:
        _clock.iterations = 0
        if time.thread_time() > _clock.deadline:
            raise TimeoutError
    return loop


class _Unsigned:
    """Stands for `np.uintp`, as a cast and as a dtype."""

    dtype = np.dtype(np.uintp)

    def __new__(cls, value: Any) -> Any:
        return int(value) % 2**64


def _with_numpy_floats(function: Any) -> Any:
    """A copy of the function, whose globals are still to be filled in."""
    namespace = {"__name__": function.__module__, "range": _timed_range, "min": minimum, "max": maximum}
    code = _as_in_numba(function.__code__)
    return FunctionType(code, namespace, function.__name__, function.__defaults__, function.__closure__)


def _substitute(value: Any, function: Any) -> Any:
    """What stands for a global that is not a kernel."""
    if value is np:
        used = {name: vars(np)[name] for name in names_used(function) if name in vars(np)}
        return SimpleNamespace(**used | {"uintp": _Unsigned, "intp": int})
    if value is np.uintp or value is numba.uintp:
        return _Unsigned
    if value is np.intp:
        return int
    return _map_scalars(_as_in_numba, getattr(value, "definition", value))


def _as_in_numba(value: Any) -> Any:
    if isinstance(value, CodeType):
        return value.replace(co_consts=_map_scalars(_as_in_numba, value.co_consts))
    if isinstance(value, np.integer):
        return int(value)
    return np.float64(value) if isinstance(value, float) else value


def _as_in_python(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _map_scalars(convert: Callable[[Any], Any], value: Any) -> Any:
    """Convert a value, or each one in nested, perhaps named, tuples."""
    if not isinstance(value, tuple):
        return convert(value)
    return tuple.__new__(type(value), [_map_scalars(convert, item) for item in value])
