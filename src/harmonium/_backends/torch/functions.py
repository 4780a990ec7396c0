"""The pointwise work of a step, as plain functions of tensors."""

import math

import torch
from torch import Tensor, special

from harmonium._backends.numpy import FLOOR
from harmonium._common.keys import GOLDEN_32, GOLDEN_64, LANES, MIX_32, MIX_64

_FAR_BELOW = -30.0  # standard deviations; further down, a normal tail underflows


def _signed(number: int, bits: int) -> int:
    return (number + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


_GOLDEN_64, _MIX_64_A, _MIX_64_B = (_signed(x, 64) for x in (GOLDEN_64, *MIX_64))
_GOLDEN_32, _MIX_32_A, _MIX_32_B, _MIX_32_C = (_signed(x, 32) for x in (GOLDEN_32, *MIX_32))


def _stirred(x: Tensor, shift: int, bits: int) -> Tensor:
    """`x ^ x >> shift`, as if `x` had no sign."""
    return x ^ (x >> shift & (1 << bits - shift) - 1)


def uniforms(seeds: Tensor, salt: int, n_rows: int, n_units: int) -> Tensor:
    """The stream of `keys.uniforms`, for the key `seeds ^ salt`."""
    rows, runs, lanes = (
        torch.arange(n, device=seeds.device)
        for n in (n_rows, -(-n_units // LANES), min(n_units, LANES))
    )
    keys = seeds ^ salt
    if seeds.ndim == 0:
        keys = keys + (rows << 32) * _GOLDEN_64
    runs = keys[:, None, None] + runs[:, None] * _GOLDEN_64
    runs = _stirred(_stirred(runs, 30, 64) * _MIX_64_A, 27, 64) * _MIX_64_B
    runs = _stirred(runs, 31, 64)
    x = lanes.int() * _GOLDEN_32 + runs.int()
    x = _stirred(_stirred(x, 17, 32) * _MIX_32_A, 11, 32) + (runs >> 32).int()
    x = _stirred(x * _MIX_32_B, 15, 32) * _MIX_32_C
    return (x >> 8 & 0xFFFFFF | 1).flatten(1)[:, :n_units].float() * 2.0**-24


def softplus(field: Tensor) -> Tensor:
    return torch.nn.functional.softplus(field, threshold=40)


def by_group(values: Tensor, edges: Tensor, largest: int, filler: float) -> Tensor:
    """Shape (rows, groups, largest group)."""
    units = edges[:-1, None] + torch.arange(largest, device=edges.device)
    return values[:, units.minimum(edges[-1] - 1)].masked_fill(units >= edges[1:, None], filler)


def ungrouped(grouped: Tensor, edges: Tensor, n_units: int) -> Tensor:
    units = torch.arange(n_units, device=edges.device)
    groups = torch.bucketize(units, edges[1:], right=True)
    return grouped[:, groups, units - edges[groups]]


def choose(grouped_means: Tensor, edges: Tensor, points: Tensor) -> Tensor:
    """The unit of each group in whose share a uniform point falls."""
    passed = (grouped_means.cumsum(2) < points[..., None]).sum(2)
    return torch.minimum(edges[:-1] + passed, edges[1:] - 1)


def rectified_mean(z: Tensor) -> Tensor:
    return z + math.sqrt(2 / math.pi) / special.erfcx(-z / math.sqrt(2))


def rectified_draw(z: Tensor, points: Tensor) -> Tensor:
    """By the inverse of the distribution function, which far below zero is that of a Rayleigh."""
    usual = z - special.ndtri(points * special.log_ndtr(z).exp())
    return torch.where(z > _FAR_BELOW, usual, z + (z * z - 2 * points.log()).sqrt()).clamp(min=0)


def rectified_log_mass(z: Tensor) -> Tensor:
    return z * z / 2 + special.log_ndtr(z)


def update(
    parameter: Tensor,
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
    return step
