"""From `device`, `n_threads` and torchrun's variables to back ends and process groups."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import joblib
import numpy as np
from numpy.typing import DTypeLike
from threadpoolctl import ThreadpoolController

from harmonium._backends.numba.refusal import NotCompiledError, only_if_compiled
from harmonium._backends.numpy import NumpyBackend
from harmonium._backends.protocol import Backend
from harmonium._common.linalg import blas_threads
from harmonium._common.notices import warn
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup

if TYPE_CHECKING:  # PyTorch is optional
    from harmonium._backends.torch.workers import Workers

T = TypeVar("T")
_NEWEST_TESTED_NUMBA = "0.68.1"


@dataclass(frozen=True)
class Device:
    name: str = "cpu"
    n_threads: int | None = None
    shows_progress: bool = False
    uses_kernels: bool = True  # on the CPU; or else NumPy

    @contextmanager
    def backend(self, dtype: DTypeLike = np.float32) -> Iterator[Backend]:
        name, n_threads = self.name, self.n_threads and min(self.n_threads, _n_cores())
        if name != "cpu" and (name, dtype) != ("mps", np.float64):  # MPS has no float64
            with _torch("devices", f"device={name!r}").backend_on(name, dtype, n_threads) as own:
                yield own
        elif dtype == np.float64 or not self.uses_kernels:
            with nullcontext() if n_threads is None else blas_threads(n_threads):
                yield NumpyBackend(dtype, trains=False)
        else:
            yield _compiled_backend(n_threads or _default_threads())

    def workers(self) -> AbstractContextManager["Workers"]:
        if find_spec("torch") is None:
            raise ValueError("ConvolutionalRBM needs PyTorch: pip install 'harmonium[torch]'.")
        return _torch("workers", "").workers_on(self.name, self.n_threads or _default_threads())

    def without_compiling(self, job: Callable[["Device"], T]) -> T:
        """Do the job with the kernels if all that it needs are compiled, or else with NumPy."""
        with suppress(NotCompiledError), only_if_compiled():
            return job(self)
        return job(self.without_kernels())

    def host(self) -> "Device":
        """The CPU, for work in many small steps that each wait for the last."""
        return replace(self, name="cpu")

    def without_kernels(self) -> "Device":
        return replace(self, uses_kernels=False)


def compile_kernels() -> str:
    """Gives the folder in which they are kept."""
    if obstacle := kernels_obstacle():
        raise ValueError(f"Nothing can be compiled. {obstacle}")
    from harmonium._backends.numba.everything import compile_all

    return compile_all()


@cache
def kernels_obstacle() -> str | None:
    """Why kernels cannot run, if so. They rest on parts of Numba that any release may change."""
    try:
        import numba  # here, so that what needs no kernel does not wait for it

        if numba.config.DISABLE_JIT:
            return "NUMBA_DISABLE_JIT is set. Unset it."
        from harmonium._backends.numba.backend import NumbaBackend

        NumbaBackend(1).sigmoid(np.zeros((1, 1), np.float32))
    except (NotCompiledError, MemoryError):
        raise
    except Exception as error:  # a compiler can fail in any way
        cause = str(error).strip().partition("\n")[0]
        obstacle = (
            f"The installed Numba cannot compile harmonium's kernels ({cause}). Upgrade "
            f"harmonium, or run: pip install 'numba<={_NEWEST_TESTED_NUMBA}'"
        )
        warn(f"harmonium goes on with NumPy, which is slower. {obstacle}", RuntimeWarning)
        return obstacle
    return None


def _compiled_backend(n_threads: int) -> Backend:
    if kernels_obstacle():
        return NumpyBackend(np.float32)
    import numba

    from harmonium._backends.numba.backend import NumbaBackend

    return NumbaBackend(min(n_threads, numba.config.NUMBA_NUM_THREADS))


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
    return joblib.cpu_count()  # which, unlike Numba's count, heeds a container's CPU quota


def _default_threads() -> int:
    """torchrun's processes share the cores. OpenMP's limit holds, as it does for scikit-learn."""
    limits = [_n_cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))]
    if (outermost := os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()).isdecimal():
        limits.append(int(outermost) or limits[0])
    # threadpoolctl sets every runtime, and PyTorch only its own.
    limits.append(max((runtime.num_threads for runtime in _openmp_runtimes()), default=limits[0]))
    return max(1, min(limits))


@cache
def _openmp_runtimes() -> list[Any]:
    """scikit-learn has loaded one."""
    return ThreadpoolController().select(user_api="openmp").lib_controllers
