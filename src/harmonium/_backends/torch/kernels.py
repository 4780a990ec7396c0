"""The pointwise work of a step, as plain functions of tensors that `torch.compile` can fuse."""

import torch
from torch import Tensor

from harmonium._backends.numpy import FLOOR
from harmonium._common.keys import GOLDEN_32, GOLDEN_64, LANES, MIX_32, MIX_64


def _signed(number: int, bits: int) -> int:
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


_GOLDEN_64, _MIX_64_A, _MIX_64_B = (_signed(x, 64) for x in (GOLDEN_64, *MIX_64))
_GOLDEN_32, _MIX_32_A, _MIX_32_B, _MIX_32_C = (_signed(x, 32) for x in (GOLDEN_32, *MIX_32))


def _stirred(x: Tensor, shift: int, bits: int) -> Tensor:
    """`x ^ x >> shift`, as if `x` had no sign."""
    return x ^ (x >> shift & (1 << bits - shift) - 1)


def uniforms(
    seeds: Tensor, salt: Tensor, rows: Tensor, units: Tensor, dtype: torch.dtype
) -> Tensor:
    """The stream of `keys.uniforms`, for the key `seeds ^ salt`.

    `rows` and `units` count from 0. They are inputs, as the compiler would fold an `arange` and the
    hash into index arithmetic, which has only 32 bits on CUDA.
    """
    keys = seeds ^ salt
    if seeds.ndim == 0:
        keys = keys + (rows << 32) * _GOLDEN_64
    runs = keys[:, None] + units // LANES * _GOLDEN_64
    runs = _stirred(_stirred(runs, 30, 64) * _MIX_64_A, 27, 64) * _MIX_64_B
    runs = _stirred(runs, 31, 64)
    x = (units % LANES).int() * _GOLDEN_32 + runs.int()
    x = _stirred(_stirred(x, 17, 32) * _MIX_32_A, 11, 32) + (runs >> 32).int()
    x = _stirred(x * _MIX_32_B, 15, 32) * _MIX_32_C
    return (x >> 8 & 0xFFFFFF | 1).to(dtype) * 2.0**-24


def activate(
    inputs: Tensor,
    bias: Tensor | None,
    seeds: Tensor,
    salt: Tensor,
    rows: Tensor,
    units: Tensor,
    bit_type: torch.dtype,
) -> tuple[Tensor, Tensor]:
    """The means of Bernoulli units, and a draw."""
    means = torch.sigmoid(inputs if bias is None else inputs + bias)
    return means, (uniforms(seeds, salt, rows, units, means.dtype) < means).to(bit_type)


def update(
    parameter: Tensor,
    short_copy: Tensor | None,
    gradient: Tensor,
    velocity: Tensor | None,
    mean_square: Tensor | None,
    rate: Tensor,
    epsilon: Tensor,
    constants: Tensor,
) -> Tensor:
    """See `UpdateRule`."""
    momentum, beta2, l2, l1 = constants.unbind()
    gradient = gradient - l2 * parameter - l1 * parameter.sign()
    if velocity is not None:
        velocity.copy_(momentum * velocity + gradient + FLOOR)
    step = rate * (gradient if velocity is None else velocity)
    if mean_square is not None:
        mean_square.copy_(beta2 * mean_square + (1 - beta2) * gradient * gradient + FLOOR)
        step = step / (mean_square.sqrt() + epsilon)
    parameter.add_(step)
    if short_copy is not None:
        short_copy.copy_(parameter)
    return step


def short_product(left: Tensor, right: Tensor) -> Tensor:
    """Of 16-bit matrices, summed in 32 bits."""
    return left.float() @ right.float()


def on_tensor_cores(left: Tensor, right: Tensor) -> Tensor:
    """`short_product`, on CUDA."""
    return torch.mm(left, right, out_dtype=torch.float32)
