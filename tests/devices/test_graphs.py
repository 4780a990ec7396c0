"""Steps that stay on the device, their graphs, and the checks at first use.

Without a card, a tape stands in for a graph, and plain PyTorch for the Triton kernels.
"""

from dataclasses import replace

import numpy as np
import pytest
from hardware import on, torch_backend
from oracle import Oracle
from samples import clusters, quick, same_weights

torch = pytest.importorskip("torch")

from harmonium._backends.torch import devices  # noqa: E402
from harmonium._backends.torch.backend import TorchBackend  # noqa: E402
from harmonium._backends.torch.checked import Probation  # noqa: E402
from harmonium._backends.triton.backend import TritonBackend  # noqa: E402
from harmonium._backends.triton.kernels import Kernels  # noqa: E402
from harmonium._estimators.base import fitted_of  # noqa: E402
from harmonium._likelihood.ais import annealing  # noqa: E402
from harmonium._machine import Machine, Parameters  # noqa: E402
from harmonium._models.rbm.labels import LabelledLearner, Objective  # noqa: E402
from harmonium._models.rbm.learner import ContrastiveLearner  # noqa: E402
from harmonium._sampling.temperatures import TemperatureLadder  # noqa: E402
from harmonium._training.batches import Batch, Block  # noqa: E402
from harmonium._units.layout import Layout  # noqa: E402

from .tape import nothing_read, recorder  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
CPU = torch.device("cpu")
RECIPES = {
    "default": {},
    "cd": {"algorithm": "cd", "optimizer": "adam"},
    "pt": {"algorithm": "pt", "n_chains": 4},
    "gaussian": {"visible": "gaussian", "covariance_type": "diag"},
    "drelu": {"hidden": "drelu"},
    "relu": {"hidden": "relu"},
    "categorical": {"visible": "categorical"},
    "mixed": {"visible": {0: "gaussian", 1: "categorical"}, "covariance_type": "diag"},
}


@pytest.fixture(params=[on("torch:cpu"), on("cuda")])
def make(request):
    """Gives a function that makes a back end: with graphs if it gets a list to note them in."""

    def make(graphs=None):
        if request.param == "torch:cpu":
            return TritonBackend(CPU, Kernels(), None if graphs is None else recorder(graphs))
        backend = torch_backend("cuda")
        record = backend._record
        backend._record = (
            None if graphs is None else lambda work: graphs.append(work) or record(work)
        )
        return backend

    return make


@pytest.fixture
def train(make, monkeypatch):
    def train(graphs=None, **params):
        monkeypatch.undo()
        backend = make(graphs)
        monkeypatch.setattr(devices, "backend_for", lambda *_: backend)
        params = {"n_iter": 3, "n_gibbs_steps": 2, "device": "torch:cpu", **params}
        return quick(**params).fit(clusters(103))

    return train


@pytest.mark.parametrize("recipe", RECIPES)
def test_replayed_training_equals_eager_training(train, recipe):
    graphs = []
    replayed, eager = train(graphs, **RECIPES[recipe]), train(**RECIPES[recipe])
    assert same_weights(replayed, eager)
    assert replayed.history_ == eager.history_
    assert len(graphs) >= 3


@pytest.mark.slow
def test_replayed_samplers_equal_eager_ones(train, monkeypatch):
    def results(model):
        monkeypatch.setattr("harmonium._sampling.equilibrium._COOLING_STEPS", 20)
        monkeypatch.setattr("harmonium._sampling.equilibrium._BURN_IN", 20)
        rbm = fitted_of(model)
        rbm.cache.valid_for(rbm.parameters).ais_size = 50, 16
        scores = model.score_samples(clusters(3), method="reverse_ais")
        drawn = model.sample(9, method="pt", random_state=0)
        return [model.log_partition("ais").value, *scores, *drawn.ravel()]

    assert results(train([])) == results(train())


def machine_on(backend, visible=None, hidden="bernoulli"):
    layouts = visible or Layout.uniform("bernoulli", 4), Layout.uniform(hidden, 3)
    return Machine.on(backend, Parameters(*Oracle.random().parameters), layouts)


def default_config(**changes):
    return replace(fitted_of(quick(n_iter=1).fit(clusters())).trained.config, **changes)


