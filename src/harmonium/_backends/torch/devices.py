"""From a device's name to a back end on it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch

from harmonium._backends.torch.backend import TorchBackend
from harmonium._backends.torch.checked import fall_back
from harmonium._backends.torch.replay import recorder_on
from harmonium._backends.triton.backend import TritonBackend
from harmonium._backends.triton.kernels import Kernels, checked_kernels
from harmonium._backends.triton.layout import card_of
from harmonium._common.process_settings import SharedLimit

_OLDEST_FOR_TRITON = 8  # Ampere

# Each thread has its own number, and a new thread starts with the one that was set last.
torch_threads = SharedLimit(torch.get_num_threads, torch.set_num_threads, is_per_thread=True)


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
    device = device_named(name)
    threads = torch_threads.at(n_threads) if n_threads else nullcontext()
    try:
        with threads, torch.autocast(device.type, enabled=False):
            yield backend_for(device, dtype)
    except torch.OutOfMemoryError as error:
        raise MemoryError(
            f"The memory of device={name!r} is full. Lower batch_size or the number of hidden "
            "units, or use device='cpu'."
        ) from error


def backend_for(device: torch.device, dtype: Any) -> TorchBackend:
    if device.type != "cuda":
        return TorchBackend(device, dtype)
    if np.dtype(dtype) == np.float32 and (kernels := _kernels_for(device)):
        return TritonBackend(device, kernels, recorder_on(device))
    return TorchBackend(device, dtype, recorder_on(device))


def _kernels_for(device: torch.device) -> Kernels | None:
    """They are written for NVIDIA's cards. PyTorch calls AMD's "cuda" too."""
    if torch.version.hip or not find_spec("triton"):
        return None
    try:
        return checked_kernels() if card_of(device).generation >= _OLDEST_FOR_TRITON else None
    except (ImportError, AttributeError) as error:  # an older Triton lacks some instructions
        fall_back("Loading Triton", error)
        return None
