"""Each Triton kernel against the NumPy back end: on a card, or else under Triton's interpreter."""

import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hardware import on
from numpy.testing import assert_allclose
from samples import PLAIN

from harmonium._backends.numpy import NumpyBackend
from harmonium._backends.protocol import Moments, PerLayer, Phases, UpdateRule

torch = pytest.importorskip("torch")
IS_INTERPRETED = not torch.cuda.is_available()
os.environ["TRITON_INTERPRET"] = str(int(IS_INTERPRETED))  # which Triton reads as it is imported
pytest.importorskip(
    "triton", "3.9" if IS_INTERPRETED else None
)  # 3.6 cannot interpret on NumPy 2.4

from harmonium._backends.torch.replay import recorder_on  # noqa: E402
from harmonium._backends.triton import layout  # noqa: E402
from harmonium._backends.triton.backend import TritonBackend  # noqa: E402
from harmonium._backends.triton.kernels import Kernels, triton_kernels  # noqa: E402
from harmonium._machine import Machine, Parameters  # noqa: E402
from harmonium._models.rbm.learner import ContrastiveLearner  # noqa: E402
from harmonium._training.batches import Batch, Block  # noqa: E402
from harmonium._units.layout import Layout  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:triton")
REFERENCE = NumpyBackend()
# None is a whole number of tiles, and each takes more than one.
N_ROWS, N_VISIBLE, N_HIDDEN = 70, 150, 131
EDGES = np.cumsum([0, *[1, 2] * 35, 21, 24])
KEYS = {"one key": 2**62 + 5, "a key for each row": np.arange(N_ROWS, dtype=np.uint64) << 57}
RULES = {"sgd": UpdateRule(0.1), "adaptive": UpdateRule(0.01, 0.5, 0.9, 1e-2, l2=0.1, l1=0.05)}


@pytest.fixture(
    params=[on("torch:cpu", "plain"), on("torch:cpu" if IS_INTERPRETED else "cuda", "triton")]
)
def ours(request):
    """Without the check at first use, which would put plain PyTorch in a faulty kernel's place."""
    if request.param == "plain":
        return TritonBackend(torch.device("cpu"), Kernels(), None)
    device = torch.device("cpu" if IS_INTERPRETED else "cuda:0")
    return TritonBackend(device, triton_kernels(), None if IS_INTERPRETED else recorder_on(device))


