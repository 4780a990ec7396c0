"""Other settings of PyTorch, other cards and other process groups. Mocks stand in for the cards."""

import threading
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from samples import clusters, quick, quick_family

torch = pytest.importorskip("torch")

from harmonium._backends.torch import devices, ranks, workers  # noqa: E402
from harmonium._backends.torch.backend import TorchBackend  # noqa: E402
from harmonium._backends.torch.replay import recorder_on  # noqa: E402
from harmonium._backends.triton import kernels, layout  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
GPU = torch.device("cuda", 0)


@pytest.mark.parametrize("kind", ["rbm", "convolutional"])
@pytest.mark.parametrize(
    "surroundings",
    [lambda: torch.device("meta"), lambda: torch.autocast("cpu"), torch.inference_mode],
    ids=["default device", "autocast", "inference mode"],
)
def test_the_programs_own_settings_change_nothing(kind, surroundings):
    model, X = (quick(n_iter=2), clusters()) if kind == "rbm" else quick_family(kind)
    X = X.astype(np.float32)
    expected = model.set_params(device="torch:cpu").fit(X).transform(X)
    with surroundings():
        assert_array_equal(model.fit(X).transform(X), expected)


@pytest.fixture
def card(monkeypatch):
    facts = SimpleNamespace(major=9, shared_memory_per_block_optin=2**17, total_memory=2**30)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: facts)
    monkeypatch.setattr(devices, "card_of", layout.card_of.__wrapped__)
    monkeypatch.setattr(devices, "recorder_on", lambda _: None)
    monkeypatch.setattr(devices, "find_spec", lambda _: True)
    return facts


@pytest.mark.filterwarnings("error")
def test_an_amd_card_gets_plain_pytorch(card, monkeypatch):
    del card.shared_memory_per_block_optin
    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert type(devices.backend_for(GPU, np.float32)) is TorchBackend


def test_a_triton_that_is_too_old_gives_way_to_plain_pytorch(card, monkeypatch):
    monkeypatch.setattr(devices, "checked_kernels", kernels.checked_kernels.__wrapped__)
    monkeypatch.setattr(kernels, "triton_kernels", Mock(side_effect=ImportError("no gdc_wait")))
    with pytest.warns(RuntimeWarning, match="no gdc_wait"):
        assert type(devices.backend_for(GPU, np.float32)) is TorchBackend


def test_no_two_graphs_share_a_workspace_of_cublas(card, monkeypatch):
    """As in PyTorch, a stream's workspace is made at its first product, in the pool then in use."""
    now = SimpleNamespace(pool="eager", workspace="eager")

    class Graph:
        def capture_begin(self, **_):
            now.pool = self

        def capture_end(self):
            now.pool = "eager"

        def replay(self):
            return self

    def product():
        now.workspace = now.workspace or now.pool
        return now.workspace

    def clear():
        now.workspace = None

    stand_ins = {"CUDAGraph": Graph, "Stream": Mock(), "memory_reserved": lambda _: 0}
    for name, stand_in in (stand_ins | {"stream": nullcontext, "device": nullcontext}).items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", clear, raising=False)
    record = recorder_on.__wrapped__(torch.device("cpu"))
    for _ in range(2):
        owner, replay = record(product)
        assert owner is replay()
        assert product() == "eager"


def test_cudnn_is_deterministic_only_while_we_use_it(monkeypatch):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(workers, "device_named", torch.device)
    monkeypatch.setattr(cudnn, "benchmark", True)
    with workers.workers_on("cuda", 2):
        assert (cudnn.deterministic, cudnn.benchmark) == (True, False)
    assert (cudnn.deterministic, cudnn.benchmark) == (False, True)


def test_only_one_thread_talks_to_an_apple_gpu(monkeypatch):
    monkeypatch.setattr(workers, "device_named", torch.device)
    with workers.workers_on("mps", 4) as own:
        release = threading.Event()
        jobs = [own.pool.submit(lambda: release.wait() and threading.get_ident()) for _ in "abcd"]
        release.set()
        assert len({job.result() for job in jobs}) == 1


def test_a_process_group_for_gpus_only_is_named_as_the_cause(monkeypatch):
    group = Mock(get_backend_config=lambda: "cuda:nccl", get_rank=lambda: 1)
    monkeypatch.setattr(ranks, "distributed", group)
    with pytest.raises(ValueError, match=r"\(cuda:nccl\) cannot exchange arrays that are on 'cpu'"):
        ranks.TorchProcessGroup(torch.device("cpu"))
    group.get_backend_config = lambda: "cpu:gloo,cuda:nccl"
    assert ranks.TorchProcessGroup(torch.device("cpu")).rank == 1
