"""What is done differently on CUDA."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import torch

from harmonium._backends.torch import kernels
from harmonium._backends.torch.checked import Checked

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


@contextmanager
def _collection_paused() -> Iterator[None]:
    """Freeing an earlier graph during a capture would spoil it."""
    was_enabled = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def for_cuda(device: torch.device) -> Tuning:
    def record(work: Callable[[], Any]) -> tuple[Any, Callable[[], None]]:
        graph = torch.cuda.CUDAGraph()
        # A failed capture does not put the stream back itself.
        with torch.cuda.device(device), torch.cuda.stream(torch.cuda.current_stream()):
            capture = torch.cuda.graph(
                graph, stream=torch.cuda.Stream(), capture_error_mode="thread_local"
            )
            with _collection_paused(), capture:
                return work(), graph.replay

    product = Checked("The tensor cores' product", kernels.on_tensor_cores, kernels.short_product)
    return fused()._replace(short_product=product, record=record)
