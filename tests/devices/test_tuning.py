"""The logic of the CUDA path, on the CPU: graphs, fused kernels, 16 bits, and their self-checks."""

import numpy as np
import pytest
from hardware import torch_backend
from numpy.testing import assert_allclose, assert_array_equal
from samples import clusters, quick, same_weights

torch = pytest.importorskip("torch")

from harmonium._backends.torch import devices, kernels, tuning  # noqa: E402
from harmonium._backends.torch.checked import Checked  # noqa: E402
from harmonium._backends.torch.tuning import Tuning  # noqa: E402
from harmonium._estimators.base import fitted_of  # noqa: E402

from .tape import recorder  # noqa: E402

pytestmark = [
    pytest.mark.device("torch:cpu"),
    pytest.mark.filterwarnings(
        "error::RuntimeWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
    ),
]


@pytest.fixture
def train(monkeypatch):
    def train(tuned, **params):
        monkeypatch.setattr(devices, "tuning_for", lambda device: tuned)
        params = {"n_iter": 3, "n_gibbs_steps": 2, "device": "torch:cpu", **params}
        return quick(**params).fit(clusters(203))

    return train


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"algorithm": "cd", "optimizer": "adam"},
        {"visible": "gaussian"},
        {"visible": "categorical"},
    ],
    ids=["pcd", "cd", "gaussian", "categorical"],
)
def test_replayed_training_equals_eager_training(train, params):
    tapes = []
    assert same_weights(train(Tuning(record=recorder(tapes)), **params), train(Tuning(), **params))
    assert len(tapes) == 2  # one for each size of batch
    assert sum(tape.n_replays for tape in tapes) >= 10


@pytest.mark.slow
def test_replayed_annealing_equals_eager_annealing(train):
    def estimates(model):
        rbm = fitted_of(model)
        rbm.cache.valid_for(rbm.parameters).ais_size = 50, 16
        return [model.log_partition("ais").value, *model.score_samples(X, method="reverse_ais")]

    tapes, X = [], clusters(3)
    expected = estimates(train(Tuning()))
    assert estimates(train(Tuning(record=recorder(tapes)))) == expected
    assert min(tape.n_replays for tape in tapes[-2:]) > 40


def test_a_step_that_needs_the_host_is_not_recorded():
    tapes = []
    backend = torch_backend("torch:cpu", tuning=Tuning(record=recorder(tapes)))
    double = backend.repeat(lambda x, key: (backend.array(2 * np.asarray(x)),))
    assert [float(double(float(x), 0)[0]) for x in range(5)] == [0, 2, 4, 6, 8]
    assert not tapes


def test_a_graph_that_froze_an_input_is_caught():
    backend = torch_backend("torch:cpu", tuning=Tuning(record=recorder([])))
    total, outside = backend.array(np.zeros(1)), []

    def step(x, key):
        total[:] = total + x * outside[-1]
        return ()

    repeated = backend.repeat(step, lambda: [total])
    with pytest.warns(RuntimeWarning, match="CUDA graph gave another result"):  # noqa: PT031
        for number in range(5):
            outside.append(number)
            repeated(1.0, 0)
    assert float(total[0]) == 10


def test_training_goes_on_where_a_graph_cannot_be_recorded(train):
    def refuse(work):
        raise RuntimeError("no graphs here")

    with pytest.warns(RuntimeWarning, match="no graphs here"):
        assert same_weights(train(Tuning(record=refuse)), train(Tuning()))


@pytest.mark.parametrize("fault", [lambda x: x.add_(2), lambda x: x.add_(1).missing])
def test_a_faulty_kernel_gives_way_and_leaves_no_trace(fault):
    kernel, total = Checked("It", fault, lambda x: x.add_(1)), torch.zeros(3)
    with pytest.warns(RuntimeWarning, match="goes on without it"):
        kernel(total)
    assert kernel(total).tolist() == [2, 2, 2]


@pytest.mark.slow
def test_each_kernel_can_be_traced_whole(train):
    traced = tuning.fused(backend="eager", fullgraph=True)
    assert same_weights(train(traced), train(Tuning()))


@pytest.mark.slow
def test_products_in_16_bits_keep_the_gradient_and_the_likelihood(train):
    short = Tuning(short_product=kernels.short_product)
    scores = [train(x, n_iter=25, n_gibbs_steps=1).score(clusters()) for x in (short, Tuning())]
    assert scores[0] == pytest.approx(scores[1], abs=0.2)
    backend, rng = torch_backend("torch:cpu", tuning=short), np.random.default_rng(0)
    bits, matrix = rng.random((9, 70)) < 0.5, rng.normal(size=(70, 5))
    states = backend.draw_from_rows(bits, np.arange(9), 0)
    assert states.dtype == np.float16
    assert_array_equal(states, bits)
    field = backend.project(states, backend.weights(matrix).up, np.zeros(5))
    assert_allclose(field, bits @ matrix, atol=2**-11 * np.abs(matrix).sum(axis=0).max())
