"""Recording work as a CUDA graph."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

# Records a function's work without doing it. Gives its results, and a function that does it.
Recorder = Callable[[Callable[[], Any]], tuple[Any, Callable[[], None]]]


@cache
def recorder_on(device: torch.device) -> Recorder:
    stream = torch.cuda.Stream(device)
    with torch.cuda.stream(stream):  # cuBLAS must set up each stream outside a recording
        torch.ones(1, 1, device=device) @ torch.ones(1, 1, device=device)

    def record(work: Callable[[], Any]) -> tuple[Any, Callable[[], None]]:
        # Not `torch.cuda.graph`, which first collects garbage and empties the allocator's cache.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(device), torch.cuda.stream(stream), _collection_paused():
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                return work(), graph.replay
            finally:
                graph.capture_end()

    return record


@contextmanager
def _collection_paused() -> Iterator[None]:
    """Freeing an earlier graph during a capture would spoil it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
