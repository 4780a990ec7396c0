import pytest
from hardware import TORCH_DEVICES, torch_backend

from harmonium._engine.backends.numba.backend import NumbaBackend
from harmonium._engine.backends.numpy import NumpyBackend


@pytest.fixture(params=["numpy", "numba", *TORCH_DEVICES])
def backend(request):
    own = {"numpy": NumpyBackend, "numba": NumbaBackend}
    return own[request.param]() if request.param in own else torch_backend(request.param)
