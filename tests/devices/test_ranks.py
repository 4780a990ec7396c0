"""Two Gloo ranks on loopback."""

import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Z_LIMIT
from samples import DEEP, documents, quick, same_weights, tastes
from scipy.special import expit

import harmonium
from harmonium._estimators.base import fitted_of

from .ranks import REAL, START, UNEVEN

pytest.importorskip("torch")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.device("torch:cpu"),
    pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
HERE = Path(__file__).parent


def on_loopback():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    paths = os.pathsep.join([str(HERE.parent), *sys.path])
    own = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    return {**os.environ, **own, "OMP_NUM_THREADS": "1", "PYTHONPATH": paths}


def run_two(task, folder):
    """Without torchrun, which would stop the other rank itself when one dies."""
    shared = on_loopback() | {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    command = [sys.executable, HERE / "ranks.py", task, folder]
    ranks = [
        subprocess.Popen(command, env=shared | {"RANK": rank}, stderr=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    try:
        return [(rank.communicate(timeout=400)[1], rank.returncode) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


def findings(task, folder):
    for errors, status in run_two(task, folder):
        assert status == 0, errors
    return [pickle.loads((folder / f"found-{rank}").read_bytes()) for rank in range(2)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def found(folder):
    return findings("survey", folder)


@pytest.mark.parametrize("device", ["cpu", "torch:cpu"])
def test_a_step_is_the_gradient_on_the_global_batch(found, device):
    data, negative, parameters = zip(*(each["steps"][device] for each in found), strict=True)
    assert sorted(map(len, data)) == [20, 20]

    def statistics(v):
        h = expit(v @ START.weights)
        return v.T @ h / len(v), v.mean(axis=0), h.mean(axis=0)

    phases = zip(*(statistics(np.vstack(x)) for x in (data, negative)), strict=True)
    for at, (positive, negative) in enumerate(phases):
        assert_allclose(parameters[0][at] - START[at], positive - negative, atol=1e-5)
        assert_array_equal(parameters[0][at], parameters[1][at])


def test_the_ranks_end_with_the_same_weights_and_chains_of_their_own(found):
    for name in "torch", "real", "gaps":
        assert same_weights(found[0][name], found[1][name])
    assert all(map(same_weights, found[0]["uneven"], found[1]["uneven"]))
    saved = fitted_of(found[0]["uneven"][0]).trained.learner
    assert len(saved["chains"]) == len(saved["chains@1"]) == 10
    assert not np.array_equal(saved["chains"], saved["chains@1"])


def test_they_reach_the_likelihood_of_one_process(found):
    together = [model.score(UNEVEN) for model in found[0]["uneven"]]
    alone = [quick(n_iter=40, random_state=seed).fit(UNEVEN).score(UNEVEN) for seed in range(12)]
    error = np.std(alone, ddof=1) * np.sqrt(1 / 3 + 1 / 12)
    assert abs(np.mean(together) - np.mean(alone)) < Z_LIMIT * error


def test_statistics_and_automatic_values_are_global(found):
    ours, alone = found[1]["global"], quick(n_iter=1).fit(REAL)
    warped = alone._encoding.warp(REAL.copy())
    assert_allclose(ours._encoding.shift, warped.mean(axis=0))
    assert_allclose(ours._encoding.scale, warped.std(axis=0))
    assert_allclose(fitted_of(found[1]["uneven"][0]).trained.means, UNEVEN.mean(axis=0))
    assert (ours.weight_decay_, ours.n_chains_) == (alone.weight_decay_, alone.n_chains_)


def test_there_is_one_all_reduce_a_step(found):
    assert found[0]["n_all_reduces"] == fitted_of(found[0]["real"]).trained.n_updates


@pytest.mark.parametrize("kind", DEEP)
def test_deep_models_learn_together(found, kind):
    assert found[0][kind][0] > {"dbn": -7.2, "autoencoder": -0.8}.get(kind, 0.9)
    assert_array_equal(found[0][kind][1], found[1][kind][1])


def test_topics_and_ratings_are_learnt_together(found):
    assert_array_equal(found[0]["topics"].components_, found[1]["topics"].components_)
    assert found[0]["topics"].perplexity(documents()[0]) < 16
    first, second = (each["ratings"].score(tastes()[1]) for each in found)
    assert first == second > -0.75


def test_series_boltzmann_machines_and_convolutions_are_learnt_together(found):
    for first, second in zip(found[0]["family"], found[1]["family"], strict=True):
        assert_array_equal(first, second)


def test_a_mistake_is_refused_on_every_rank(found):
    assert found[0]["refusals"] == found[1]["refusals"]
    causes = ["n_components", "different shapes", "raise batch_size", "row 203", "callback"]
    assert all(map(str.__contains__, found[0]["refusals"], causes))


def test_only_the_first_rank_writes(found, folder):
    assert [path.name for path in folder.glob("model-*")] == ["model-0"]


def test_a_killed_rank_stops_the_other_and_a_restart_finishes_the_run(tmp_path):
    (errors, status), (_, killed) = run_two("until_killed", tmp_path)
    assert (status, killed) == (1, -9)
    assert "Another process of this run has stopped" in errors
    with pytest.raises(ValueError, match="number of its processes is 2"):
        quick(n_iter=12).fit(UNEVEN, checkpoint=tmp_path / "run")
    for each in findings("until_killed", tmp_path):
        assert each["epochs"][0] > 5
        assert same_weights(each["resumed"], each["unbroken"])


def test_ranks_that_pytorch_spawns_train_together_but_their_workers_do_not(tmp_path):
    script = "import sys, torch, ranks; torch.multiprocessing.start_processes("
    script += "ranks.spawned, sys.argv[1:], 2, start_method='fork')"
    command = [sys.executable, "-c", script, tmp_path]
    done = subprocess.run(command, env=on_loopback(), cwd=HERE, capture_output=True, timeout=400)
    assert done.returncode == 0, done.stderr
    assert "chains@1" in fitted_of(harmonium.load(tmp_path / "model")).trained.learner


def test_the_command_under_torchrun(tmp_path):
    np.save(tmp_path / "rows.npy", UNEVEN)
    env = on_loopback()
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={env['MASTER_PORT']}", "-m", "harmonium"]
    command += ["train", "rows.npy", "-o", "model", "--hidden", "6", "--epochs", "30"]
    done = subprocess.run(
        command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("log_likelihood") == done.stderr.count("Scoring") == 1
    assert "chains@1" in fitted_of(harmonium.load(tmp_path / "model")).trained.learner
