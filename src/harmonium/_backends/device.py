"""From `device`, `n_threads` and torchrun's variables to back ends and process groups."""

import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import joblib
import numpy as np
from numpy.typing import DTypeLike

from harmonium._backends.numpy import NumpyBackend
from harmonium._backends.protocol import Backend
from harmonium._common.linalg import blas_threads
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup


@dataclass(frozen=True)
class Device:
    name: str = "cpu"
    n_threads: int | None = None

    @contextmanager
    def backend(self, dtype: DTypeLike = np.float32) -> Iterator[Backend]:
        name, n_threads = self.name, self.n_threads
        if name != "cpu" and (name, dtype) != ("mps", np.float64):  # MPS has no float64
            with _torch("devices", f"device={name!r}").backend_on(name, dtype, n_threads) as own:
                yield own
        elif dtype == np.float64:
            with nullcontext() if n_threads is None else blas_threads(n_threads):
                yield NumpyBackend()
        else:
            # Imported here, so that inference in float64 does not wait for Numba.
            from harmonium._backends.numba.backend import NumbaBackend
            from harmonium._backends.numba.launch import POOL_SIZE

            yield NumbaBackend(min(n_threads or _n_cores(), POOL_SIZE))


def is_usable(device: str) -> bool:
    try:
        return device == "cpu" or bool(_torch("devices", "").device_named(device))
    except ValueError:
        return False


def launched_rank() -> int | None:
    """This process's number, if it was started as one of several that are to train as one."""
    if os.environ.get("HARMONIUM_DISTRIBUTED") == "0" or _is_worker():
        return None
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank() if distributed.get_world_size() > 1 else None
    has_company = int(os.environ.get("WORLD_SIZE", 1)) > 1 and "RANK" in os.environ
    return int(os.environ["RANK"]) if has_company else None


def _is_worker() -> bool:
    """A rank's workers inherit its variables. A child of PyTorch's own launcher is a rank."""
    target = getattr(multiprocessing.current_process(), "_target", None)
    is_launched = getattr(target, "__module__", None) == "torch.multiprocessing.spawn"
    return multiprocessing.parent_process() is not None and not is_launched


def process_group_for(device: str) -> ProcessGroup:
    if launched_rank() is None:
        return SINGLE_PROCESS
    place = _torch("devices", "torchrun").device_named("torch:cpu" if device == "cpu" else device)
    return _torch("ranks", "torchrun").TorchProcessGroup(place)


def _torch(module: str, needed_by: str) -> ModuleType:
    if find_spec("torch") is None:
        raise ValueError(
            f"{needed_by} needs PyTorch, which is not installed. Install it with 'pip install "
            "torch', or use device='cpu' in one process."
        )
    return import_module(f"harmonium._backends.torch.{module}")


@cache
def _n_cores() -> int:
    # Unlike Numba, joblib heeds a container's CPU quota. torchrun's processes share the cores.
    return max(1, joblib.cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
