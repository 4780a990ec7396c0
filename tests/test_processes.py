"""Forks, threads, kills and caches. Each runs in a process of its own."""

import os
import subprocess
import sys
import time
from textwrap import dedent

import numpy as np
import pytest
from samples import clusters, quick, same_weights

import harmonium

pytestmark = pytest.mark.slow

PRELUDE = """
import numpy as np, harmonium
from samples import *
def train(n_threads=None):
    return quick(130, n_iter=8, batch_size=64, n_threads=n_threads).fit(np.tile(digits()[:600], 3))
"""


def command(script):
    return [sys.executable, "-c", PRELUDE + dedent(script)]


def environment(**extra):
    """The child imports the same harmonium as this process, and so shares its compiled kernels."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **extra}


def run(script, **extra):
    done = subprocess.run(
        command(script), env=environment(**extra), capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_loads_no_compiler_and_no_plotting():
    script = "import sys; harmonium.RBM; print({'numba', 'matplotlib', 'torch'} & set(sys.modules))"
    assert run(script) == "set()"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_training_in_a_child_forked_after_threads_ran():
    script = """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor
    first = train()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        print(same_weights(pool.submit(train).result(), first))
    """
    assert run(script) == "True"


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_training_in_two_threads_at_once(layer):
    script = """
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(train, [2] * 4))
    print(all(same_weights(model, train(1)) for model in models))
    """
    assert run(script, NUMBA_THREADING_LAYER=layer) == "True"


@pytest.mark.parametrize(
    ("chosen", "spins"), [({}, "10000"), ({"OMP_WAIT_POLICY": "passive"}, "0")]
)
def test_waiting_threads_soon_sleep_and_the_environment_is_left_as_it_was(
    monkeypatch, chosen, spins
):
    script = """
    import os
    os.dup2(1, 2)
    os.environ["OMP_DISPLAY_ENV"] = "verbose"  # after scikit-learn has loaded its own OpenMP
    train(2)
    assert "GOMP_SPINCOUNT" not in os.environ
    """
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    monkeypatch.delenv("OMP_WAIT_POLICY", raising=False)
    shown = run(script, NUMBA_NUM_THREADS="2", **chosen)
    if "GOMP_SPINCOUNT" not in shown:
        pytest.skip("Numba's threads are not GNU OpenMP's")
    assert f"GOMP_SPINCOUNT = '{spins}'" in shown


def test_kernels_compile_where_no_cache_folder_is_writable():
    script = """
    from numba.core import caching
    def refuse(self):
        raise PermissionError
    caching._CacheLocator.ensure_cache_path = refuse
    model = harmonium.RBM.from_parameters([[1, 1]], [0, 0], [-1])
    print(model.transform(np.float32([[1, 0]])).item())
    """
    assert run(script) == "0.5"


def test_a_first_run_says_that_it_compiles_and_a_second_compiles_nothing(tmp_path):
    script = """
    import sys
    sys.stderr = sys.stdout
    harmonium.RBM.from_parameters([[1, 1]], [0, 0], [-1]).transform(np.float32([[1, 0]]))
    """
    first, second = (run(script, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert (first.count("compiling"), second) == (1, "")
    assert not list(tmp_path.rglob("ascend*"))


def test_a_saved_model_gives_the_same_samples_in_a_new_process(tmp_path):
    model = quick().fit(clusters())
    model.save(tmp_path / "model")
    script = (
        f"print(harmonium.load({str(tmp_path / 'model')!r}).sample(3, random_state=0).tolist())"
    )
    assert run(script) == str(model.sample(3, random_state=0).tolist())


def test_a_run_killed_at_random_moments_ends_like_an_unbroken_one(tmp_path):
    checkpoint = tmp_path / "checkpoint"
    # Saving after every update makes it likely that a kill lands inside a write.
    script = f"""
    from harmonium._training import loop
    loop._LEAST_SAVE_INTERVAL = loop._WORK_PER_SAVE = 0
    def announce(model):
        print(flush=True)
    quick(n_iter=400).fit(clusters(), checkpoint={str(checkpoint)!r}, callback=announce)
    """
    reached = []
    for delay in np.random.default_rng(0).uniform(0, 0.2, 4):
        with subprocess.Popen(command(script), env=environment(), stdout=subprocess.PIPE) as child:
            child.stdout.readline()
            child.stdout.readline()
            time.sleep(delay)
            child.kill()
        reached.append(harmonium.load(checkpoint).n_iter_)
    assert 0 < reached[0] < reached[-1] < 400
    resumed = quick(n_iter=400).fit(clusters(), checkpoint=checkpoint)
    assert same_weights(resumed, quick(n_iter=400).fit(clusters()))