@pytest.mark.parametrize(
    ("algorithm", "hidden"), [("pcd", "bernoulli"), ("pt", "bernoulli"), ("pcd", "relu")]
)
def test_a_block_of_default_updates_reads_nothing_back(make, algorithm, hidden):
    backend, config = make([]), default_config(algorithm=algorithm, n_gibbs_steps=2)
    assert (config.jumps, config.centered, config.optimizer) == (True, True, "rmsprop")
    learner = ContrastiveLearner(
        machine_on(backend, hidden=hidden), config, np.full(4, 0.5), np.zeros(4), {}
    )
    states = backend.draw_from_rows(clusters(200, 4), np.arange(200), 0)
    block = Block(Batch(states, np.full(200, 1 / 20), is_plain=True), list(range(0, 201, 20)))
    updates = block, [1.0] * 10, np.arange(10, dtype=np.uint64)
    for _ in range(2):  # kernels and graphs are checked at first use
        learner.steps(*updates)
    before = learner.parameters().weights
    with nothing_read(backend.device):
        learner.steps(*updates)
    assert (learner.parameters().weights != before).all()


def test_an_update_with_labels_and_gaps_reads_nothing_back(make):
    backend, rows = make([]), np.hstack([clusters(20, 2), np.eye(3)[np.arange(20) % 3, :2]])
    machine = machine_on(backend, Layout(["bernoulli", "bernoulli", "categorical"], [1, 1, 2]))
    given = machine, default_config(jumps=False), rows.mean(axis=0), np.zeros(4), {}
    learner = LabelledLearner(*given, objective=Objective(1.0, 1.0))
    rows[::4, 0] = np.nan
    batch = Batch(backend.states(rows), np.full(20, 1 / 20), has_missing=True)
    learner.step(batch, 1.0, 0)
    with nothing_read(backend.device):
        learner.step(batch, 1.0, 1)
    assert np.isfinite(learner.parameters().weights).all()


def test_steps_of_ais_read_nothing_back(make):
    backend = make([])
    landmarks = backend.draw_from_rows(clusters(5, 4), np.arange(5), 0)
    ladder = TemperatureLadder(machine_on(backend), np.zeros(4), landmarks)
    steps = annealing(ladder, ladder.draw_base(8, 0), np.linspace(0.5, 1, 61), 1)
    for _ in range(6):
        next(steps)
    with nothing_read(backend.device):
        *_, (log_weights, _) = steps
    assert np.isfinite(np.asarray(log_weights)).all()


@pytest.mark.parametrize(
    "read", [np.asarray, lambda x: float(x[0]), lambda x: x.tensor.sum().item(), lambda x: x[x > 0]]
)
def test_a_read_is_noticed(make, read):
    values = (backend := make()).array(np.ones(3))
    with pytest.raises((AssertionError, RuntimeError)), nothing_read(backend.device):
        read(values)


@pytest.mark.parametrize(
    "lacking", [np.sort, np.sin, lambda x: x.std(), lambda x: np.ones(3).__iadd__(x)]
)
def test_nothing_is_silently_done_on_the_host(make, lacking):
    with pytest.raises((TypeError, AttributeError)):
        lacking(make().array(np.ones(3)))


def test_a_step_that_needs_the_host_is_not_recorded(make):
    backend = make(graphs := [])
    double = backend.repeat(lambda x, keys: (backend.array(2 * np.asarray(x)),))
    assert [float(double(float(x), [])[0]) for x in range(5)] == [0, 2, 4, 6, 8]
    assert not graphs


def refuse(work):
    raise RuntimeError("no graphs here")


def record_nothing(work):
    return recorder([])(work)[0], list


@pytest.mark.parametrize(
    ("record", "cause"), [(refuse, "no graphs"), (record_nothing, "another result")]
)
def test_a_faulty_graph_gives_way_and_leaves_no_trace(record, cause):
    backend = TorchBackend(CPU, np.float32, record)
    total = backend.array(np.zeros(1))
    add = backend.repeat(lambda x, keys: (total.__iadd__(x),), lambda: [total])
    with pytest.warns(RuntimeWarning, match=cause):
        assert [float(add(float(x), [])[0][0]) for x in range(5)] == [0, 1, 3, 6, 10]


@pytest.mark.parametrize(
    "fault", [lambda x, total: total.add_(2), lambda x, total: total.add_(1).missing]
)
def test_a_faulty_kernel_gives_way_and_leaves_no_trace(fault):
    kernel, total = Probation().checked(fault, lambda x, total: total.add_(x)), torch.zeros(3)
    with pytest.warns(RuntimeWarning, match="goes on without it"):
        kernel(torch.ones(3), total=total)
    kernel(torch.ones(3), total=total)
    assert total.tolist() == [2, 2, 2]


def test_a_driver_that_is_too_old_counts_as_no_gpu(monkeypatch):
    from harmonium._backends.device import is_usable

    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert not is_usable("cuda")
    assert not is_usable("cuda:0")
