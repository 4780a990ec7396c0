"""Listing the units that are not zero, in CSR form: where each row starts, and its units."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.extending import intrinsic

from harmonium._backends.numba import native
from harmonium._backends.numba import vector as v
from harmonium._backends.numba.compiling import inner
from harmonium._common.keys import LANES

# For each byte, the positions of its set bits, then filler.
POSITIONS = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype("u4")


@inner
def list_bits(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = native.empty((len(words) + 1,), np.int64)
    starts[0] = n_on = 0
    for row in range(len(words)):
        for word in range(words.shape[1]):
            n_on += v.count_bits(words[row, word])
        starts[row + 1] = n_on
    units = native.empty((n_on + 8,), np.uint32)
    at = 0
    for row in range(len(words)):
        for word in range(words.shape[1]):
            bits = words[row, word]
            if bits == 0:
                continue
            # A byte at a time, as a loop over the set bits would mispredict its end in every word.
            for shift in range(0, LANES, 8):
                byte = bits >> uint64(shift) & uint64(255)
                v.copy_eight(POSITIONS, (byte, 0), units, (at,), word * LANES + shift)
                at += v.count_bits(byte)
    return starts, units


@inner
def list_values(dense: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    words = native.empty((len(dense), -(-dense.shape[1] // LANES)), np.uint64)
    for row in range(len(dense)):
        for word in range(words.shape[1]):
            words[row, word] = v.differs(v.read(dense, (row, word * LANES), 0.0), 0.0)
    starts, units = list_bits(words)
    values = native.empty(units.shape, np.float32)
    for row in range(len(dense)):
        for at in range(uint64(starts[row]), uint64(starts[row + 1])):
            values[at] = dense[row, units[at]]
    return starts, units, values


@intrinsic
def _transpose_square(_typing: Any, square: Any) -> Any:
    """Of 64 x 64 bits: exchange the off-diagonal quarters, then their quarters, and so on."""

    def codegen(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        whole, half = (ir.VectorType(ir.IntType(64), n) for n in (LANES, LANES // 2))
        data = context.make_array(square)(context, builder, arguments[0]).data
        place = builder.bitcast(data, whole.as_pointer())
        words = builder.load(place, align=8)
        for gap in 32, 16, 8, 4, 2, 1:
            order = np.argsort(np.arange(LANES) & gap, kind="stable")
            upper, lower = (
                builder.shuffle_vector(words, words, v.constants(part.tolist()))
                for part in np.split(order, 2)
            )
            low_bits = sum(1 << bit for bit in range(LANES) if not bit & gap)
            shift, mask = (ir.Constant(half, [x] * half.count) for x in (gap, low_bits))
            moved = builder.and_(builder.xor(builder.lshr(upper, shift), lower), mask)
            upper, lower = builder.xor(upper, builder.shl(moved, shift)), builder.xor(lower, moved)
            words = builder.shuffle_vector(upper, lower, v.constants(np.argsort(order).tolist()))
        builder.store(words, place, align=8)

    return types.void(square), codegen


@inner
def transposed_bits(words: np.ndarray) -> np.ndarray:
    """For each unit, the rows in which it is on, packed in the same way."""
    n_rows, n_words = words.shape
    result = native.empty((n_words * LANES, -(-n_rows // LANES)), np.uint64)
    square = native.empty((LANES,), np.uint64)
    for band in range(result.shape[1]):
        for word in range(n_words):
            for lane in range(LANES):
                row = band * LANES + lane
                square[lane] = words[uint64(row), word] if row < n_rows else uint64(0)
            _transpose_square(square)
            for lane in range(LANES):
                result[uint64(word * LANES + lane), band] = square[lane]
    return result
