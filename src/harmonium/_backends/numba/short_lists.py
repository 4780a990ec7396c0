"""Lists of the units that are on, made to be summed quickly.

A sum is bound by its loads, so a unit's number has 16 bits, and one load fetches four. Each list is
padded to whole groups with the number of a row of zeros, which saves a mispredicted branch.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.extending import intrinsic

from harmonium._backends.numba import native, shorts
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import cpu_has, inlined, inner
from harmonium._backends.numba.listing import POSITIONS
from harmonium._common.keys import LANES

MOST_TERMS = 16  # in a sum of 16 bits
LONGEST_ROW = 2**16 - LANES
_A_LOAD, _A_GROUP = 4, 8
_SHORT_POSITIONS, _NOUGHTS = POSITIONS.astype(np.uint16), np.zeros(_A_GROUP, np.uint16)
_CAN_COMPRESS = cpu_has("avx512vbmi2")


@intrinsic
def _store_chosen(_typing: Any, target: Any, at: Any, bits: Any, first: Any) -> Any:
    """Of the 32 numbers from `first` on, store those whose bit is set, then filler."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        kind = ir.VectorType(ir.IntType(16), 32)
        numbers = builder.add(
            ir.Constant(kind, list(range(32))), v.broadcast(builder, arguments[3], 32)
        )
        mask = builder.bitcast(arguments[2], ir.VectorType(ir.IntType(1), 32))
        name = "llvm.x86.avx512.mask.compress.v32i16"
        chosen = v.call(builder, name, kind, numbers, numbers, mask)
        place = v.locate(context, builder, signature, arguments)[0]
        builder.store(chosen, builder.bitcast(place, kind.as_pointer()), align=2)

    return types.void(target, at, types.uint32, types.uint16), codegen


@inlined
def _append_by_halves(units: np.ndarray, at: int, bits: int, first: int) -> int:
    for shift in range(0, LANES, 32):
        half = bits >> uint64(shift) & uint64(2**32 - 1)
        _store_chosen(units, (at,), half, first + shift)
        at += v.count_bits(half)
    return at


@inlined
def _append_by_bytes(units: np.ndarray, at: int, bits: int, first: int) -> int:
    for shift in range(0, LANES * (bits != 0), 8):
        byte = bits >> uint64(shift) & uint64(255)
        v.copy_eight(_SHORT_POSITIONS, (byte, 0), units, (at,), first + shift)
        at += v.count_bits(byte)
    return at


_append = _append_by_halves if _CAN_COMPRESS else _append_by_bytes


@inlined
def count_on(words: np.ndarray) -> int:
    n_on = 0
    for row in range(len(words)):
        for word in range(words.shape[1]):
            n_on += v.count_bits(words[row, word])
    return n_on


@inner
def of_bits(words: np.ndarray, span: int) -> tuple[np.ndarray, np.ndarray]:
    """A list for each block of `span` words, and within it for each row: their starts, in loads,
    and their units.
    """
    n_rows, n_words = words.shape
    starts = native.empty((-(-n_words // span) * n_rows + 1,), np.int64)
    units = native.empty((count_on(words) + _A_GROUP * len(starts) + LANES,), np.uint16)
    starts[0] = at = 0
    for first in range(0, n_words, span):
        for row in range(n_rows):
            for word in range(uint64(first), uint64(min(first + span, n_words))):
                at = _append(units, at, words[row, word], np.int64(word) * LANES)
            v.copy_eight(_NOUGHTS, (0,), units, (at,), n_words * LANES)
            at += -at % _A_GROUP
            starts[first // span * n_rows + row + 1] = at // _A_LOAD
    return starts, units


@intrinsic
def _load_four(_typing: Any, units: Any, _load: Any) -> Any:
    def codegen(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        data = context.make_array(units)(context, builder, arguments[0]).data
        return builder.load(
            builder.gep(builder.bitcast(data, ir.IntType(64).as_pointer()), arguments[1:])
        )

    return types.uint64(units, types.uint64), codegen


@inlined
def _four(rows: np.ndarray, load: int) -> Any:
    low = uint64(0xFFFF)
    first = shorts.add(shorts.load(rows, load & low), shorts.load(rows, load >> uint64(16) & low))
    last = shorts.add(
        shorts.load(rows, load >> uint64(32) & low), shorts.load(rows, load >> uint64(48))
    )
    return shorts.add(first, last)


@inlined
def _group(rows: np.ndarray, units: np.ndarray, at: int) -> Any:
    return shorts.add(
        _four(rows, _load_four(units, at)), _four(rows, _load_four(units, at + uint64(1)))
    )


@inlined
def sum_of(rows: np.ndarray, units: np.ndarray, start: int, stop: int) -> Any:
    """Of the rows in one list, as a wide vector."""
    total, at, end = v.splat(0.0), uint64(start), uint64(stop)
    while at + uint64(4) <= end:
        first, second = _group(rows, units, at), _group(rows, units, at + uint64(2))
        total = shorts.add_wide(total, shorts.widened(shorts.add(first, second)))
        at += uint64(4)
    return shorts.add_wide(total, shorts.widened(_group(rows, units, at))) if at < end else total
