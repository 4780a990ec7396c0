"""What each of two ranks does in `test_ranks.py`. It leaves its findings in a folder."""

import multiprocessing
import os
import pickle
import signal
import sys
import warnings
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from samples import (
    DEEP,
    FAMILY,
    PLAIN,
    answers,
    clusters,
    data_for,
    documents,
    hidden,
    quick,
    quick_deep,
    quick_family,
    table,
    tastes,
)

from harmonium import RBMRecommender, RBMTopicModel
from harmonium._backends.device import Device, launched_rank, process_group_for
from harmonium._machine import Machine, Parameters
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._rows import BernoulliRows
from harmonium._training import loop
from harmonium._training.batches import Batches
from harmonium._training.dataset import Dataset

UNEVEN = clusters(203)
# Sorted, so that the ranks' shares differ.
REAL = np.sort(np.random.default_rng(0).normal(5, 2, (101, 3)), axis=0)
START = Parameters(np.random.default_rng(0).normal(size=(12, 3)), np.zeros(12), np.zeros(3))


def one_step(device):
    """The batch, the model's samples and the parameters after a plain step from `START`."""
    group = process_group_for(device)
    with Device(device).backend() as backend:
        machine, config = Machine.on(backend, START), replace(PLAIN, algorithm="cd")
        batch = next(Batches(Dataset(BernoulliRows(UNEVEN), group=group), 41, backend).epoch(0))[0]
        learner = ContrastiveLearner(machine, config, UNEVEN.mean(axis=0), np.zeros(12), {}, group)
        learner.step(batch, 1.0, int(os.environ["RANK"]))
        states = (
            np.array(machine.visible.dense(x)) for x in (batch.states, learner.negative_states)
        )
        return *states, machine.parameters()


@contextmanager
def counted_all_reduces():
    from torch import distributed

    calls, usual = [], distributed.all_reduce
    distributed.all_reduce = lambda tensor: calls.append(usual(tensor))
    yield calls
    distributed.all_reduce = usual


def refusal(model, X, **options):
    try:
        model.fit(X, **options)
    except ValueError as error:
        return str(error)


def survey(folder, rank):
    found = {"steps": {device: one_step(device) for device in ("cpu", "torch:cpu")}}
    # Whatever read the other rank's share would meet an infinity, and be refused.
    own = np.where((np.arange(203) >= 101)[:, None] == rank, UNEVEN, np.inf)
    np.save(folder / f"{rank}.npy", own)
    mapped = np.load(folder / f"{rank}.npy", mmap_mode="r")
    found["uneven"] = [quick(n_iter=40, random_state=seed).fit(mapped) for seed in range(3)]
    found["torch"] = quick(device="torch:cpu", n_iter=3, n_gibbs_steps=1, random_state=None).fit(
        mapped
    )
    with counted_all_reduces() as calls:
        found["real"] = quick(n_iter=5, early_stopping=True).fit(REAL)
    found["n_all_reduces"] = len(calls)
    found["global"] = quick(n_iter=1).fit(REAL)
    found["gaps"] = quick(n_iter=2).fit(hidden(table(), 0.05))
    for kind in DEEP:
        X, y = data_for(kind)
        wider = {"hidden_layer_sizes": (12, 12)} if kind == "wake_sleep" else {}
        model = quick_deep(kind, **wider).fit(X, y)
        found[kind] = model.score(X, y), answers(model, X)
    found["family"] = [model.fit(X).transform(X) for model, X in map(quick_family, FAMILY)]
    found["topics"] = RBMTopicModel(6, n_iter=40, random_state=0).fit(documents()[0])
    found["ratings"] = RBMRecommender(8, random_state=0).fit(tastes()[0])
    found["refusals"] = [
        refusal(quick(6 + rank), UNEVEN),
        refusal(quick(), UNEVEN[rank:]),
        refusal(quick(batch_size=1), UNEVEN),
        refusal(quick(visible="bernoulli"), np.vstack([UNEVEN, 7 + UNEVEN[:1]])),
        refusal(quick(), UNEVEN, callback=None if rank else print),
    ]
    found["uneven"][0].save(folder / f"model-{rank}")
    return found


def until_killed(folder, rank):
    """The second rank dies on the first attempt. A later one also trains without a break."""

    def die(model):
        if rank == 1 and model.n_iter_ == 9 and not (folder / "died").exists():
            (folder / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        epochs.append(model.n_iter_)

    epochs = []
    loop._LEAST_SAVE_INTERVAL = loop._WORK_PER_SAVE = 0
    resumed = quick(n_iter=12).fit(UNEVEN, checkpoint=folder / "run", callback=die)
    return {"resumed": resumed, "epochs": epochs, "unbroken": quick(n_iter=12).fit(UNEVEN)}


def spawned(rank, folder):
    """As `mp.spawn` starts a rank: without torchrun's variables, and in a child process."""
    from torch import distributed

    distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)
    with multiprocessing.get_context("fork").Pool(1) as workers:
        assert workers.apply(launched_rank) is None
    os.environ.update(RANK=str(rank), WORLD_SIZE="2")  # as `torchrun --run-path` sets them
    assert launched_rank() == rank
    del os.environ["RANK"], os.environ["WORLD_SIZE"]
    quick(n_iter=2).fit(UNEVEN).save(f"{folder}/model")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    task, folder, rank = globals()[sys.argv[1]], Path(sys.argv[2]), int(os.environ["RANK"])
    (folder / f"found-{rank}").write_bytes(pickle.dumps(task(folder, rank)))
