import gc
import os
from pathlib import Path

import pytest
from hardware import DEVICES, TORCH_DEVICES, chosen, on, torch_backend
from hypothesis import settings

from harmonium._backends.numba import compiling
from harmonium._backends.numba.backend import NumbaBackend
from harmonium._backends.numpy import NumpyBackend

# The workers inherit these. They share the cores, so their idle threads must not spin, and each
# gets one thread. Tests that are about threads ask for them.
os.environ.update(OMP_WAIT_POLICY="passive", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
compiling._Watcher.has_spoken = True  # or it would be in the output of whichever test came first
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        action="append",
        default=[],
        choices=DEVICES,
        help="Run the tests that take a device on this one; repeat it for several. "
        "Default: every device that this machine has.",
    )


def pytest_configure(config):
    if named := config.getoption("device"):
        chosen(named)  # here, as an error in a worker would be reported as a crash


def pytest_collection_modifyitems(config, items):
    devices = chosen(config.getoption("device"))
    items[:] = [x for x in items if all(m.args[0] in devices for m in x.iter_markers("device"))]


def pytest_collection_finish():
    # Or each full collection would walk every object of PyTorch, Numba and scikit-learn.
    gc.freeze()


@pytest.fixture(scope="session")
def data_folder():
    folder = os.environ.get("HARMONIUM_DATA")
    if not folder:
        pytest.skip("needs the public data sets: set HARMONIUM_DATA to their folder")
    return Path(folder)


@pytest.fixture
def round_any(monkeypatch):
    """Training uses 16-bit copies, however small the model or large its weights."""
    monkeypatch.setattr("harmonium._backends.numba.backend._FEWEST_ROUNDED", 0)
    monkeypatch.setattr("harmonium._backends.numba.backend._LARGEST_ROUNDED", float("inf"))


@pytest.fixture(params=[on("cpu", "numpy"), on("cpu", "numba"), *map(on, TORCH_DEVICES)])
def backend(request):
    own = {"numpy": NumpyBackend, "numba": NumbaBackend}
    return own[request.param]() if request.param in own else torch_backend(request.param)
