"""A Numba type holding 64 whole numbers of 16 bits, and its instructions.

They are stored as 32 words, in float32 arrays. Word `k` holds lanes `k` and `k + 32`, so that no
conversion moves a number from one word to another.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from harmonium._backends.numba import vector as v
from harmonium._common.keys import LANES

WORDS = LANES // 2

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_SHORTS, _WORDS = ir.VectorType(ir.IntType(16), LANES), ir.VectorType(_I32, WORDS)
_ALL_WORDS = ir.VectorType(_I32, LANES)


class _ShortsType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Shorts")


@register_model(_ShortsType)
class _ShortsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _SHORTS)


Shorts = _ShortsType()


def _each(words: Any, number: int) -> Any:
    return v.constants([number] * words.type.count)


def _low_halves(builder: Any, first: Any, second: Any) -> Any:
    low = builder.and_(first, _each(first, 0xFFFF))
    return builder.or_(low, builder.shl(second, _each(second, 16)))


def _high_halves(builder: Any, first: Any, second: Any) -> Any:
    high = builder.and_(second, _each(second, 0xFFFF0000))
    return builder.or_(builder.lshr(first, _each(first, 16)), high)


def _emit_low_bits(builder: Any, floats: Any) -> Any:
    bits = builder.bitcast(floats, _ALL_WORDS)
    halves = (v.constants(range(first, first + WORDS)) for first in (0, WORDS))
    words = _low_halves(builder, *(builder.shuffle_vector(bits, bits, half) for half in halves))
    return builder.bitcast(words, _SHORTS)


def _emit_widened(builder: Any, shorts: Any) -> Any:
    words = builder.bitcast(shorts, _WORDS)
    shift = _each(words, 16)
    halves = builder.ashr(builder.shl(words, shift), shift), builder.ashr(words, shift)
    lanes = builder.shuffle_vector(*halves, v.constants(range(LANES)))
    return builder.bitcast(lanes, ir.VectorType(ir.FloatType(), LANES))


def _emit_is_full(builder: Any, shorts: Any) -> Any:
    full = builder.icmp_signed("==", shorts, ir.Constant(_SHORTS, [-1] * LANES))
    return builder.icmp_unsigned("!=", builder.bitcast(full, _I64), _I64(0))


def _binary(kind: Any, lanes: Any, emit: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def instruction(_typing: Any, _left: Any, _right: Any) -> Any:
        def codegen(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
            result = emit(builder, *(builder.bitcast(x, lanes) for x in arguments))
            return builder.bitcast(result, arguments[0].type)

        return kind(kind, kind), codegen

    return instruction


splat = v.unary(Shorts, types.int16, v.broadcast)
low_bits = v.unary(Shorts, v.Vector, _emit_low_bits)  # of each float
add = _binary(Shorts, _SHORTS, lambda b, x, y: b.add(x, y))  # both wrap around
subtract = _binary(Shorts, _SHORTS, lambda b, x, y: b.sub(x, y))
minimum = _binary(Shorts, _SHORTS, lambda b, x, y: b.select(b.icmp_signed("<", x, y), x, y))
# For numbers without a sign: a sum that stops at 2**16 - 1, and whether any lane has got there.
fill = _binary(Shorts, _SHORTS, lambda b, x, y: v.call(b, "llvm.uadd.sat.v64i16", _SHORTS, x, y))
is_full = v.unary(types.boolean, Shorts, _emit_is_full)

# A *wide* vector holds whole numbers of 32 bits in place of floats. `raw_bits` converts it.
widened = v.unary(v.Vector, Shorts, _emit_widened)
add_wide = _binary(v.Vector, _ALL_WORDS, lambda b, x, y: b.add(x, y))
subtract_wide = _binary(v.Vector, _ALL_WORDS, lambda b, x, y: b.sub(x, y))


@intrinsic
def paired(_typing: Any, _low: Any, _high: Any) -> Any:
    """A vector whose words each hold the low bits of a float from both of these."""

    def codegen(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        words = _low_halves(builder, *(builder.bitcast(x, _ALL_WORDS) for x in arguments))
        return builder.bitcast(words, arguments[0].type)

    return v.Vector(v.Vector, v.Vector), codegen


@intrinsic
def add_paired_products(_typing: Any, _totals: Any, _pairs: Any, _pair: Any) -> Any:
    """To each word of `totals`, add the dot product of two pairs. LLVM makes this VNNI's one
    instruction where the CPU has it, and two on other x86.
    """

    def codegen(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        totals, pairs, pair = arguments
        factors = pairs, v.broadcast(builder, builder.bitcast(pair, _I32))
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES) for bits in (16, 32))
        products = builder.mul(*(builder.sext(builder.bitcast(x, narrow), wide) for x in factors))
        halves = (v.constants(range(first, 2 * LANES, 2)) for first in (0, 1))
        sums = builder.add(*(builder.shuffle_vector(products, products, x) for x in halves))
        return builder.bitcast(builder.add(builder.bitcast(totals, _ALL_WORDS), sums), totals.type)

    return v.Vector(v.Vector, v.Vector, types.float32), codegen


@intrinsic
def load(_typing: Any, rows: Any, row: Any) -> Any:
    """From a matrix that is `WORDS` wide, unchecked."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_row_of(context, builder, signature, arguments), align=4)

    return Shorts(rows, types.uint64), codegen


@intrinsic
def store(_typing: Any, rows: Any, row: Any, value: Any) -> Any:
    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _row_of(context, builder, signature, arguments), align=4)

    return types.void(rows, types.uint64, Shorts), codegen


def _row_of(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(builder.bitcast(array.data, _SHORTS.as_pointer()), [arguments[1]])


@intrinsic
def transpose(_typing: Any, source: Any, source_index: Any, target: Any, target_index: Any) -> Any:
    """Copy the contiguous block of 64 rows at one index to the other, transposed."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        strip, per_row = ir.VectorType(_I32, v.SQUARE), WORDS // v.SQUARE
        origin, goal = v.two_places(context, builder, signature, arguments, strip)

        def strips(block: Any, down: Any, across: Any, first_row: int) -> list[Any]:
            corner = builder.add(builder.mul(down, _I64(WORDS)), across)
            rows = range(first_row, first_row + v.SQUARE)
            return [builder.gep(block, [builder.add(corner, _I64(row * per_row))]) for row in rows]

        # Joining rows r and r + 32 leaves whole words to transpose.
        for first_row, join in (0, _low_halves), (WORDS, _high_halves):
            with cgutils.loop_nest(builder, [_I64(per_row)] * 2, _I64) as (outer, inner):
                pairs = zip(*(strips(origin, inner, outer, row) for row in (0, WORDS)), strict=True)
                rows = [join(builder, *(builder.load(at, align=4) for at in x)) for x in pairs]
                places = strips(goal, outer, inner, first_row)
                for row, at in zip(v.transposed_square(builder, rows), places, strict=True):
                    builder.store(row, at, align=4)

    return types.void(source, source_index, target, target_index), codegen
