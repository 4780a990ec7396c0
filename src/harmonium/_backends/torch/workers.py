"""Threads that each run PyTorch on a shard of the rows, and give one result however many run."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.backends import cudnn

from harmonium._backends.torch.array import tensor_on
from harmonium._backends.torch.devices import device_named, torch_threads
from harmonium._common.keys import fold
from harmonium._common.process_settings import SharedLimit

T = TypeVar("T")

_SHARD_CELLS = 2**18  # on the CPU
# Either would let cuDNN give other results from run to run.
_CUDNN_VARIATIONS = (
    SharedLimit(lambda: cudnn.benchmark, lambda x: setattr(cudnn, "benchmark", bool(x))),
    SharedLimit(lambda: not cudnn.deterministic, lambda x: setattr(cudnn, "deterministic", not x)),
)


@dataclass(frozen=True)
class Workers:
    device: torch.device
    pool: ThreadPoolExecutor

    def tensor(self, values: np.ndarray) -> Tensor:
        return tensor_on(self.device, values, np.float32)

    def map(
        self, compute: Callable[[slice, torch.Generator], T], n_rows: int, width: int, key: int
    ) -> list[T]:
        """`compute` on each shard. Its size follows from `width`, the cells that a row needs."""
        size = max(1, _SHARD_CELLS * (1 if self.device.type == "cpu" else 256) // width)

        def run(first: int) -> T:
            random = torch.Generator(self.device).manual_seed(fold(key, first))
            return compute(slice(first, first + size), random)

        return list(self.pool.map(run, range(0, n_rows, size)))


@contextmanager
def workers_on(name: str, n_threads: int) -> Iterator[Workers]:
    """PyTorch gets one thread in each worker, as several would sum in a varying order."""
    device = device_named("torch:cpu" if name == "cpu" else name)
    with ExitStack() as stack:
        stack.enter_context(torch_threads.at(1))
        if device.type == "cuda":
            for setting in _CUDNN_VARIATIONS:
                stack.enter_context(setting.at(False))
        # A GPU gains nothing from more, and on MPS two threads can abort Python.
        n_workers = n_threads if device.type == "cpu" else 1
        pool = stack.enter_context(ThreadPoolExecutor(n_workers, initializer=_use_one_thread))
        yield Workers(device, pool)


def _use_one_thread() -> None:
    torch.get_num_threads()  # PyTorch sets a thread up at first use, which would undo the next line
    torch.set_num_threads(1)
