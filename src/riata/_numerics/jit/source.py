"""What a kernel's source refers to, read from its bytecode."""

from collections.abc import Iterator
from types import CodeType
from typing import Any


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of its inner functions and comprehensions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def names_used(function: Any) -> list[str]:
    """The names of the globals and attributes that a function reads."""
    return [name for code in nested_code(function.__code__) for name in code.co_names]


def globals_used(function: Any) -> dict[str, Any]:
    """The globals that a function reads. Numba freezes their values into its machine code."""
    return {name: function.__globals__[name] for name in names_used(function) if name in function.__globals__}


def is_kernel(value: Any) -> bool:
    return hasattr(value, "py_func")


def reachable(kernel: Any) -> list[Any]:
    """A kernel, and each kernel that it calls, directly or not."""
    found = [kernel]
    for caller in found:  # the list grows as it is read
        for value in globals_used(caller.py_func).values():
            if is_kernel(value) and value not in found:
                found.append(value)
    return found
