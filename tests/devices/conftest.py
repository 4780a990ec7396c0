import pytest
from hardware import TORCH_DEVICES


@pytest.fixture(scope="module", params=TORCH_DEVICES)
def device(request):
    return request.param
