"""How states and weights lie in memory, and the tiles in which kernels go through them.

Drawn binary states are exact in 16 bits, and multiply a 16-bit copy of the weights. Both are padded
with zeros to whole tiles, so that the loops of products need no masks.
"""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

_LARGE_RESULT = 2**21  # cells; enough to give each multiprocessor a large tile


def padded(n_units: int) -> int:
    return -(-n_units // 128) * 128


class Stream(NamedTuple):
    """The random numbers of the key `seeds ^ salt`."""

    seeds: Tensor  # one int64, or one for each row
    salt: int


class Rule(NamedTuple):
    """An `UpdateRule` on the device."""

    rate: Tensor
    epsilon: Tensor
    constants: Tensor  # momentum, beta2, l2 and l1


class Trained(NamedTuple):
    """A parameter with its optimiser's moments. One that the rule lacks is empty."""

    values: Tensor
    velocity: Tensor
    mean_square: Tensor


class Card(NamedTuple):
    generation: int  # the major number of its compute capability
    shared_memory: int  # bytes, for one program

    @property
    def overlaps_launches(self) -> bool:
        return self.generation >= 9


@cache
def card_of(device: torch.device) -> Card:
    if device.type != "cuda":  # Triton's interpreter
        return Card(8, 2**17)
    facts = torch.cuda.get_device_properties(device)
    return Card(facts.major, facts.shared_memory_per_block_optin)


class Tiles(NamedTuple):
    """A program makes `height` x `width` of a product, from `depth` terms at a time."""

    height: int
    width: int
    depth: int
    n_warps: int
    n_stages: int  # of loads in flight

    def options_on(self, card: Card) -> dict[str, int]:
        stage = 2 * self.depth * (self.height + self.width)
        return {
            "HEIGHT": self.height,
            "WIDTH": self.width,
            "DEPTH": self.depth,
            "num_warps": self.n_warps,
            "num_stages": min(self.n_stages, card.shared_memory // stage),
        }


def half_step_tiles(n_rows: int, width: int) -> Tiles:
    if n_rows * width < _LARGE_RESULT:
        return Tiles(64, 32, 128, 4, 5)
    return Tiles(128, 128 if width % 256 else 256, 64, 8, 3)


def gradient_tiles(n_weights: int) -> Tiles:
    return Tiles(64, 32, 128, 4, 3) if n_weights < _LARGE_RESULT else Tiles(128, 128, 64, 8, 3)
