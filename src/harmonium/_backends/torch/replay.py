"""`Backend.repeat` on a device: a step on fixed buffers, recorded as a graph where CUDA can.

A small model's step takes less time than launching its kernels, and a graph launches all at once.
"""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.protocol import Step
from harmonium._backends.torch.array import DeviceArray, staged, torch_type, traffic
from harmonium._backends.torch.checked import agree, fall_back, tensors_in
from harmonium._common.keys import DeviceKey
from harmonium._common.process_settings import collection_paused

# Records a function's work without doing it. Gives its results, and a function that does it.
Recorder = Callable[[Callable[[], Any]], tuple[Any, Callable[[], None]]]

_LEFT_UNTIL_CLEARED = 0.05  # of a card's memory
_lock = threading.Lock()  # a stream records one graph at a time


class Repeated:
    """Keeps a `_Replay` for each shape of the inputs."""

    def __init__(
        self, backend: Any, step: Step, changed: Callable[[], Any], record: Recorder | None
    ) -> None:
        self._given = backend, step, changed, record
        self._replays: dict[tuple, _Replay] = {}

    def __call__(self, *arguments: Any) -> tuple[DeviceArray, ...]:
        inputs = [x if isinstance(x, DeviceArray) else np.asarray(x) for x in arguments[:-1]]
        keys = np.array(arguments[-1]).astype(np.int64)
        kind = tuple((x.shape, x.dtype, type(x)) for x in (*inputs, keys))
        if kind not in self._replays:
            self._replays[kind] = _Replay(inputs, keys, *self._given)
        return self._replays[kind].run(inputs, keys)


class _Replay:
    """The first call compiles kernels and sends constants. The second is recorded and checked."""

    def __init__(
        self,
        inputs: list[Any],
        keys: np.ndarray,
        backend: Any,
        step: Step,
        changed: Callable[[], Any],
        record: Recorder | None,
    ) -> None:
        device, dtype, self._has_room = backend.device, backend.dtype, backend.has_room
        self._step, self._changed, self._record, self._dtype = step, changed, record, dtype
        # The host's numbers share one buffer, and so one transfer.
        sizes = [x.size for x in inputs if not isinstance(x, DeviceArray)]
        self._numbers = torch.empty(sum(sizes), dtype=torch_type(dtype, device), device=device)
        parts = iter(self._numbers.split(sizes))
        self._inputs = [
            x.copy() if isinstance(x, DeviceArray) else DeviceArray(next(parts).view(x.shape))
            for x in inputs
        ]
        self._seeds = torch.empty(keys.shape, dtype=torch.int64, device=device)
        self._keys = [DeviceKey(seeds, 0) for seeds in self._seeds]
        self._constants: dict[tuple, Tensor] = {}
        self._is_warm = False
        self._launch: Callable[[], None] | None = None

    def run(self, inputs: list[Any], keys: np.ndarray) -> tuple[DeviceArray, ...]:
        self._fill(inputs, keys)
        if self._launch:
            self._launch()
            results = self._results
        elif self._record and self._is_warm:
            results = self._record_and_check(self._record)
        else:
            n_reads, results = traffic.n_reads, self._eagerly()
            self._is_warm = traffic.n_reads == n_reads  # a graph cannot wait for the host
        return tuple(result.copy() for result in results)

    def _eagerly(self, *, is_recording: bool = False) -> tuple[DeviceArray, ...]:
        traffic.constants, traffic.is_recording = self._constants, is_recording
        try:
            return self._step(*self._inputs, self._keys)
        finally:
            traffic.constants, traffic.is_recording = None, False

    def _record_and_check(self, record: Recorder) -> tuple[DeviceArray, ...]:
        self._record, state = None, list(tensors_in(self._changed()))
        # The check takes three copies. So large a model would gain nothing from a graph.
        if not self._has_room(3 * sum(tensor.nbytes for tensor in state)):
            return self._eagerly()
        try:
            self._results, launch = record(lambda: self._eagerly(is_recording=True))
        except Exception as error:  # whatever the driver refuses, the eager step serves
            fall_back("Recording a CUDA graph", error)
            return self._eagerly()
        start = [tensor.clone() for tensor in state]

        def outcome(results: tuple[DeviceArray, ...]) -> list[Tensor]:
            return [*tensors_in(results), *map(torch.subtract, state, start)]

        launch()
        found = outcome(self._results)
        for tensor, before in zip(state, start, strict=True):
            tensor.copy_(before)
        results = self._eagerly()
        if agree(found, outcome(results)):
            self._launch = launch
        else:
            fall_back("A CUDA graph", None)
        return results

    def _fill(self, inputs: list[Any], keys: np.ndarray) -> None:
        numbers = []
        for buffer, given in zip(self._inputs, inputs, strict=True):
            if isinstance(given, DeviceArray):
                buffer.tensor.copy_(given.tensor)
            else:
                numbers.append(given.ravel())
        _send(keys, self._seeds)
        if numbers:
            _send(np.concatenate(numbers, dtype=self._dtype), self._numbers)


def _send(values: np.ndarray, buffer: Tensor) -> None:
    buffer.copy_(staged(values, buffer.device), non_blocking=buffer.is_cuda)


@cache
def recorder_on(device: torch.device) -> Recorder:
    stream = torch.cuda.Stream(device)
    with torch.cuda.stream(stream):  # cuBLAS must set up each stream outside a recording
        torch.ones(1, 1, device=device) @ torch.ones(1, 1, device=device)
    slack = _LEFT_UNTIL_CLEARED * torch.cuda.get_device_properties(device).total_memory
    least_reserved = 0

    def clear_now_and_then() -> None:
        """Free the memory of discarded graphs.

        `torch.cuda.graph` does so before each recording, which takes longer than a small epoch.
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
