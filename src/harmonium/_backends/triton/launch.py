"""Launching kernels, and sharing out their tiles."""

import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from harmonium._backends.triton.layout import card_of

USUAL = {"enable_fp_fusion": True}  # Triton 3.9 warns unless this is stated


def overlap(beside: Tensor) -> dict[str, bool]:
    """Options that let a kernel be launched while the last one runs, where the card can.

    A small model's kernels take little longer than their launches. Each must `wait_for_turn`.
    """
    is_possible = card_of(beside.device).overlaps_launches
    return USUAL | {"OVERLAP": is_possible, "launch_pdl": is_possible}


@triton.jit
def wait_for_turn(OVERLAP: tl.constexpr) -> None:
    """Until the last kernel has ended. The next one may then be launched."""
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()


@triton.jit
def own_tile(n_down: tl.tensor, n_across: tl.tensor) -> tl.tensor:
    """Programs that run together get tiles in a few rows, and so share their loads in the cache."""
    program = tl.program_id(0)
    return tl.swizzle2d(program // n_across, program % n_across, n_down, n_across, 8)


@triton.jit
def halves(tile: tl.tensor) -> tl.tensor:
    """Its left and right. Finishing a wide tile in parts keeps it within the registers."""
    return tile.reshape(tile.shape[0], 2, tile.shape[1] // 2).permute(0, 2, 1).split()
