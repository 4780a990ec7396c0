"""No way of stopping `train` costs a model."""

import json
import signal
from pathlib import Path

from numpy.testing import assert_array_equal

from harmonium import RBM, load

from .test_train import RESUMABLE, TRAIN, ctrl_c_after, interrupt


def test_the_model_is_in_its_file_before_scoring_starts(table, run, monkeypatch):
    def fail(model, *_, **__):
        assert_array_equal(load("model").components_, model.components_)
        raise MemoryError

    monkeypatch.setattr(RBM, "score_samples", fail)
    assert "finished model is saved in model" in run(f"{TRAIN} --quiet", status=1).err
    described = json.loads(run("info model --json").out)
    assert (described["epochs"], described.get("unfinished")) == (30, None)


def test_a_signal_during_the_first_write_loses_nothing(table, run, monkeypatch):
    signals = iter([signal.SIGTERM])
    monkeypatch.setattr("os.fsync", lambda _: [signal.raise_signal(x) for x in signals])
    assert "finished model is saved" in run(TRAIN, status=143).err
    assert load("model").n_iter_ == 30


def test_a_stopped_run_leaves_a_finished_model_and_saves_its_own_beside_it(table, run):
    run(TRAIN)
    finished = Path("model").read_bytes()
    for number, epoch in (1, 5), (2, 3):
        with ctrl_c_after(epoch):
            assert f"model-unfinished-{number}" in run(f"{TRAIN} --force", status=130).err
    assert Path("model").read_bytes() == finished
    assert [load(f"model-unfinished-{number}").n_iter_ for number in (1, 2)] == [5, 3]


def test_with_a_checkpoint_the_old_file_stays_until_the_run_ends(table, run):
    Path("model").write_text("any file")
    for epoch in 3, 5:
        with ctrl_c_after(epoch):
            assert "resume from progress" in run(f"{RESUMABLE} --force", status=130).err
    assert Path("model").read_text() == "any file"
    assert [load(path).n_iter_ for path in Path().glob("model-*")] == [5]
    assert "50/300" in run(f"{RESUMABLE} --force").err
    assert load("model").n_iter_ == 30


def test_an_unfinished_model_says_so(table, run):
    with ctrl_c_after(5):
        run(RESUMABLE, status=130)
    for name in "model", "progress":
        assert json.loads(run(f"info {name} --json").out)["unfinished"] is True
        assert "unfinished model: it was saved after epoch 5" in run(f"sample {name} -n 1").err
    run(RESUMABLE)
    for name in "model", "progress":
        assert "unfinished" not in "".join(run(f"info {name}")[1:])


def test_no_advice_names_a_checkpoint_that_was_never_written(table, run, monkeypatch):
    monkeypatch.setattr(RBM, "fit", interrupt)
    assert "no checkpoint yet" in run(RESUMABLE, status=130).err


def test_a_run_stopped_in_its_trials_can_be_started_again(table, run, monkeypatch):
    def one_trial(_settings, _examples, run, **_):
        run.publish(trial)
        raise KeyboardInterrupt

    trial = RBM(3, n_iter=1).fit(table)._stored
    with monkeypatch.context() as patch:
        patch.setattr("harmonium._estimators.rbm.fit_rbm", one_trial)
        assert "no checkpoint yet" in run(RESUMABLE, status=130).err
    assert (load("model").n_iter_, Path("progress").exists()) == (1, False)
    run(RESUMABLE)
    assert load("model").n_iter_ == 30