@pytest.fixture(params=["small tiles", "large tiles"])
def tiles(request, monkeypatch):
    if request.param == "large tiles":
        monkeypatch.setattr(layout, "_LARGE_RESULT", 0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def agree(ours, compute, atol=1e-5):
    for expected, found in zip(compute(REFERENCE), compute(ours), strict=True):
        assert_allclose(np.asarray(found), expected, rtol=1e-5, atol=atol)


def packed(backend, bits):
    return backend.draw_from_rows(bits.astype(np.float32), np.arange(len(bits)), 0)


def exact_in_16_bits(values):
    return values.astype(np.float16).astype(float)


@pytest.mark.parametrize("key", KEYS)
def test_half_steps_in_both_directions(ours, tiles, rng, key):
    bits, bias = rng.random((N_ROWS, N_VISIBLE)) < 0.3, rng.normal(size=N_HIDDEN)
    matrix = exact_in_16_bits(0.2 * rng.normal(size=(N_VISIBLE, N_HIDDEN)))

    def compute(b):
        for side in b.weights(matrix).up, b.weights(matrix.T).down:
            given = packed(b, bits), side, b.array(bias)
            means, drawn = b.activate(*given, KEYS[key], True)
            yield from (b.project(*given), means, b.dense(drawn, N_HIDDEN), drawn.sum(axis=1))

    agree(ours, compute)


@pytest.mark.parametrize("key", KEYS)
def test_draws_follow_the_reference_stream(ours, rng, key):
    field, key = rng.normal(size=(N_ROWS, N_VISIBLE)), KEYS[key]
    chances, rows = rng.uniform(-1, 2, (99, N_VISIBLE)).clip(0, 1), rng.integers(99, size=N_ROWS)

    def compute(b):
        yield b.uniforms(key, N_ROWS, N_VISIBLE)
        for drawn in (
            b.draw_from_field(b.array(field), key),
            b.draw_from_rows(b.array(chances), rows, key),
        ):
            yield from (b.dense(drawn, N_VISIBLE), drawn.sum(axis=1))  # the padding stays off

    agree(ours, compute, atol=0)


def test_categorical_draws(ours, rng):
    field = 3 * rng.normal(size=(35, N_VISIBLE))
    agree(ours, lambda b: [b.dense(b.draw_categories(b.array(field), EDGES, 3), N_VISIBLE)], atol=0)


def test_sums_over_rows(ours, rng):
    field = rng.normal(size=(3, 1100)) * [[0.1], [5], [1000]]
    agree(
        ours,
        lambda b: [b.softplus_sum(b.array(field)), b.dot(packed(b, field > 0), b.array(field[0]))],
    )


@pytest.mark.parametrize("rule", RULES)
def test_the_update_of_a_vector(ours, rng, rule):
    (start, gradient, velocity), rule = rng.normal(size=(3, 1100)), RULES[rule]

    def compute(b):
        vector, moments = (
            b.array(start),
            [b.array(velocity), b.array(velocity**2)] * bool(rule.beta2),
        )
        step = b.update(vector, b.array(gradient), Moments(*moments or (None, None)), rule)
        return [vector, step, *moments]

    agree(ours, compute)


@pytest.mark.parametrize(("rule", "centred"), [("sgd", False), ("adaptive", True)])
def test_ascend(ours, tiles, rng, rule, centred):
    bits, hidden = rng.random((N_ROWS, N_VISIBLE)) < 0.3, rng.random((N_ROWS, N_HIDDEN))
    row_weights, rule = rng.normal(size=N_ROWS) / N_ROWS, RULES[rule]
    matrix, velocity = rng.normal(size=(2, N_VISIBLE, N_HIDDEN))
    offsets = rng.random(N_VISIBLE), rng.random(N_HIDDEN)

    def compute(b):
        weights = b.weights(matrix)
        moments = [b.matrix(velocity), b.matrix(1 + velocity**2)] * bool(rule.beta2)
        phases = Phases(packed(b, bits), b.array(hidden), b.array(row_weights))
        centres = PerLayer(*map(b.array, offsets)) if centred else None
        sums, shifts = b.ascend(weights, Moments(*moments or (None, None)), rule, phases, centres)
        if b is ours:
            assert torch.equal(weights.up.short, b.weights(b.copy_of(weights)).up.short)
        return [
            *sums,
            *shifts,
            *(b.matrix_to_numpy(x, matrix.shape) for x in (weights.up, *moments)),
        ]

    agree(ours, compute, atol=1e-4)  # the pulls have 16 bits


@pytest.mark.parametrize(
    ("recipe", "visible"),
    [
        ({}, Layout.uniform("bernoulli", N_VISIBLE)),
        (
            {
                "optimizer": "adam",
                "momentum": 0.5,
                "centered": True,
                "weight_decay": 0.1,
                "l1": 0.01,
            },
            Layout.uniform("bernoulli", N_VISIBLE),
        ),
        ({"centered": True}, Layout(["categorical"] * 6, [25] * 6)),
    ],
    ids=["textbook", "centred adam", "categorical"],
)
def test_a_fused_update_is_the_composed_one(ours, rng, recipe, visible):
    """Only the last update has a rate, as a step's rounding would tip some later draws."""
    config = replace(PLAIN, n_chains=9, n_gibbs_steps=2, learning_rate=0.1, **recipe)
    weights = exact_in_16_bits(0.2 * rng.normal(size=(N_VISIBLE, N_HIDDEN)))
    start = Parameters(weights, rng.normal(size=N_VISIBLE), rng.normal(size=N_HIDDEN))
    bits, sizes = rng.random((23, N_VISIBLE)) < 0.3, np.array([12, 11])
    state = {"chains": (rng.random((9, N_HIDDEN)) < 0.5).astype(np.uint8)}

    def compute(b):
        machine = Machine.on(b, start, (visible, Layout.uniform("bernoulli", N_HIDDEN)))
        learner = ContrastiveLearner(machine, config, bits.mean(axis=0), np.zeros(N_VISIBLE), state)
        assert (learner._fused is not None) == (b is ours)
        rows = Batch(packed(b, bits), 1 / sizes.repeat(sizes), is_plain=True)
        learner.steps(Block(rows, [0, 12, 23]), [0.0, 1.0], np.array([5, 6], np.uint64))
        yield from (*machine.parameters()[:3], b.dense(learner.negative_states, N_VISIBLE))
        yield from learner.state_dict().values()

    # Adam's step is steep in a gradient near zero.
    agree(ours, compute, atol=3e-2 if "optimizer" in recipe else 3e-4)


@pytest.mark.slow
@pytest.mark.device("torch:cpu")
def test_every_kernel_compiles_for_three_generations_within_their_shared_memory():
    command = [sys.executable, "-Werror::UserWarning", Path(__file__).with_name("compile_for.py")]
    env = os.environ | {"TRITON_INTERPRET": "0"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    versions = [line.split() for line in done.stdout.splitlines()]
    wanted = {(card, f"_{name}") for card in ("80", "86", "90") for name in Kernels._fields}
    assert wanted <= {(card, name) for card, name, _ in versions}
    assert 0.5 < max(float(share) for *_, share in versions) <= 1
