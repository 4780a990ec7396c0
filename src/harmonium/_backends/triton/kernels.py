"""The set of kernels that the back end calls."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from harmonium._backends.torch.checked import Probation
from harmonium._backends.triton import plain


class Kernels(NamedTuple):
    """The defaults are plain PyTorch."""

    half_step: Callable[..., None] = plain.half_step
    noise: Callable[..., None] = plain.noise
    draw: Callable[..., None] = plain.draw
    draw_categories: Callable[..., None] = plain.draw_categories
    dot: Callable[..., None] = plain.dot
    softplus_sum: Callable[..., None] = plain.softplus_sum
    update: Callable[..., None] = plain.update
    move_biases: Callable[..., None] = plain.move_biases
    move_weights: Callable[..., None] = plain.move_weights


def triton_kernels() -> Kernels:
    from harmonium._backends.triton import ascend, half_step, pointwise

    return Kernels(
        half_step.half_step,
        pointwise.noise,
        pointwise.draw,
        pointwise.draw_categories,
        pointwise.dot,
        pointwise.softplus_sum,
        ascend.update,
        ascend.move_biases,
        ascend.move_weights,
    )


@cache
def checked_kernels() -> Kernels:
    return Kernels(*map(Probation().checked, triton_kernels(), Kernels()))
