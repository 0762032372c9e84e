"""The compiled forms of the functions and operators in `vec8`."""

import operator
from collections.abc import Callable
from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from riata._numerics.jit.simd_llvm import INT32, Lanes, call, fill, pick

LANES = 8
FUSED = ("contract",)  # a product and a sum may be one instruction


class _TableType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Table({dtype})")


@register_model(_TableType)
class _TableModel(models.StructModel):
    def __init__(self, manager: Any, kind: _TableType) -> None:
        super().__init__(manager, kind, [("data", types.CPointer(kind.dtype)), ("rows", types.intp)])


def table(_typing: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = context.make_array(array)(context, builder, values[0])
        return cgutils.pack_struct(
            builder, [given.data, builder.udiv(given.nitems, given.nitems.type(LANES))]
        )

    return (_TableType(array.dtype)(array), emit) if array.layout == "C" else None


def registers(_typing: Any, rows: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        whole = ir.ArrayType(context.get_value_type(Lanes(like.dtype, LANES)), rows.literal_value)
        slot = cgutils.alloca_once(builder, whole)
        builder.store(whole(None), slot)
        data = builder.bitcast(slot, context.get_value_type(like.dtype).as_pointer())
        return cgutils.pack_struct(builder, [data, context.get_constant(types.intp, rows.literal_value)])

    return (_TableType(like.dtype)(rows, like), emit) if isinstance(rows, types.IntegerLiteral) else None


def spread(_typing: Any, number: Any) -> Any:
    kind = Lanes(number, LANES)
    return kind(number), lambda context, builder, _, values: _cast(context, builder, values[0], number, kind)


def single(_typing: Any, lanes: Any) -> Any:
    kind = Lanes(types.float32, LANES)
    return kind(lanes), lambda context, builder, _, values: _cast(context, builder, values[0], lanes, kind)


def pair(_typing: Any, row: Any, half: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = context.make_array(row)(context, builder, values[0])
        if context.enable_boundscheck:
            cgutils.do_boundscheck(
                context, builder, values[1], builder.lshr(given.nitems, given.nitems.type(1))
            )
        both = ir.IntType(2 * row.dtype.bitwidth)
        two = builder.load(builder.gep(builder.bitcast(given.data, both.as_pointer()), [values[1]]), align=4)
        return builder.bitcast(fill(builder, two, LANES // 2), context.get_value_type(signature.return_type))

    return (Lanes(row.dtype, LANES)(row, types.intp), emit) if row.layout == "C" else None


def swapped(_typing: Any, lanes: Any) -> Any:
    return lanes(lanes), lambda _, builder, __, values: pick(
        builder, values[0], [i ^ 1 for i in range(LANES)]
    )


def woven(_typing: Any, even: Any, odd: Any) -> Any:
    order = ir.VectorType(INT32, LANES)([i + i % 2 * LANES for i in range(LANES)])
    return even(even, odd), lambda _, builder, __, values: builder.shuffle_vector(*values, order)


def largest(_typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (value,) = values
        for shift in (4, 2, 1):
            other = pick(builder, value, [i ^ shift for i in range(LANES)])
            value = builder.select(builder.fcmp_ordered(">", value, other), value, other)
        return builder.extract_element(value, INT32(0))

    return lanes.dtype(lanes), emit


def where(builder: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("!=", condition, condition.type(None)), chosen, otherwise)


def sqrt(builder: Any, a: Any) -> Any:
    return call(builder, "sqrt", a.type, a.type, a)


def lanewise(count: int, emit: Callable[..., Any]) -> Callable[[Any], Any]:
    """A decorator that gives a function of `count` vectors or numbers a compiled form."""
    return lambda function: _define(function, count, emit)


def _cast(context: Any, builder: Any, value: Any, given: Any, wanted: Lanes) -> Any:
    vector = context.get_value_type(wanted)
    if not isinstance(given, Lanes):
        return fill(builder, context.cast(builder, value, given, wanted.dtype), LANES)
    if given == wanted:
        return value
    return (builder.fpext if wanted.dtype == types.float64 else builder.fptrunc)(value, vector)


def _define(function: Any, count: int, emit: Callable[..., Any]) -> Any:
    """Let `function` take `count` lanes or numbers. It works in the finest precision among the lanes."""

    def result(*kinds: Any) -> Lanes | None:
        lanes = [kind for kind in kinds if isinstance(kind, Lanes)]
        return max(lanes, key=lambda kind: kind.dtype.bitwidth, default=None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_cast(context, builder, *pair, signature.return_type) for pair in pairs))

    typer = (lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c))[count - 1]
    type_callable(function)(lambda _: typer)
    for kinds in product((Lanes, types.Number), repeat=count):
        if Lanes in kinds:
            lower_builtin(function, *kinds)(lower)
    return function


def _row(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data, rows = cgutils.unpack_tuple(builder, values[0], 2)
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, row, rows)
    vector = context.get_value_type(Lanes(signature.args[0].dtype, LANES))
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row], inbounds=True)


@lower_builtin(operator.getitem, _TableType, types.Integer)
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(_row(context, builder, signature, values), align=4)


@lower_builtin(operator.setitem, _TableType, types.Integer, types.Any)
def _write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    value = _cast(context, builder, values[2], signature.args[2], Lanes(signature.args[0].dtype, LANES))
    builder.store(value, _row(context, builder, signature, values), align=4)
    return context.get_dummy_value()


type_callable(operator.getitem)(
    lambda _: lambda a, i: Lanes(a.dtype, LANES) if isinstance(a, _TableType) else None
)
type_callable(operator.setitem)(
    lambda _: lambda a, i, value: types.none if isinstance(a, _TableType) else None
)

for _name, _code in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        _define(_function, 2, lambda builder, a, b, code=_code: getattr(builder, code)(a, b, flags=FUSED))
for _function, _sign in {operator.gt: ">", operator.lt: "<", operator.le: "<=", operator.ne: "!="}.items():
    _define(
        _function,
        2,
        lambda builder, a, b, sign=_sign: builder.uitofp(builder.fcmp_ordered(sign, a, b), a.type),
    )
for _function, _sign in ((max, ">"), (min, "<")):  # NaN gives the second argument
    _define(
        _function, 2, lambda builder, a, b, sign=_sign: builder.select(builder.fcmp_ordered(sign, a, b), a, b)
    )
_define(operator.neg, 1, lambda builder, a: builder.fneg(a))
_define(abs, 1, lambda builder, a: call(builder, "fabs", a.type, a.type, a))
