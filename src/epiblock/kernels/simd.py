"""Fixed-width vectors for kernels. LLVM lowers them to whatever the CPU has.

`load(array, index, 16)` gives a vector with the usual operators; a scalar operand is converted to
the vector's type and repeated. Indices count elements from the start of a contiguous array, as if
it were flat, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

_INT32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        super().__init__(f"Vector({dtype}x{lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), None)
    first = builder.insert_element(
        empty, context.cast(builder, value, given, vector.dtype), _INT32(0)
    )
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT32, vector.lanes)(None))


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), context.get_value_type(vector).as_pointer())


def _call(builder: Any, name: str, result: Any, args: list[Any]) -> Any:
    function = builder.module.globals.get(name) or ir.Function(
        builder.module, ir.FunctionType(result, [arg.type for arg in args]), name
    )
    return builder.call(function, args)


def _has_feature(context: Any, name: str) -> bool:
    return f"+{name}" in context.codegen().magic_tuple()[2].split(",")


def _suffix(vector: Vector) -> str:
    kind = "f" if isinstance(vector.dtype, types.Float) else "i"
    return f"v{vector.lanes}{kind}{vector.dtype.bitwidth}"


@intrinsic(prefer_literal=True)
def cpu_has(_: Any, feature: Any) -> Any:
    """Whether the code is compiled for a CPU with this LLVM feature: a constant."""
    return types.boolean(feature), lambda context, *_: ir.IntType(1)(
        _has_feature(context, feature.literal_value)
    )


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """Read `lanes` elements (a constant), starting at a flat index."""
    vector = Vector(array.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=1)

    return vector(array, index, lanes), emit


@intrinsic
def gather(_: Any, array: Any, indices: Any) -> Any:
    """Read the elements at a vector of flat int64 indices."""
    vector = Vector(array.dtype, indices.lanes)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        result = ir.Constant(context.get_value_type(vector), None)
        for lane in map(_INT32, range(vector.lanes)):
            element = builder.load(builder.gep(data, [builder.extract_element(args[1], lane)]))
            result = builder.insert_element(result, element, lane)
        return result

    return vector(array, indices), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector's bytes, starting at a flat index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=1)
        return context.get_dummy_value()

    return types.void(array, index, vector), emit


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """Repeat a scalar."""
    vector = Vector(types.unliteral(value), lanes.literal_value)
    return vector(value, lanes), lambda context, builder, _, args: _as_vector(
        context, builder, args[0], value, vector
    )


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """Convert each lane's value, as `astype` does."""
    source, target = vector.dtype, dtype.dtype
    wider = target.bitwidth > source.bitwidth
    if isinstance(source, types.Float):
        resize = "fpext" if wider else "fptrunc"
        instruction = resize if isinstance(target, types.Float) else "fptosi"
    elif isinstance(target, types.Float):
        instruction = "sitofp" if source.signed else "uitofp"
    else:
        instruction = ("sext" if source.signed else "zext") if wider else "trunc"

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(args[0], context.get_value_type(signature.return_type))

    return Vector(target, vector.lanes)(vector, dtype), emit


