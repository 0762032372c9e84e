"""Eight numbers that a kernel treats as one, so that eight lams are solved by the same instructions.

Inside a kernel, `table(array)` views an (n, LANES) array as n such values, which it reads and writes by row.
They take + - * /, `abs`, `min`, `max` and the functions below, lane by lane; `<`, `<=`, `>` and `!=` give 1
or 0. A plain number stands for itself in every lane, and the result has the finest precision among the
vectors. LLVM maps them to whatever vectors the processor has; uncompiled, each is a `Vec8`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from riata._common.arrays import Array
from riata._numerics.jit import vec8_llvm as llvm
from riata._numerics.jit.compiler import compiled_by

LANES = llvm.LANES
CACHE_LINE = 64  # bytes
HUGE_PAGE = 2**21  # bytes
_INDEX = np.arange(LANES)
_PARITY = _INDEX % 2
_NEIGHBOUR = _INDEX ^ 1

Eight: TypeAlias = Any  # one such value, in annotations
Table: TypeAlias = Any


def aligned(*shape: int, dtype: Any = np.float32) -> Array:
    """An empty array that starts on a cache line, so that no vector load straddles two.

    A large one lies in whole huge pages, which the system hands out far faster than so many small ones.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    boundary = HUGE_PAGE if size >= HUGE_PAGE // 2 else CACHE_LINE
    buffer = np.empty(size + -size % boundary + boundary, np.uint8)
    return buffer[-buffer.ctypes.data % boundary :][:size].view(dtype).reshape(shape)


def _operand(value: Any) -> Any:
    """A Python float, unlike a NumPy one, takes the precision of the array that it meets."""
    return value.values if type(value) is Vec8 else float(value)


def _arithmetic(operation: Callable[[Any, Any], Array]) -> tuple[Any, Any]:
    """The method of an operator, and its reflection."""
    return (
        lambda self, other: Vec8(operation(self.values, _operand(other))),
        lambda self, other: Vec8(operation(float(other), self.values)),
    )


def _comparison(operation: Callable[[Any, Any], Array]) -> Any:
    def compare(self: "Vec8", other: Any) -> "Vec8":
        other = _operand(other)
        return Vec8(operation(self.values, other).astype(np.result_type(self.values, other)))

    return compare


class Vec8:
    """Eight numbers in an uncompiled kernel."""

    __slots__ = ("values",)
    __array_ufunc__ = None  # a NumPy scalar on the left leaves the operation to this class

    def __init__(self, values: Array) -> None:
        self.values = values

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv)
    __gt__ = _comparison(operator.gt)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __ne__ = _comparison(lambda a, b: (a < b) | (a > b))  # false for NaN, like the others

    def __neg__(self) -> "Vec8":
        return Vec8(-self.values)

    def __abs__(self) -> "Vec8":
        return Vec8(abs(self.values))

    def __repr__(self) -> str:
        return f"Vec8({self.values})"


class Vec8Table:
    """A table in an uncompiled kernel."""

    __slots__ = ("rows",)

    def __init__(self, rows: Array) -> None:
        self.rows = rows

    def __getitem__(self, row: int) -> Vec8:
        return Vec8(self.rows[row].copy())

    def __setitem__(self, row: int, value: Any) -> None:
        self.rows[row] = _operand(value)


@compiled_by(llvm.table)
def table(array: Array) -> Table:
    """The rows of a C-ordered array, which must outlive the table."""
    return Vec8Table(array.reshape(-1)[: array.size // LANES * LANES].reshape(-1, LANES))


@compiled_by(llvm.registers, literal=True)
def registers(rows: int, like: Table) -> Table:
    """A small table of zeros, in the precision of another, that lasts until its function returns."""
    return Vec8Table(np.zeros((rows, LANES), like.rows.dtype))


@compiled_by(llvm.spread)
def spread(number: float) -> Eight:
    """The number in every lane."""
    return Vec8(np.array(number).repeat(LANES))


@compiled_by(llvm.single)
def single(lanes: Eight) -> Eight:
    """The lanes in float32."""
    return Vec8(lanes.values.astype(np.float32))


@compiled_by(llvm.pair)
def pair(row: Array, half: int) -> Eight:
    """Entry 2 half of a contiguous row in the even lanes, and the next one in the odd lanes: one load."""
    return Vec8(row[2 * half :][_PARITY])


@compiled_by(llvm.swapped)
def swapped(lanes: Eight) -> Eight:
    """Each even lane changes places with the next."""
    return Vec8(lanes.values[_NEIGHBOUR])


@compiled_by(llvm.woven)
def woven(even: Eight, odd: Eight) -> Eight:
    """The even lanes of one, and the odd lanes of the other."""
    return Vec8(np.where(_PARITY, odd.values, even.values))


@compiled_by(llvm.largest)
def largest(lanes: Eight) -> float:
    """The largest of the lanes."""
    return lanes.values.max()


@llvm.lanewise(3, llvm.where)
def where(condition: Eight, chosen: Eight, otherwise: Eight) -> Eight:
    """`chosen` where the condition is neither zero nor NaN."""
    operands = [_operand(value) for value in (condition, chosen, otherwise)]
    result = np.where(abs(operands[0]) > 0, operands[1], operands[2])
    return Vec8(result.astype(np.result_type(*operands), copy=False))


@llvm.lanewise(1, llvm.sqrt)
def sqrt(lanes: Eight) -> Eight:
    """The square roots."""
    return Vec8(np.sqrt(lanes.values))


def _extremum(builtin: Callable[..., Any], beats: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """`min` or `max` for an uncompiled kernel. Among vectors, NaN gives the second argument."""

    def choose(*values: Any) -> Any:
        if type(values[0]) is not Vec8 and type(values[-1]) is not Vec8:
            return builtin(*values)
        a, b = map(_operand, values)
        return Vec8(np.where(beats(a, b), a, b))

    return choose


minimum = _extremum(min, operator.lt)
maximum = _extremum(max, operator.gt)
