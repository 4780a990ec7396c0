"""Forks, threads, kills and caches. Each runs in a process of its own."""

import json
import os
import subprocess
import sys
import time
from functools import partial
from textwrap import dedent

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import clusters, independent_score, labelled, quick, quick_deep, same_weights

import harmonium

pytestmark = pytest.mark.slow

PRELUDE = """
import numpy as np, harmonium
from samples import *
def train(n_threads=2):
    return quick(130, n_iter=8, batch_size=64, n_threads=n_threads).fit(np.tile(digits()[:600], 3))
"""


def command(script, prelude=PRELUDE):
    return [sys.executable, "-c", prelude + dedent(script)]


def environment(**extra):
    """The child imports the same harmonium as this process, and so shares its compiled kernels."""
    return {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **extra}


def run(script, prelude=PRELUDE, **extra):
    line = command(script, prelude)
    done = subprocess.run(
        line, env=environment(**extra), capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_importing_loads_no_compiler_and_no_plotting():
    script = "import sys; harmonium.RBM; print({'numba', 'matplotlib', 'torch'} & set(sys.modules))"
    assert run(script) == "set()"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_training_in_a_child_forked_after_our_threads_and_pytorchs_ran():
    pytest.importorskip("torch")
    script = """
    import multiprocessing, torch
    from concurrent.futures import ProcessPoolExecutor
    torch.set_num_threads(2)
    torch.ones(2000, 2000).sigmoid().sum()
    first = train()
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        print(same_weights(pool.submit(train).result(), first))
    """
    assert run(script) == "True"


def test_training_in_two_threads_at_once():
    script = """
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(2) as pool:
        models = list(pool.map(train, [2] * 4))
    print(all(same_weights(model, train(1)) for model in models))
    """
    assert run(script) == "True"


# It needs no prelude, whose imports would take most of its time.
DRAW = """
import sys, numpy as np
sys.stderr = sys.stdout
from harmonium._backends.device import Device
with Device().backend() as backend:
    print(backend.sigmoid(np.zeros((1, 1), "f4")).item())
"""


@pytest.mark.parametrize(
    "fault",
    [
        "tempfile.TemporaryFile = Mock(side_effect=PermissionError)",
        "os.fsync = Mock(side_effect=OSError(28, 'No space left'))",
    ],
    ids=["no writable folder", "a full disk"],
)
def test_kernels_compile_where_they_cannot_be_kept(fault, tmp_path):
    script = f"import os, tempfile\nfrom unittest.mock import Mock\n{fault}{DRAW}"
    script += "from harmonium._backends.numba.compiling import cache_folder\n"
    script += "import pytest; print(pytest.raises(ValueError, cache_folder).value)"
    *_, result, refusal = run(script, "", NUMBA_CACHE_DIR=str(tmp_path)).splitlines()
    assert result == "0.5"
    assert "Set NUMBA_CACHE_DIR" in refusal


def test_a_kernel_is_compiled_once_and_again_only_if_its_file_is_damaged(tmp_path):
    """Also without AVX, whose absence the kernels must take from Numba's settings."""
    script = f"""{DRAW}
from harmonium._backends.numba.compiling import cpu_has
assert not cpu_has("avx2") and not cpu_has("avx512vbmi2")
"""
    draw = partial(run, script, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_ENABLE_AVX="0")
    assert (draw("").count("compiling"), draw("")) == (1, "0.5")
    (file,) = tmp_path.rglob("*.nbc")
    whole = file.read_bytes()
    file.write_bytes(whole[:1000] + bytes(1000) + whole[2000:])  # a block that a power cut lost
    assert "compiling" in draw("")
    # Root may write anywhere, so permissions would not do.
    read_only = "import tempfile, unittest.mock as mock\n"
    read_only += "tempfile.TemporaryFile = mock.Mock(side_effect=PermissionError)"
    assert draw(read_only) == "0.5"


def test_a_numba_without_the_parts_that_we_override_compiles_in_its_own_way(tmp_path):
    script = f"""
from numba.core import codegen
from numba.misc import appdirs
del codegen.JITCodeLibrary, appdirs.user_cache_dir
{DRAW}
from harmonium._backends.numba import compiling
print(type(backend).__name__, "pipeline_class" in compiling._INNER, compiling.cache_folder())
"""
    _, result, way = run(script, "", NUMBA_CACHE_DIR=str(tmp_path)).splitlines()
    assert result == "0.5"
    assert way.startswith(f"NumbaBackend False {tmp_path}")
    assert list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize(
    "fault",
    [
        "import sys; sys.modules['numba'] = None",
        "from numba.core.base import BaseContext; del BaseContext.call_internal_no_propagate",
    ],
    ids=["on import", "while compiling"],
)
def test_numpy_serves_if_numba_fails(fault, tmp_path):
    script = f"""
    {fault}
    import pytest
    with pytest.warns(RuntimeWarning, match="goes on with NumPy"):
        print(quick(n_gibbs_steps=1).fit(clusters()).score(clusters()))
    weights = harmonium.sequences.sequence_weights(list(map(list, ["ACD", "ACE", "KLM"])), 0.6)
    assert weights.tolist() == [0.5, 0.5, 1]
    """
    score = float(run(script, NUMBA_CACHE_DIR=str(tmp_path)))
    assert score > independent_score(clusters(), clusters()) + 1


def test_a_loaded_model_predicts_without_compiling(tmp_path):
    X, y = labelled(300)
    gappy = np.where(np.arange(12) < 9, np.nan, X[:5]).astype(np.float32)  # too many gaps to list
    models = quick().fit(X), quick_deep("hybrid").fit(X, y)
    for number, model in enumerate(models):
        model.save(tmp_path / str(number))
    np.savez(tmp_path / "rows.npz", X.astype(np.float32), gappy)
    script = f"""
    import json, os
    os.chdir({str(tmp_path)!r})
    methods = harmonium.load("0").transform, harmonium.load("1").predict_proba
    print(json.dumps([f(x).tolist() for f in methods for x in np.load("rows.npz").values()]))
    """
    found = json.loads(run(script, NUMBA_CACHE_DIR=str(tmp_path / "cache")))
    assert not list(tmp_path.rglob("*.nb?"))
    methods = models[0].transform, models[1].predict_proba
    for own, expected in zip(found, (f(x) for f in methods for x in (X, gappy)), strict=True):
        assert_allclose(own, expected, atol=0.05 if len(own) == len(gappy) else 1e-5)


def test_training_without_the_compiler():
    script = "print(quick(n_gibbs_steps=1).fit(clusters()).score(clusters()))"
    assert float(run(script, NUMBA_DISABLE_JIT="1")) > independent_score(clusters(), clusters()) + 1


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
