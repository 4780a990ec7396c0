"""From a device's name to a back end on it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from harmonium._backends.torch.backend import TorchBackend
from harmonium._backends.torch.graphs import recorder_on
from harmonium._backends.triton.backend import TritonBackend
from harmonium._backends.triton.kernels import checked_kernels
from harmonium._backends.triton.layout import card_of

_OLDEST_FOR_TRITON = 8  # Ampere


def device_named(name: str) -> torch.device:
    if name == "torch:cpu":
        return torch.device("cpu")
    if name == "mps":
        if not torch.backends.mps.is_available():
            raise ValueError(
                "device='mps' needs a Mac with a GPU that PyTorch can use, and this machine has "
                "none. Use device='cpu'."
            )
        return torch.device("mps")
    if not torch.backends.cuda.is_built():
        raise ValueError(
            f"device={name!r} needs CUDA, but PyTorch {torch.__version__} was built without it. "
            "Install a CUDA build (see pytorch.org), or use device='cpu'."
        )
    # A driver that is too old still counts its GPUs.
    if not torch.cuda.is_available():
        raise ValueError(
            f"device={name!r} needs an NVIDIA GPU, and PyTorch can use none. Check nvidia-smi, "
            f"CUDA_VISIBLE_DEVICES and that the driver supports CUDA {torch.version.cuda}, or use "
            "device='cpu'."
        )
    n_gpus = torch.cuda.device_count()
    index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", torch.cuda.current_device()))
    if index >= n_gpus:
        raise ValueError(
            f"device={name!r} asks for GPU {index}, but this machine's are numbered from 0 to "
            f"{n_gpus - 1}. Name one of those, and under torchrun start one process for each."
        )
    return torch.device("cuda", index)


@contextmanager
def backend_on(name: str, dtype: Any, n_threads: int | None) -> Iterator[TorchBackend]:
    device, usual_threads = device_named(name), torch.get_num_threads()
    torch.set_num_threads(n_threads or usual_threads)
    try:
        yield backend_for(device, dtype)
    except torch.OutOfMemoryError as error:
        raise MemoryError(
            f"The memory of device={name!r} is full. Lower batch_size or the number of hidden "
            "units, or use device='cpu'."
        ) from error
    finally:
        torch.set_num_threads(usual_threads)


def backend_for(device: torch.device, dtype: Any) -> TorchBackend:
    if device.type != "cuda":
        return TorchBackend(device, dtype)
    has_triton = card_of(device).generation >= _OLDEST_FOR_TRITON and find_spec("triton")
    if has_triton and np.dtype(dtype) == np.float32:
        return TritonBackend(device, checked_kernels(), recorder_on(device))
    return TorchBackend(device, dtype, recorder_on(device))
