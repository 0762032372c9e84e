"""The compiled forms of the functions in `simd`. Each takes types, and returns a signature and an emitter."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import models, register_model

BITS = 256  # LLVM splits a vector that is wider than the processor's
INT32 = ir.IntType(32)


class Lanes(types.Type):
    """Numba's type for a vector register."""

    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype = dtype
        self.count = count or BITS // dtype.bitwidth
        super().__init__(f"Lanes({dtype}, {self.count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(
            manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), kind.count)
        )


def lanes(typing: Any, x: Any) -> Any:
    return types.intp(x), lambda context, *_: context.get_constant(types.intp, Lanes(x.dtype).count)


def tile_columns(typing: Any, x: Any, first: Any) -> Any:
    count = 2 if x.dtype == types.int32 else 3

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        offsets = [values[1].type(i * Lanes(x.dtype).count) for i in range(count)]
        return cgutils.pack_array(builder, [builder.add(values[1], at, flags=["nsw"]) for at in offsets])

    return types.UniTuple(types.intp, count)(x, types.intp), generate


def read_only(typing: Any, x: Any) -> Any:
    kind = x.copy(readonly=True)
    return kind(x), lambda context, builder, _, values: impl_ret_borrowed(context, builder, kind, values[0])


def zeros(typing: Any, x: Any, rows: Any, columns: Any) -> Any:
    tile = _tile(x, len(rows) * len(columns))
    return tile(x, rows, columns), lambda context, *_: context.get_constant_null(tile)


def load(typing: Any, x: Any, rows: Any, columns: Any, stop: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = []
        for pointer, mask in _addresses(context, builder, signature.args, values):
            if mask is None:
                vectors.append(builder.load(pointer, align=1))
            else:
                kind = pointer.type.pointee
                vectors.append(call(builder, "masked.load", kind, kind, pointer, INT32(1), mask, kind(None)))
        return cgutils.pack_array(builder, vectors)

    return _tile(x, len(rows) * len(columns))(x, rows, columns, stop), generate


def store(typing: Any, x: Any, rows: Any, columns: Any, stop: Any, tile: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        addresses = _addresses(context, builder, signature.args, values)
        for (pointer, mask), vector in zip(addresses, cgutils.unpack_tuple(builder, values[4]), strict=True):
            if mask is None:
                builder.store(vector, pointer, align=1)
            else:
                call(builder, "masked.store", vector.type, ir.VoidType(), vector, pointer, INT32(1), mask)

    return types.void(x, rows, columns, stop, tile), generate


def prefetch(typing: Any, x: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = _entry(context, builder, x, values[0], values[1], values[2].type(0))
        first = builder.bitcast(builder.gep(start, [values[2]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [first.type, INT32, INT32, INT32])
        ask = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in (0, 64):
            builder.call(ask, [builder.gep(first, [INT32(line)]), INT32(0), INT32(3), INT32(1)])

    return types.void(x, types.intp, types.intp), generate


def repeat(typing: Any, x: Any, rows: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        entries = [
            builder.load(_entry(context, builder, x, values[0], row, values[2]))
            for row in cgutils.unpack_tuple(builder, values[1])
        ]
        return cgutils.pack_array(builder, [fill(builder, entry, Lanes(x.dtype).count) for entry in entries])

    return _tile(x, len(rows))(x, rows, types.intp), generate


def add_outer(typing: Any, tile: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, *factors = (cgutils.unpack_tuple(builder, value) for value in values)
        terms = zip(sums, product(*factors), strict=True)
        if tile.dtype.dtype == types.int32:
            sums = [builder.add(total, _paired_products(builder, *pair)) for total, pair in terms]
        else:
            sums = [call(builder, "fmuladd", total.type, total.type, *pair, total) for total, pair in terms]
        return cgutils.pack_array(builder, sums)

    return tile(tile, left, right), generate


def totals(typing: Any, tile: Any) -> Any:
    dtype = tile.dtype.dtype

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        add = builder.add if dtype == types.int32 else builder.fadd
        sums = []
        for vector in cgutils.unpack_tuple(builder, values[0]):
            while vector.type.count > 1:
                half = vector.type.count // 2
                vector = add(pick(builder, vector, range(half)), pick(builder, vector, range(half, 2 * half)))
            sums.append(builder.extract_element(vector, INT32(0)))
        return cgutils.pack_array(builder, sums)

    return types.UniTuple(dtype, len(tile))(tile), generate


def _tile(x: Any, size: int) -> Any:
    return types.UniTuple(Lanes(x.dtype), size)


def _entry(context: Any, builder: Any, kind: Any, x: Any, row: Any, column: Any) -> Any:
    """A pointer to x[row, column], checked if Numba's bounds checking is on."""
    array = context.make_array(kind)(context, builder, x)
    checked = context.enable_boundscheck
    return cgutils.get_item_pointer(context, builder, kind, array, [row, column], boundscheck=checked)


def _addresses(context: Any, builder: Any, kinds: Any, values: Any) -> Iterator[tuple[Any, Any]]:
    """For the arguments of `load`: a pointer to each vector, and the mask of its lanes if there is a stop."""
    x, rows, columns, stop = values[:4]
    count = Lanes(kinds[0].dtype).count
    vector = context.get_value_type(Lanes(kinds[0].dtype))
    masked = kinds[3] != types.none
    for row, column in product(cgutils.unpack_tuple(builder, rows), cgutils.unpack_tuple(builder, columns)):
        if context.enable_boundscheck:
            end = stop if masked else builder.add(column, column.type(count))
            _entry(context, builder, kinds[0], x, row, builder.sub(end, column.type(1)))
        start = _entry(context, builder, kinds[0], x, row, column.type(0))
        pointer = builder.bitcast(builder.gep(start, [column]), vector.as_pointer())
        mask = None
        if masked:
            left = fill(builder, builder.trunc(builder.sub(stop, column), INT32), count)
            mask = builder.icmp_signed("<", left.type(list(range(count))), left)
        yield pointer, mask


def _paired_products(builder: Any, a: Any, b: Any) -> Any:
    """LLVM knows this pattern, and makes it one instruction on x86."""
    count = 2 * a.type.count
    halves = ir.VectorType(ir.IntType(16), count)
    wide = ir.VectorType(INT32, count)
    products = builder.mul(*(builder.sext(builder.bitcast(side, halves), wide) for side in (a, b)))
    return builder.add(*(pick(builder, products, range(first, count, 2)) for first in (0, 1)))


def fill(builder: Any, value: Any, count: int) -> Any:
    """A vector of `count` copies of a value."""
    single = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, INT32(0))
    return pick(builder, single, [0] * count)


def pick(builder: Any, vector: Any, indices: Any) -> Any:
    """vector[indices]."""
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(indices))(list(indices)))


def call(builder: Any, name: str, vector: Any, result: Any, *arguments: Any) -> Any:
    """Call the version of an LLVM intrinsic for that type of vector."""
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    if name.startswith("llvm.masked"):
        name += ".p0"  # the type of its pointer
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)
