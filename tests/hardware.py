"""The devices that tests run on. `--device` chooses among them."""

import pytest

from harmonium._backends.device import is_usable

TORCH_DEVICES = ["torch:cpu", "cuda", "mps"]
DEVICES = ["cpu", *TORCH_DEVICES]


def on(device, value=None):
    """A parameter, by default the device's name, that is collected only if the device is chosen."""
    return pytest.param(value or device, marks=pytest.mark.device(device))


def chosen(named):
    if absent := [name for name in named if not is_usable(name)]:
        raise pytest.UsageError(
            f"--device {absent[0]}: this machine lacks it, or has no PyTorch that can use it."
        )
    return named or list(filter(is_usable, DEVICES))


def torch_backend(name, dtype="float32", tuning=None):
    from harmonium._backends.torch.backend import TorchBackend
    from harmonium._backends.torch.devices import device_named, tuning_for

    device = device_named(name)
    return TorchBackend(device, dtype, tuning or tuning_for(device))
