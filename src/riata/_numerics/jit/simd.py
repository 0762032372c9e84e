"""Vector registers for kernels. The compiler will not keep a block of sums in them unless it is told to.

A tile is a tuple of vectors, in row-major order, at each of some `rows` and `columns` of a matrix whose rows
are contiguous. Entries from the column `stop` on are read as zeros and never written; None means no limit.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic, models, register_model

BITS = 256  # LLVM splits a vector that is wider than the processor's
INT32 = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype, self.count = dtype, count or BITS // dtype.bitwidth
        super().__init__(f"Lanes({dtype}, {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count)
        )


@intrinsic
def lanes(typing: Any, x: Any) -> Any:
    """How many entries of x a vector holds."""
    return types.intp(x), lambda context, *_: context.get_constant(types.intp, Lanes(x.dtype).count)


@intrinsic
def read_only(typing: Any, x: Any) -> Any:
    """x, typed so that a callee is not compiled once more for a writable array."""
    kind = x.copy(readonly=True)
    return kind(x), lambda context, builder, _, values: impl_ret_borrowed(context, builder, kind, values[0])


@intrinsic
def zeros(typing: Any, x: Any, rows: Any, columns: Any) -> Any:
    """A tile of zeros of x's type."""
    tile = _tile(x, len(rows) * len(columns))
    return tile(x, rows, columns), lambda context, *_: context.get_constant_null(tile)


@intrinsic
def load(typing: Any, x: Any, rows: Any, columns: Any, stop: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = []
        for pointer, mask in _places(context, builder, signature.args, values):
            if mask is None:
                vectors.append(builder.load(pointer, align=1))
            else:
                kind = pointer.type.pointee
                vectors.append(call(builder, "masked.load", kind, kind, pointer, INT32(1), mask, kind(None)))
        return cgutils.pack_array(builder, vectors)

    return _tile(x, len(rows) * len(columns))(x, rows, columns, stop), generate


@intrinsic
def store(typing: Any, x: Any, rows: Any, columns: Any, stop: Any, tile: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        places = _places(context, builder, signature.args, values)
        for (pointer, mask), vector in zip(places, cgutils.unpack_tuple(builder, values[4]), strict=True):
            if mask is None:
                builder.store(vector, pointer, align=1)
            else:
                call(builder, "masked.store", vector.type, ir.VoidType(), vector, pointer, INT32(1), mask)

    return types.void(x, rows, columns, stop, tile), generate


@intrinsic
def prefetch(typing: Any, x: Any, row: Any, column: Any) -> Any:
    """Ask for the two cache lines from x[row, column] on, which need not exist."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _entry(context, builder, x, values[0], values[1], values[2].type(0))
        first = builder.bitcast(builder.gep(start, [values[2]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [first.type, INT32, INT32, INT32])
        ask = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in (0, 64):
            builder.call(ask, [builder.gep(first, [INT32(line)]), INT32(0), INT32(3), INT32(1)])

    return types.void(x, types.intp, types.intp), generate


@intrinsic
def repeat(typing: Any, x: Any, rows: Any, column: Any) -> Any:
    """For each row, a vector full of its entry in that column."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entries = [
            builder.load(_entry(context, builder, x, values[0], row, values[2]))
            for row in cgutils.unpack_tuple(builder, values[1])
        ]
        return cgutils.pack_array(builder, [fill(builder, entry, Lanes(x.dtype).count) for entry in entries])

    return _tile(x, len(rows))(x, rows, types.intp), generate


@intrinsic
def add_outer(typing: Any, tile: Any, left: Any, right: Any) -> Any:
    """tile[i, j] + left[i] * right[j], lane by lane. An int32 stands for two int16, whose products add."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, *factors = (cgutils.unpack_tuple(builder, value) for value in values)
        terms = zip(sums, product(*factors), strict=True)
        if tile.dtype.dtype == types.int32:
            sums = [builder.add(total, _paired_products(builder, *pair)) for total, pair in terms]
        else:
            sums = [call(builder, "fmuladd", total.type, total.type, *pair, total) for total, pair in terms]
        return cgutils.pack_array(builder, sums)

    return tile(tile, left, right), generate


@intrinsic
def totals(typing: Any, tile: Any) -> Any:
    """The sum of the lanes of each vector."""
    dtype = tile.dtype.dtype

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        add, sums = builder.add if dtype == types.int32 else builder.fadd, []
        for vector in cgutils.unpack_tuple(builder, values[0]):
            while half := vector.type.count // 2:
                vector = add(pick(builder, vector, range(half)), pick(builder, vector, range(half, 2 * half)))
            sums.append(builder.extract_element(vector, INT32(0)))
        return cgutils.pack_array(builder, sums)

    return types.UniTuple(dtype, len(tile))(tile), generate


def _tile(x: Any, size: int) -> Any:
    return types.UniTuple(Lanes(x.dtype), size)


def _entry(context: Any, builder: Any, kind: Any, x: Any, row: Any, column: Any) -> Any:
    """A pointer to x[row, column], checked if Numba's bounds checking is on."""
    array, checked = context.make_array(kind)(context, builder, x), context.enable_boundscheck
    return cgutils.get_item_pointer(context, builder, kind, array, [row, column], boundscheck=checked)


def _places(context: Any, builder: Any, kinds: Any, values: Any) -> Iterator[tuple[Any, Any]]:
    """For the arguments of `load`: a pointer to each vector, and the mask of its lanes if there is a stop."""
    (x, rows, columns, stop), count = values[:4], Lanes(kinds[0].dtype).count
    vector, masked = context.get_value_type(Lanes(kinds[0].dtype)), kinds[3] != types.none
    for row, column in product(cgutils.unpack_tuple(builder, rows), cgutils.unpack_tuple(builder, columns)):
        if context.enable_boundscheck:
            end = stop if masked else builder.add(column, column.type(count))
            _entry(context, builder, kinds[0], x, row, builder.sub(end, column.type(1)))
        start = _entry(context, builder, kinds[0], x, row, column.type(0))
        pointer, mask = builder.bitcast(builder.gep(start, [column]), vector.as_pointer()), None
        if masked:
            left = fill(builder, builder.trunc(builder.sub(stop, column), INT32), count)
            mask = builder.icmp_signed("<", left.type(list(range(count))), left)
        yield pointer, mask


def _paired_products(builder: Any, a: Any, b: Any) -> Any:
    """LLVM knows this pattern, and makes it one instruction on x86."""
    count = 2 * a.type.count
    halves, wide = ir.VectorType(ir.IntType(16), count), ir.VectorType(INT32, count)
    products = builder.mul(*(builder.sext(builder.bitcast(side, halves), wide) for side in (a, b)))
    return builder.add(*(pick(builder, products, range(first, count, 2)) for first in (0, 1)))


def fill(builder: Any, value: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, INT32(0))
    return pick(builder, single, [0] * count)


def pick(builder: Any, vector: Any, places: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(places))(list(places)))


def call(builder: Any, name: str, vector: Any, result: Any, *arguments: Any) -> Any:
    """Call the version of an LLVM intrinsic for that type of vector."""
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}" + ".p0" * name.startswith("masked")
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
