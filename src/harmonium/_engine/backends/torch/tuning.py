"""What is done differently on CUDA."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch

from harmonium._engine.backends.torch import kernels
from harmonium._engine.backends.torch.checked import Checked

# Records a function's work without doing it. Gives its results, and a function that does it.
Recorder = Callable[[Callable[[], Any]], tuple[Any, Callable[[], None]]]


class Tuning(NamedTuple):
    """The defaults are plain PyTorch."""

    uniforms: Callable[..., Any] = kernels.uniforms
    activate: Callable[..., Any] = kernels.activate
    update: Callable[..., Any] = kernels.update
    short_product: Callable[..., Any] | None = None  # with one, binary states have 16 bits
    record: Recorder | None = None


def fused(**options: Any) -> Tuning:
    def checked(kernel: Callable[..., Any]) -> Checked:
        compiled = torch.compile(kernel, dynamic=True, **options)
        return Checked(f"The compiled kernel {kernel.__name__!r}", compiled, kernel)

    return Tuning(checked(kernels.uniforms), checked(kernels.activate), checked(kernels.update))


@cache
def for_cuda(device: torch.device) -> Tuning:
    def record(work: Callable[[], Any]) -> tuple[Any, Callable[[], None]]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(device):
            capture = torch.cuda.graph(
                graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"
            )
            with capture:
                return work(), graph.replay

    product = Checked("The tensor cores' product", kernels.on_tensor_cores, kernels.short_product)
    return fused()._replace(short_product=product, record=record)
