"""Compiles the Triton kernels for cards that are not here.

For each version it prints the card, the kernel, and the share of the shared memory that it takes.
"""

from unittest import mock

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget

from harmonium._backends.protocol import FusedState, Moments, PerLayer, UpdateRule, Updates
from harmonium._backends.triton import layout

KILOBYTES = {80: 163, 86: 99, 90: 227}  # of shared memory for a program, by compute capability
driver = mock.Mock()
driver.get_current_device = lambda: capability
driver.get_current_target = lambda: GPUTarget("cuda", capability, 32)
layout.card_of = lambda _: layout.Card(capability // 10, 1024 * KILOBYTES[capability])
triton.runtime.driver.set_active(driver)


def compile_only(kernel, grid):
    def call(*arguments, **options):
        n_bytes = kernel.warmup(*arguments, grid=grid, **options).metadata.shared
        print(capability, kernel.__name__, n_bytes / 1024 / KILOBYTES[capability])

    return call


def main():
    from harmonium._backends.triton.backend import TritonBackend
    from harmonium._backends.triton.kernels import triton_kernels

    triton.JITFunction.__getitem__ = compile_only
    backend, nothing = (
        TritonBackend(torch.device("cpu"), triton_kernels(), None),
        Moments(None, None),
    )
    field = backend.empty(16, 256)
    bits = backend.draw_from_field(field, 0)
    backend.uniforms(0, 16, 256)
    backend.draw_categories(field, np.array([0, 21, 256]), 0)
    backend.softplus_sum(field)
    backend.dot(bits, field[0])
    backend.update(field, field, nothing, UpdateRule(0.1))
    for layout._LARGE_RESULT in 2**30, 0:
        vectors = PerLayer(field[0], field[1])
        state = FusedState(
            backend.weights(np.zeros((256, 256))), vectors, vectors, 0.9, [nothing] * 3
        )
        updates = Updates(
            bits, np.ones(16), np.array([0, 16]), np.ones((1, 6)), np.ones((1, 2), int)
        )
        backend.fuse(state)(bits, updates)


for capability in KILOBYTES:  # noqa: B007
    main()
