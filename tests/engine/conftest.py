import pytest

from harmonium._engine.backends.numba.backend import NumbaBackend
from harmonium._engine.backends.numpy import NumpyBackend


@pytest.fixture(params=[NumpyBackend, NumbaBackend], ids=["numpy", "numba"])
def backend(request):
    return request.param()
