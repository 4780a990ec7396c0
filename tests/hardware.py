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


def rounding_of(backend):
    """The relative error of the 16-bit weights and hidden means that Triton's kernels multiply."""
    return 2**-11 if hasattr(backend, "kernels") else 0


def torch_backend(name, dtype="float32"):
    from harmonium._backends.torch.devices import backend_for, device_named

    return backend_for(device_named(name), dtype)
