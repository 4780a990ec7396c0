"""The random numbers of `keys.uniforms`, inside a kernel."""

import triton
import triton.language as tl

from harmonium._common import keys

LANES = tl.constexpr(keys.LANES)
_GOLDEN_64, _MIX_64_A, _MIX_64_B = map(tl.constexpr, (keys.GOLDEN_64, *keys.MIX_64))
_GOLDEN_32, _MIX_32_A, _MIX_32_B, _MIX_32_C = map(tl.constexpr, (keys.GOLDEN_32, *keys.MIX_32))


@triton.jit
def row_keys(seeds: tl.tensor, salt: tl.tensor, by_row: tl.tensor, rows: tl.tensor) -> tl.tensor:
    """`by_row` is 1 if each row has a seed of its own, and otherwise 0."""
    own = (tl.load(seeds + rows * by_row) ^ salt).to(tl.uint64)
    return own + ((rows * (1 - by_row)).to(tl.uint64) << 32) * _GOLDEN_64


@triton.jit
def uniforms(own: tl.tensor, first_unit: tl.tensor, WIDTH: tl.constexpr) -> tl.tensor:
    """From `row_keys`, for a tile that lies within one run of lanes."""
    seeds = own[:, None] + (first_unit // LANES).to(tl.uint64) * _GOLDEN_64
    seeds = (seeds ^ seeds >> 30) * _MIX_64_A
    seeds = (seeds ^ seeds >> 27) * _MIX_64_B
    seeds ^= seeds >> 31
    lanes = first_unit % LANES + tl.arange(0, WIDTH)[None, :]
    x = lanes.to(tl.uint32) * _GOLDEN_32 + seeds.to(tl.uint32)
    x = (x ^ x >> 17) * _MIX_32_A
    x = (x ^ x >> 11) + (seeds >> 32).to(tl.uint32)
    x *= _MIX_32_B
    x = (x ^ x >> 15) * _MIX_32_C
    return (x >> 8 | 1).to(tl.float32) * 5.9604644775390625e-08  # 2**-24