@intrinsic
def reinterpret(_: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as lanes of another type, as `view` does."""
    result = Vector(dtype.dtype, vector.lanes * vector.dtype.bitwidth // dtype.dtype.bitwidth)
    return result(vector, dtype), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(result)
    )


@intrinsic
def popcount(_: Any, value: Any) -> Any:
    """Count the set bits of each lane of a vector, or of a word (as an int64)."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(value, Vector):
            return _call(builder, f"llvm.ctpop.{_suffix(value)}", args[0].type, list(args))
        return builder.zext(builder.ctpop(args[0]), ir.IntType(64))

    return (value if isinstance(value, Vector) else types.int64)(value), emit


@intrinsic
def trailing_zeros(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a 64-bit word."""
    return types.int64(word), lambda context, builder, _, args: builder.cttz(
        args[0], ir.IntType(1)(0)
    )


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """Add up the lanes, in an order that is the same on every CPU."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, lanes = args[0], vector.lanes
        add = builder.fadd if isinstance(vector.dtype, types.Float) else builder.add
        while lanes > 1:
            lanes //= 2
            halves = [
                ir.VectorType(_INT32, lanes)(list(range(at, at + lanes))) for at in (0, lanes)
            ]
            value = add(*(builder.shuffle_vector(value, value, half) for half in halves))
        return builder.extract_element(value, _INT32(0))

    return vector.dtype(vector), emit


@intrinsic
def carry_save(_: Any, first: Any, second: Any, third: Any) -> Any:
    """Add three vectors bit by bit, and return (sum bits, carry bits)."""
    result = types.UniTuple(first, 2)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, c = args
        if _has_feature(context, "avx512f") and _suffix(first) == "v8i64":
            # LLVM's own matching takes three instructions. The carry is written in terms of the
            # sum, so that each instruction can overwrite an input that is no longer needed.
            name = "llvm.x86.avx512.pternlog.q.512"
            total = _call(builder, name, a.type, [a, b, c, _INT32(0x96)])
            carry = _call(builder, name, a.type, [b, c, total, _INT32(0xD4)])
        else:
            odd = builder.xor(b, c)
            total = builder.xor(a, odd)
            carry = builder.or_(builder.and_(b, c), builder.and_(a, odd))
        return context.make_tuple(builder, result, [total, carry])

    return result(first, second, third), emit


@intrinsic
def fma(_: Any, first: Any, second: Any, addend: Any) -> Any:
    """`first * second + addend` with one rounding. The last two may be scalars."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [_as_vector(context, builder, *arg, first) for arg in zip(args, signature.args)]
        return _call(builder, f"llvm.fma.{_suffix(first)}", vectors[0].type, vectors)

    return first(first, second, addend), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Take lane k from the vector `chosen` where bit k of the integer `mask` is set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _lane_mask(builder, args[0], chosen)
        other = _as_vector(context, builder, args[2], otherwise, chosen)
        return builder.select(lanes, args[1], other)

    return chosen(mask, chosen, otherwise), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring the cache line of a flat index in from memory."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature, args, Vector(types.uint8, 64))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [address, *map(_INT32, (0, 2, 1))])
        return context.get_dummy_value()

    return types.void(array, index), emit


@intrinsic
def multiply_pairs(_: Any, first: Any, second: Any) -> Any:
    """Multiply 32 lanes as int16, and add neighbouring products to give 16 lanes of int32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def pick(left: Any, right: Any, lanes: range) -> Any:
            indices = ir.VectorType(_INT32, len(lanes))(list(lanes))
            return builder.shuffle_vector(left, right, indices)

        # LLVM stops recognising the portable form once it knows that a factor is positive.
        if _has_feature(context, "avx512bw"):
            name = "llvm.x86.avx512.pmaddw.d.512"
            return _call(builder, name, ir.VectorType(_INT32, 16), list(args))
        if _has_feature(context, "avx2"):
            name, half = "llvm.x86.avx2.pmadd.wd", ir.VectorType(_INT32, 8)
            low, high = (
                _call(builder, name, half, [pick(arg, arg, range(at, at + 16)) for arg in args])
                for at in (0, 16)
            )
            return pick(low, high, range(16))
        wide = builder.mul(*(builder.sext(arg, ir.VectorType(_INT32, 32)) for arg in args))
        return builder.add(*(pick(wide, wide, range(at, 32, 2)) for at in (0, 1)))

    return Vector(types.int32, 16)(first, second), emit


@intrinsic
def compress(_: Any, mask: Any, vector: Any) -> Any:
    """Move the lanes whose bit of `mask` is set to the front. Slow unless the CPU can do it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = f"llvm.experimental.vector.compress.{_suffix(vector)}"
        operands = [args[1], _lane_mask(builder, args[0], vector), args[1]]
        return _call(builder, name, args[1].type, operands)

    return vector(mask, vector), emit


def _lane_mask(builder: Any, mask: Any, vector: Vector) -> Any:
    bits = builder.trunc(mask, ir.IntType(vector.lanes))
    return builder.bitcast(bits, ir.VectorType(ir.IntType(1), vector.lanes))


def _compare(builder: Any, symbol: str, dtype: Any, left: Any, right: Any) -> Any:
    if isinstance(dtype, types.Float):
        return builder.fcmp_ordered(symbol, left, right)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(symbol, left, right)


def _define(
    functions: list[Any], emit: Callable[[Any, Any, Any, Any], Any], result: Any = None
) -> None:
    """Give vectors a binary operator: `emit(builder, dtype, left, right)` writes it."""

    class Template(AbstractTemplate):
        def generic(self, args: Any, _: Any) -> Any:
            vectors = {arg for arg in args if isinstance(arg, Vector)}
            return (result or vectors.pop())(*args) if len(vectors) == 1 else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = next(arg for arg in signature.args if isinstance(arg, Vector))
        left, right = (
            _as_vector(context, builder, value, given, vector)
            for value, given in zip(args, signature.args)
        )
        return emit(builder, vector.dtype, left, right)

    for function in functions:
        infer_global(function)(Template)
        for operands in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(function, *operands)(lower)


def _arithmetic(name: str, on_floats: str, on_signed: str, on_unsigned: str = "") -> None:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        if isinstance(dtype, types.Float):
            return getattr(builder, on_floats)(left, right)
        return getattr(builder, on_signed if dtype.signed else on_unsigned or on_signed)(
            left, right
        )

    _define([getattr(operator, name), getattr(operator, f"i{name.rstrip('_')}")], emit)


def _extreme(function: Any, symbol: str) -> None:
    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        return builder.select(_compare(builder, symbol, dtype, left, right), left, right)

    _define([function], emit)


def _comparison(function: Any, symbol: str) -> None:
    """Comparisons give a uint64 with bit k set where lane k holds."""

    def emit(builder: Any, dtype: Any, left: Any, right: Any) -> Any:
        holds = _compare(builder, symbol, dtype, left, right)
        return builder.zext(builder.bitcast(holds, ir.IntType(holds.type.count)), ir.IntType(64))

    _define([function], emit, types.uint64)


_arithmetic("add", "fadd", "add")
_arithmetic("sub", "fsub", "sub")
_arithmetic("mul", "fmul", "mul")
_arithmetic("truediv", "fdiv", "sdiv", "udiv")
_arithmetic("and_", "", "and_")
_arithmetic("or_", "", "or_")
_arithmetic("xor", "", "xor")
_arithmetic("lshift", "", "shl")
_arithmetic("rshift", "", "ashr", "lshr")
_extreme(min, "<")
_extreme(max, ">")
_comparison(operator.lt, "<")
_comparison(operator.le, "<=")
_comparison(operator.gt, ">")
_comparison(operator.ge, ">=")
_comparison(operator.eq, "==")
