"""`Backend.repeat` on a device: a step on fixed buffers, recorded as a graph where CUDA can.

A small model's step takes less time than launching its kernels, and a graph launches all at once.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from harmonium._backends.protocol import Step
from harmonium._backends.torch.array import DeviceArray, tensor_on, transfers
from harmonium._backends.torch.checked import agree, fall_back
from harmonium._backends.torch.tuning import Recorder
from harmonium._common.keys import DeviceKey, Key

_WARM_UP, _RECORD, _CHECK = range(3)  # what the first calls are for


class Repeated:
    """Keeps a `_Replay` for each shape of the inputs."""

    def __init__(
        self,
        backend: Any,
        step: Step,
        changed: Callable[[], list[Tensor]],
        record: Recorder | None,
    ) -> None:
        self._backend, self._given = backend, (step, changed, record)
        self._replays: dict[tuple, _Replay] = {}

    def __call__(self, *arguments: Any) -> tuple[DeviceArray, ...]:
        *inputs, key = arguments
        kind = tuple((getattr(x, "shape", ()), type(x)) for x in arguments)
        if kind not in self._replays:
            self._replays[kind] = _Replay(self._backend, inputs, key, *self._given)
        return self._replays[kind].run(inputs, key)


class _Replay:
    def __init__(
        self,
        backend: Any,
        inputs: list[Any],
        key: Key,
        step: Step,
        changed: Callable[[], list[Tensor]],
        record: Recorder | None,
    ) -> None:
        self._step, self._changed, self._record = step, changed, record
        self._dtype = backend.dtype
        # The host's numbers share one buffer, and so one transfer.
        sizes = [np.size(x) for x in inputs if not isinstance(x, DeviceArray)]
        self._numbers = tensor_on(backend.device, np.zeros(sum(sizes)), backend.dtype)
        parts = iter(self._numbers.split(sizes))
        self._inputs = [
            x.copy() if isinstance(x, DeviceArray) else DeviceArray(next(parts).view(np.shape(x)))
            for x in inputs
        ]
        self._key = DeviceKey(tensor_on(backend.device, np.zeros(np.shape(key), np.int64)), 0)
        self._n_calls = 0
        self._launch: Callable[[], None] | None = None

    def run(self, inputs: list[Any], key: Key) -> tuple[DeviceArray, ...]:
        self._fill(inputs, key)
        stage, self._n_calls = self._n_calls, self._n_calls + 1
        if self._launch is None:
            before = next(transfers)
            results = self._eagerly()
            if self._record and stage == _RECORD and next(transfers) == before + 1:
                try:
                    self._results, self._launch = self._record(self._eagerly)
                except Exception as error:  # whatever the driver refuses, the eager step serves
                    fall_back("Recording a CUDA graph", error)
        elif stage == _CHECK:
            results = self._checked(self._launch)
        else:
            self._launch()
            results = self._results
        return tuple(result.copy() for result in results)

    def _eagerly(self) -> tuple[DeviceArray, ...]:
        return self._step(*self._inputs, self._key)

    def _checked(self, launch: Callable[[], None]) -> tuple[DeviceArray, ...]:
        """On other inputs than were recorded, which shows any that the graph has frozen."""
        state = self._changed()
        start = [tensor.clone() for tensor in state]
        launch()
        found = [x.tensor for x in self._results]
        found += [after - before for after, before in zip(state, start, strict=True)]
        for tensor, before in zip(state, start, strict=True):
            tensor.copy_(before)
        results = self._eagerly()
        expected = [x.tensor for x in results]
        expected += [after - before for after, before in zip(state, start, strict=True)]
        if not agree(found, expected):
            self._launch = None
            fall_back("A CUDA graph", None)
        return results

    def _fill(self, inputs: list[Any], key: Key) -> None:
        numbers = []
        for buffer, given in zip(self._inputs, inputs, strict=True):
            if isinstance(given, DeviceArray):
                buffer.tensor.copy_(given.tensor)
            else:
                numbers.append(np.ravel(given))
        host = torch.from_numpy(np.concatenate(numbers, dtype=self._dtype))
        self._numbers.copy_(host, non_blocking=self._numbers.is_cuda)
        if isinstance(key, np.ndarray):
            self._key.seeds.copy_(torch.from_numpy(key.astype(np.int64)))
        else:
            self._key.seeds.fill_(key)
