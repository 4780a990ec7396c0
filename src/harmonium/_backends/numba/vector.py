"""A Numba type holding 64 float32 lanes, and its instructions.

LLVM splits the type into the registers of the CPU at hand, so the code runs on any.
The arithmetic operators work on two vectors, or on a vector and a number.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from harmonium._backends.numba.compiling import cpu_has
from harmonium._common.keys import GOLDEN_32, LANES, MIX_32

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_I32, LANES)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)
SQUARE = (
    16 if cpu_has("avx512f") else 8
)  # side of the squares that `transpose` shuffles in registers


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


Vector = _VectorType()


def constants(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(_I32, len(values)), values)


def broadcast(builder: Any, scalar: Any, n_lanes: int = LANES) -> Any:
    blank = ir.Constant(ir.VectorType(scalar.type, n_lanes), ir.Undefined)
    first = builder.insert_element(blank, scalar, _I32(0))
    return builder.shuffle_vector(first, blank, constants([0] * n_lanes))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _typed(result: Any, *operands: Any) -> Any:
    """Each operand is a vector, or a number to broadcast."""
    return result(*(x if x == Vector else types.float32 for x in operands))


def _on_lanes(emit: Callable[..., Any]) -> Callable[..., Any]:
    def codegen(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return emit(
            builder, *(x if x.type == _FLOATS else broadcast(builder, x) for x in arguments)
        )

    return codegen


def _lanewise(result: Any, emit: Callable[..., Any]) -> Any:
    @intrinsic
    def instruction(_typing: Any, left: Any, right: Any) -> Any:
        return _typed(result, left, right), _on_lanes(emit)

    return instruction


def _define_operator(name: str, *operators: Any) -> None:
    # "contract" allows fused multiply-adds and, unlike fast-math, nothing else.
    codegen = _on_lanes(lambda b, x, y: getattr(b, name)(x, y, flags=("contract",)))
    for symbol in operators:

        @infer_global(symbol)  # not `overload`, which compiles a function for each pair of types
        class Template(AbstractTemplate):
            def generic(self, operands: Any, _options: Any) -> Any:
                return _typed(Vector, *operands) if Vector in operands else None

        for operands in (Vector, Vector), (Vector, types.float32), (types.float32, Vector):
            lower_builtin(symbol, *operands)(codegen)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)

add_apart = _lanewise(Vector, lambda b, x, y: b.fadd(x, y))  # never fused, and so as NumPy adds
# Both pass a NaN in the first operand through.
maximum = _lanewise(Vector, lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), y, x))
minimum = _lanewise(Vector, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), y, x))
# Comparisons give one bit a lane.
less = _lanewise(types.uint64, lambda b, x, y: b.bitcast(b.fcmp_ordered("<", x, y), _I64))
differs = _lanewise(types.uint64, lambda b, x, y: b.bitcast(b.fcmp_unordered("!=", x, y), _I64))


@intrinsic
def by_sign(_typing: Any, _test: Any, _if_positive: Any, _otherwise: Any) -> Any:
    def emit(builder: Any, test: Any, *choices: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", test, ir.Constant(_FLOATS, None)), *choices)

    return Vector(Vector, Vector, Vector), _on_lanes(emit)


@intrinsic
def polynomial(_typing: Any, _x: Any, coefficients: Any) -> Any:
    """The highest power's comes first."""

    def codegen(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        def times_plus(left: Any, right: Any, term: Any) -> Any:
            product = builder.fmul(left, right, flags=("contract",))
            return builder.fadd(product, term, flags=("contract",))

        x, numbers = arguments[0], cgutils.unpack_tuple(builder, arguments[1])
        terms = [broadcast(builder, builder.fptrunc(each, ir.FloatType())) for each in numbers]
        while len(terms) > 6:  # Estrin's scheme, as a long chain would leave the CPU waiting
            odd = len(terms) % 2
            pairs = zip(terms[odd::2], terms[odd + 1 :: 2], strict=True)
            terms[odd:] = [times_plus(higher, x, lower) for higher, lower in pairs]
            x = builder.fmul(x, x)
        return reduce(lambda total, term: times_plus(total, x, term), terms)

    return Vector(Vector, coefficients), codegen


def unary(result: Any, operand: Any, emit: Callable[[Any, Any], Any]) -> Any:
    @intrinsic
    def instruction(_typing: Any, _operand: Any) -> Any:
        return result(operand), lambda _context, builder, _signature, args: emit(builder, args[0])

    return instruction


def _reduction(join: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        while (half := x.type.count // 2) > 0:
            parts = (constants(range(first, first + half)) for first in (0, half))
            x = join(builder, *(builder.shuffle_vector(x, x, part) for part in parts))
        return builder.extract_element(x, _I32(0))

    return unary(types.float32, Vector, emit)


def _emit_power_of_two(builder: Any, exponent: Any) -> Any:
    biased = builder.add(builder.fptosi(exponent, _INTS), constants([127] * LANES))
    return builder.bitcast(builder.shl(biased, constants([23] * LANES)), _FLOATS)


def _emit_uniforms(builder: Any, seed: Any) -> Any:
    """The lane hash of `keys.uniforms`."""

    def each(number: int) -> Any:
        return constants([number] * LANES)

    def fold_down(x: Any, shift: int) -> Any:
        return builder.xor(x, builder.lshr(x, each(shift)))

    low = broadcast(builder, builder.trunc(seed, _I32))
    high = broadcast(builder, builder.trunc(builder.lshr(seed, _I64(32)), _I32))
    x = builder.add(constants(lane * GOLDEN_32 % 2**32 for lane in range(LANES)), low)
    x = builder.mul(fold_down(x, 17), each(MIX_32[0]))
    x = builder.mul(builder.add(fold_down(x, 11), high), each(MIX_32[1]))
    x = builder.mul(fold_down(x, 15), each(MIX_32[2]))
    odd = builder.sitofp(builder.or_(builder.lshr(x, each(8)), each(1)), _FLOATS)
    return builder.fmul(odd, ir.Constant(_FLOATS, [2.0**-24] * LANES))


splat = unary(Vector, types.float32, broadcast)
sqrt = unary(Vector, Vector, lambda b, x: call(b, "llvm.sqrt.v64f32", _FLOATS, x))
absolute = unary(Vector, Vector, lambda b, x: call(b, "llvm.fabs.v64f32", _FLOATS, x))
total = _reduction(lambda b, x, y: b.fadd(x, y))
largest = _reduction(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), y, x))
power_of_two = unary(Vector, Vector, _emit_power_of_two)  # of whole numbers within ±126
# A float's bits as a whole number, which is about 2**23 * (127 + log2(x)).
raw_bits = unary(Vector, Vector, lambda b, x: b.sitofp(b.bitcast(x, _INTS), _FLOATS))
uniforms = unary(Vector, types.uint64, _emit_uniforms)
count_bits = unary(types.int64, types.uint64, lambda b, x: b.ctpop(x))


@intrinsic
def by_bit(_typing: Any, _bits: Any, if_set: Any, otherwise: Any) -> Any:
    """Each lane's bit is shifted into its sign, as LLVM is slow to unpack flags without AVX-512."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        halves = builder.bitcast(arguments[0], ir.VectorType(_I32, 2))
        words = builder.shuffle_vector(halves, halves, constants(x // 32 for x in range(LANES)))
        signs = builder.shl(words, constants(31 - x % 32 for x in range(LANES)))
        is_set = builder.icmp_signed("<", signs, ir.Constant(_INTS, None))
        choose = _on_lanes(lambda b, *choices: b.select(is_set, *choices))
        return choose(context, builder, signature, arguments[1:])

    return Vector(types.uint64, *_typed(Vector, if_set, otherwise).args), codegen


def locate(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any]:
    """A pointer to `array[index]`, and how many elements its row has from there on."""
    array_type, index_type = signature.args[:2]
    array = context.make_array(array_type)(context, builder, arguments[0])
    index = [
        context.cast(builder, part, part_type, types.intp)
        for part, part_type in zip(
            cgutils.unpack_tuple(builder, arguments[1]), index_type, strict=True
        )
    ]
    pointer = cgutils.get_item_pointer(context, builder, array_type, array, index)
    width = cgutils.unpack_tuple(builder, array.shape)[-1]
    return builder.bitcast(pointer, _FLOATS.as_pointer()), builder.sub(width, index[-1])


def _holds_lanes(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """The 64 elements from `array[index]` on, unchecked."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(locate(context, builder, signature, arguments)[0], align=4)

    return (Vector(array, index), codegen) if _holds_lanes(array) else None


@intrinsic
def store(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write 64 elements from `array[index]` on, unchecked."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], locate(context, builder, signature, arguments)[0], align=4)

    return (types.void(array, index, Vector), codegen) if _holds_lanes(array) else None


def _prefetch(*, to_write: bool) -> Any:
    @intrinsic
    def instruction(_typing: Any, array: Any, index: Any) -> Any:
        def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            start = locate(context, builder, signature, arguments)[0]
            octets = builder.bitcast(start, cgutils.voidptr_t)
            for line in range(0, 4 * LANES, 64):
                hints = _I32(int(to_write)), _I32(2), _I32(1)  # second-level data cache
                at = builder.gep(octets, [_I64(line)])
                call(builder, "llvm.prefetch.p0", ir.VoidType(), at, *hints)

        return types.void(array, index), codegen

    return instruction


# Start fetching 64 elements. An index out of bounds is harmless.
prefetch, prefetch_to_write = _prefetch(to_write=False), _prefetch(to_write=True)


@intrinsic
def copy_eight(_typing: Any, source: Any, at: Any, target: Any, to: Any, offset: Any) -> Any:
    """Copy eight whole numbers from `source[at]` on to `target[to]` on, adding `offset`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        offsets = broadcast(builder, arguments[4], 8)
        origin, goal = two_places(context, builder, signature, arguments, offsets.type)
        builder.store(builder.add(builder.load(origin, align=2), offsets), goal, align=2)

    return types.void(source, at, target, to, target.dtype), codegen


def two_places(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """Pointers for the arguments (source, index, target, index)."""
    for first in (0, 2):
        place = locate(context, builder, types.void(*signature.args[first:]), arguments[first:])
        yield builder.bitcast(place[0], kind.as_pointer())


def _lanes_below(builder: Any, count: Any) -> Any:
    limit = broadcast(builder, builder.trunc(count, _I32))
    return builder.icmp_signed("<", constants(range(LANES)), limit)


@intrinsic
def read(_typing: Any, array: Any, index: Any, beyond: Any) -> Any:
    """Like `load`, but lanes past the end of the row hold `beyond`."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer, left = locate(context, builder, signature, arguments)
        result = cgutils.alloca_once(builder, _FLOATS)
        with builder.if_else(builder.icmp_signed(">=", left, left.type(LANES))) as (whole, tail):
            with whole:
                builder.store(builder.load(pointer, align=4), result)
            with tail:
                masked = (pointer, _I32(4), _lanes_below(builder, left))
                fill = broadcast(builder, arguments[2])
                value = call(builder, "llvm.masked.load.v64f32.p0", _FLOATS, *masked, fill)
                builder.store(value, result)
        return builder.load(result)

    return (Vector(array, index, types.float32), codegen) if _holds_lanes(array) else None


def _store_some(builder: Any, value: Any, pointer: Any, count: Any) -> None:
    """With only one masked store, as AMD's CPUs take ten cycles for each."""
    strip = ir.VectorType(ir.FloatType(), SQUARE)
    source, target = (
        builder.bitcast(x, strip.as_pointer())
        for x in (cgutils.alloca_once_value(builder, value), pointer)
    )
    with builder.if_then(builder.icmp_signed(">", count, _I64(0))):
        n_whole = builder.udiv(count, _I64(SQUARE))
        for index in range(LANES // SQUARE - 1):
            with builder.if_then(builder.icmp_signed(">", n_whole, _I64(index))):
                lanes = constants(range(index * SQUARE, (index + 1) * SQUARE))
                place = builder.gep(target, [_I64(index)])
                builder.store(builder.shuffle_vector(value, value, lanes), place, align=4)
        rest = broadcast(builder, builder.trunc(builder.urem(count, _I64(SQUARE)), _I32), SQUARE)
        mask = builder.icmp_signed("<", constants(range(SQUARE)), rest)
        last, place = builder.load(builder.gep(source, [n_whole])), builder.gep(target, [n_whole])
        name = f"llvm.masked.store.v{SQUARE}f32.p0"
        call(builder, name, ir.VoidType(), last, place, _I32(4), mask)


@intrinsic
def write(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Like `store`, but lanes past the end of the row are dropped."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, left = locate(context, builder, signature, arguments)
        with builder.if_else(builder.icmp_signed(">=", left, left.type(LANES))) as (whole, tail):
            with whole:
                builder.store(arguments[2], pointer, align=4)
            with tail:
                _store_some(builder, arguments[2], pointer, left)

    return (types.void(array, index, Vector), codegen) if _holds_lanes(array) else None


def transposed_square(builder: Any, rows: list[Any]) -> list[Any]:
    """With the shuffles that x86 and Arm do in one instruction."""
    lanes = range(SQUARE)
    stages = [
        (1, [i // 4 * 4 + i % 4 // 2 + i % 2 * SQUARE for i in lanes], 2),
        (2, [i // 4 * 4 + i % 2 + i % 4 // 2 * SQUARE for i in lanes], 2),
        *((g, [i + (SQUARE - g) * bool(i & g) for i in lanes], g) for g in (4, 8) if g < SQUARE),
    ]
    for gap, low, shift in stages:
        high = [lane + shift for lane in low]
        for first in (row for row in range(SQUARE) if not row & gap):
            pair = rows[first], rows[first + gap]
            rows[first] = builder.shuffle_vector(*pair, constants(low))
            rows[first + gap] = builder.shuffle_vector(*pair, constants(high))
    return [rows[first + row] for first in lanes[::4] for row in (0, 2, 1, 3)]


@intrinsic
def transpose(_typing: Any, source: Any, source_index: Any, target: Any, target_index: Any) -> Any:
    """Copy the contiguous 64 x 64 block at one index to the other, transposed."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        strip = ir.VectorType(ir.FloatType(), SQUARE)
        per_row = LANES // SQUARE
        origin, goal = two_places(context, builder, signature, arguments, strip)

        def strips(block: Any, down: Any, across: Any) -> list[Any]:
            corner = builder.add(builder.mul(down, _I64(LANES)), across)
            offsets = (builder.add(corner, _I64(row * per_row)) for row in range(SQUARE))
            return [builder.gep(block, [offset]) for offset in offsets]

        with cgutils.loop_nest(builder, [_I64(per_row)] * 2, _I64) as (outer, inner):
            rows = [builder.load(at, align=4) for at in strips(origin, inner, outer)]
            for row, at in zip(
                transposed_square(builder, rows), strips(goal, outer, inner), strict=True
            ):
                builder.store(row, at, align=4)

    signature = types.void(source, source_index, target, target_index)
    return (signature, codegen) if _holds_lanes(source) and _holds_lanes(target) else None
