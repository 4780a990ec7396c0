"""Recording work as a CUDA graph."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from harmonium._common.garbage import collection_paused

# Records a function's work without doing it. Gives its results, and a function that does it.
Recorder = Callable[[Callable[[], Any]], tuple[Any, Callable[[], None]]]


@cache
def recorder_on(device: torch.device) -> Recorder:
    stream = torch.cuda.Stream(device)
    with torch.cuda.stream(stream):  # cuBLAS must set up each stream outside a recording
        torch.ones(1, 1, device=device) @ torch.ones(1, 1, device=device)

    def record(work: Callable[[], Any]) -> tuple[Any, Callable[[], None]]:
        # Not `torch.cuda.graph`, which first collects garbage and empties the allocator's cache.
        # No garbage is collected meanwhile, as freeing an earlier graph would spoil this one.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(device), torch.cuda.stream(stream), collection_paused():
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                return work(), graph.replay
            finally:
                graph.capture_end()

    return record
