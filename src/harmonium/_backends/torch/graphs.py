"""Recording work as a CUDA graph."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from harmonium._common.process_settings import collection_paused

# Records a function's work without doing it. Gives its results, and a function that does it.
Recorder = Callable[[Callable[[], Any]], tuple[Any, Callable[[], None]]]

_LEFT_UNTIL_CLEARED = 0.05  # of a card's memory
_lock = threading.Lock()  # a stream records one graph at a time


@cache
def recorder_on(device: torch.device) -> Recorder:
    stream = torch.cuda.Stream(device)
    with torch.cuda.stream(stream):  # cuBLAS must set up each stream outside a recording
        torch.ones(1, 1, device=device) @ torch.ones(1, 1, device=device)
    slack = _LEFT_UNTIL_CLEARED * torch.cuda.get_device_properties(device).total_memory
    least_reserved = 0

    def clear_now_and_then() -> None:
        """Only this frees the memory of discarded graphs. `torch.cuda.graph` does it before each
        recording, which takes longer than a small model's epoch.
        """
        nonlocal least_reserved
        if torch.cuda.memory_reserved(device) > least_reserved + slack:
            gc.collect()
            torch.cuda.empty_cache()
            least_reserved = torch.cuda.memory_reserved(device)
        least_reserved = min(least_reserved, torch.cuda.memory_reserved(device))

    def record(work: Callable[[], Any]) -> tuple[Any, Callable[[], None]]:
        with _lock, torch.cuda.device(device):
            clear_now_and_then()
            graph = torch.cuda.CUDAGraph()
            # Freeing an earlier graph during a capture would spoil it.
            with torch.cuda.stream(stream), collection_paused(), _own_workspace():
                graph.capture_begin(capture_error_mode="thread_local")
                try:
                    return work(), graph.replay
                finally:
                    graph.capture_end()

    return record


@contextmanager
def _own_workspace() -> Iterator[None]:
    """Makes cuBLAS take its scratch memory from the graph that is being recorded.

    Otherwise all graphs of a stream share one piece, and the first to be destroyed frees it
    (PyTorch issue 193402).
    """
    clear = torch._C._cuda_clearCublasWorkspaces  # noqa: SLF001
    clear()
    try:
        yield
    finally:
        clear()
