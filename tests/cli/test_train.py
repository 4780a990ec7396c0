import json
import os
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from harmonium import RBM, load
from harmonium._models.rbm.learner import ContrastiveLearner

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
    assert float(summary["training_log_likelihood"]) == pytest.approx(expected.score(table), 1e-5)
    assert "log_likelihood" not in summary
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


@pytest.mark.parametrize("n_signals", [1, 2])  # `timeout` sends two
def test_sigterm_finishes_the_update_and_the_run_resumes(expected, run, monkeypatch, n_signals):
    step, steps = ContrastiveLearner.steps, []

    def terminated(*arguments):
        steps.append(step(*arguments))
        for _ in range(n_signals * (len(steps) == 53)):
            signal.raise_signal(signal.SIGTERM)

    usual = signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr("harmonium._training.loop._LONGEST_CALL", -1)  # one update a call
    monkeypatch.setattr(ContrastiveLearner, "steps", terminated)
    assert "same command again" in run(RESUMABLE, status=143).err
    assert signal.getsignal(signal.SIGTERM) is usual
    assert "53/300" in run(RESUMABLE).err
    assert_array_equal(load("model").components_, expected.components_)


def test_sigterm_during_a_write_leaves_only_the_old_file(model, run, monkeypatch):
    Path("out.csv").write_text("old")
    before = set(Path().iterdir())
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGTERM))
    run("transform plain data.txt -o out.csv --force", status=143)
    assert (set(Path().iterdir()), Path("out.csv").read_text()) == (before, "old")


def test_set_reaches_any_parameter(table, run):
    run(
        f"{TRAIN} --learning-rate 0.1 --set momentum=0.5 --set centered=false "
        """--set schedule=linear --set "visible={'a': 'categorical'}" --set verbose=0"""
    )
    chosen = {"momentum": 0.5, "centered": False, "schedule": "linear", "learning_rate": 0.1}
    same = RBM(3, n_iter=30, batch_size=8, random_state=0, visible={"a": "categorical"}, **chosen)
    assert load("model").get_params() == same.get_params()
    assert_array_equal(load("model").components_, same.fit(table).components_)


def test_set_reaches_the_template_and_chooses_the_classifier(table, run):
    line = "train data.csv -o model --task classify --target a --epochs 1 --force"
    run(f"{line} --pretrain-epochs 1 --set rbm__l1=1e-3 --set hidden_layer_sizes=3,2")
    layers = [(rbm.n_components, rbm.l1, rbm.n_iter_) for rbm in load("model").layers_]
    assert layers == [(3, 0.001, 1), (2, 0.001, 1)]
    run(f"{line} --hidden 2 --set objective=generative")
    assert load("model").objective == "generative"


@pytest.mark.parametrize(
    ("flags", "message", "status"),
    [
        ("--set momentum", "as in momentum=0.9", 2),
        ("--set momentun=0.5", "Did you mean momentum?", 1),
        ("--set rbm__l1=0.5", "Did you mean l1?", 1),
        ("--task dbn --set l1=0.5", "Did you mean rbm__l1?", 1),
        ("--set xyz=1", "It has algorithm, batch_size", 1),
        ("--set momentum=fast", "below 1, not 'fast'", 1),
        ("--set n_iter=5", "n_iter is given both by --set and by a flag", 1),
    ],
)
def test_a_wrong_setting_is_refused(table, refused, flags, message, status):
    assert message in refused(f"{TRAIN} {flags}", status)
