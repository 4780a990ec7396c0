import pytest
from hardware import TORCH_DEVICES, on


@pytest.fixture(scope="module", params=[on(name) for name in TORCH_DEVICES])
def device(request):
    return request.param
