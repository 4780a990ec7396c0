import json
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harmonium import RBM, load

TRAIN = "train data.csv -o model --hidden 3 --epochs 30 --batch-size 8 --seed 0"
RESUMABLE = f"{TRAIN} --checkpoint progress"


@pytest.fixture
def expected(table):
    return RBM(3, n_iter=30, batch_size=8, random_state=0).fit(table)


@contextmanager
def ctrl_c_after(epoch):
    def interrupt(model):
        if model.n_iter_ == epoch:
            signal.raise_signal(signal.SIGINT)

    fit = RBM.fit
    # A test run in the background inherits an ignored SIGINT.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RBM, "fit", lambda *args, **kwargs: fit(*args, callback=interrupt, **kwargs))
        yield
    signal.signal(signal.SIGINT, handler)


def interrupt(*_, **__):
    raise KeyboardInterrupt


def test_it_saves_the_librarys_model_with_log_z_and_sums_it_up(table, expected, run):
    _, out, err = run(TRAIN)
    summary = dict(line.split() for line in out.splitlines())
    assert_array_equal(load("model").components_, expected.components_)
    assert float(summary["log_likelihood"]) == pytest.approx(expected.score(table), rel=1e-5)
    assert (summary["rows"], summary["epochs"], summary["method"]) == ("80", "30", "exact")
    assert "300/300" in err
    assert "reconstruction error" in err
    kept = json.loads(run("info model --json").out)["log_partition"]
    assert kept == pytest.approx(expected.log_partition().value)


def test_every_flag_reaches_the_estimator(table, run):
    (table * 4 - 2).assign(label="x").to_csv("wide.csv", index=False)
    (table * 4 - 2).assign(label="x").iloc[:, ::-1].to_csv("reversed.csv", index=False)
    result = run(
        "train wide.csv -o model --drop label --hidden 2 --epochs 30 --seed 5 --algorithm cd "
        "--learning-rate 0.2 --batch-size 10 --input-range -2,2 --threads 1 "
        "--validation reversed.csv --early-stopping --quiet"
    )
    settings = {"algorithm": "cd", "learning_rate": 0.2, "batch_size": 10, "input_range": (-2, 2)}
    same = RBM(2, n_iter=30, random_state=5, n_threads=1, early_stopping=True, **settings)
    same.fit(table * 4 - 2, X_val=table * 4 - 2)
    assert result == (0, "", "")
    assert load("model").get_params() == same.get_params()
    assert load("model").history_ == same.history_


def test_validation_rows_that_cannot_be_scored_do_not_cost_the_model(table, run):
    (table * 1.1).to_csv("over.csv", index=False)
    assert "clipped" in run(f"{TRAIN} --validation over.csv").err
    assert load("model").n_iter_ == 30


def test_a_finished_model_is_replaced_only_with_force(table, run, refused):
    run(RESUMABLE)
    assert "--force" in refused(RESUMABLE)
    run(f"{TRAIN} --hidden 2 --force")
    assert load("model").n_components == 2


def test_a_checkpoint_needs_a_place_of_its_own(table, refused):
    assert "also reads it" in refused(f"{TRAIN} --checkpoint ./model --force")
    assert "also reads it" in refused(f"{TRAIN} --checkpoint data.csv --force")
    assert "folder does not exist" in refused(f"{TRAIN} --checkpoint nowhere/progress")


def test_ctrl_c_saves_the_model_and_the_same_command_finishes_it(expected, run):
    with ctrl_c_after(5):
        assert "same command again" in run(RESUMABLE, status=130).err
    assert load("model").n_iter_ == 5
    assert "50/300" in run(RESUMABLE).err
    assert_array_equal(load("model").components_, expected.components_)


def test_a_run_resumes_when_its_output_is_older_than_its_checkpoint(expected, run):
    with ctrl_c_after(5):
        run(RESUMABLE, status=130)
    older = Path("model").read_bytes()
    with ctrl_c_after(9):
        run(f"{RESUMABLE} --threads 1 --quiet", status=130)
    Path("model").write_bytes(older)  # as a kill would have left it
    run(RESUMABLE)
    assert_array_equal(load("model").components_, expected.components_)


def test_ctrl_c_during_scoring_loses_nothing(expected, run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(RBM, "score_samples", interrupt)
        run(RESUMABLE, status=130)
    assert_array_equal(load("model").components_, expected.components_)
    assert "log_likelihood" in run(RESUMABLE).out


def test_ctrl_c_without_a_checkpoint_saves_the_model(table, run, refused):
    with ctrl_c_after(5):
        assert "--checkpoint" in run(TRAIN, status=130).err
    assert np.isfinite(load("model").score(table))
    assert "--force" in refused(TRAIN)


def test_ctrl_c_before_training_saves_nothing(table, run, monkeypatch):
    monkeypatch.setattr(RBM, "fit", interrupt)
    assert "None was saved" in run(RESUMABLE, status=130).err
    assert not Path("model").exists()


def test_another_run_cannot_replace_an_unfinished_model(table, run, refused):
    with ctrl_c_after(5):
        run(RESUMABLE, status=130)
    run(f"{TRAIN} --seed 1 -o other --checkpoint other-progress")
    assert "not of this run" in refused(f"{RESUMABLE} --seed 1")
    assert "--force" in refused(f"{TRAIN} --seed 1 --checkpoint other-progress")
    assert "--force" in refused(f"{RESUMABLE} -o other")
