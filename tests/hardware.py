"""The devices that tests run on. One that this machine lacks is skipped, by name."""

import pytest

from harmonium._estimators.runtime import is_usable

TORCH_DEVICES = [
    pytest.param(name, marks=pytest.mark.skipif(not is_usable(name), reason=f"needs {name}"))
    for name in ("torch:cpu", "cuda", "mps")
]
DEVICES = ["cpu", *TORCH_DEVICES]


def torch_backend(name, dtype="float32", tuning=None):
    from harmonium._engine.backends.torch.backend import TorchBackend
    from harmonium._engine.backends.torch.devices import device_named, tuning_for

    device = device_named(name)
    return TorchBackend(device, dtype, tuning or tuning_for(device))
