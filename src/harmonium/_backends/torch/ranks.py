"""A process group on `torch.distributed`: NCCL for arrays on GPUs, and Gloo for everything else."""

import atexit
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import distributed

from harmonium._backends.protocol import Array
from harmonium._backends.torch.array import DeviceArray
from harmonium._common.process_group import ProcessGroup


class TorchProcessGroup(ProcessGroup):
    def __init__(self, device: torch.device) -> None:
        """Joins the program's process group, or else the one that torchrun's variables describe."""
        if device.type == "cuda":
            torch.cuda.set_device(device)
        if not distributed.is_initialized():
            with _reporting_loss():
                has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
                distributed.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
            atexit.register(
                lambda: distributed.is_initialized() and distributed.destroy_process_group()
            )
        self._place = device if device.type == "cuda" else torch.device("cpu")
        if f"{self._place.type}:" not in (backends := distributed.get_backend_config()):
            raise ValueError(
                f"This program's process group ({backends}) cannot exchange arrays that are on "
                f"{self._place.type!r}. Start it with init_process_group('cpu:gloo,cuda:nccl'), "
                "or give the model the device that the group serves."
            )
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()
        if device.type == "cuda":
            gpus = self.all_gather(str(torch.cuda.get_device_properties(device).uuid))
            if len(set(gpus)) < self.size:
                raise ValueError(
                    "Two processes of this run have the same GPU. Use device='cuda' without a "
                    "number, and start one process for each GPU."
                )

    def all_gather(self, own: Any) -> list[Any]:
        values = [None] * self.size
        with _reporting_loss():
            distributed.all_gather_object(values, own)
        return values

    def all_reduce(self, arrays: list[Array]) -> None:
        tensors = [x.tensor if isinstance(x, DeviceArray) else torch.from_numpy(x) for x in arrays]
        joined = torch.cat([tensor.reshape(-1).to(self._place) for tensor in tensors])
        with _reporting_loss():
            distributed.all_reduce(joined)
        for tensor, total in zip(tensors, joined.split([x.size for x in arrays]), strict=True):
            tensor.copy_(total.view(tensor.shape))


@contextmanager
def _reporting_loss() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        raise ConnectionError(
            "Another process of this run has stopped or cannot be reached: see its own message. "
            f"Start the run again; with a checkpoint, it goes on from there. PyTorch says: {cause}"
        ) from error
