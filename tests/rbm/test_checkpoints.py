import errno
import os
import shutil
import signal

import pytest
from samples import clusters, quick, same_weights
from scipy import sparse

import harmonium
from harmonium._models.rbm.learner import ContrastiveLearner

X = clusters()


@pytest.fixture
def checkpoint(tmp_path):
    return tmp_path / "checkpoint"


def interrupt(model, checkpoint, after_updates, data=X, n_presses=1):
    """Press Ctrl-C in the middle of an update."""
    phases, calls = ContrastiveLearner.phases, []

    def pressing(*arguments):
        calls.append(None)
        for _ in range(n_presses * (len(calls) == after_updates)):
            signal.raise_signal(signal.SIGINT)
        return phases(*arguments)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ContrastiveLearner, "phases", pressing)
        with pytest.raises(KeyboardInterrupt):
            model.fit(data, checkpoint=checkpoint)
    assert signal.signal(signal.SIGINT, usual) is signal.default_int_handler
    return model


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"algorithm": "cd", "sparsity_target": 0.2},
        {"algorithm": "pt"},
        {"optimizer": "adam", "early_stopping": True},
    ],
    ids=str,
)
def test_an_interrupted_run_is_usable_and_resumes_bit_for_bit(checkpoint, params):
    for after_updates in (3, 47, 120):
        stopped = interrupt(quick(**params), checkpoint, after_updates)
        assert same_weights(harmonium.load(checkpoint), stopped)
        assert stopped.score(X) < 0
    resumed = quick(n_threads=2, **params).fit(sparse.csr_array(X), checkpoint=checkpoint)
    unbroken = quick(**params).fit(X)
    assert same_weights(resumed, unbroken)
    assert resumed.history_ == unbroken.history_


def test_a_second_ctrl_c_does_not_save_half_a_step(checkpoint):
    interrupt(quick(), checkpoint, 15, n_presses=2)
    assert same_weights(quick().fit(X, checkpoint=checkpoint), quick().fit(X))


def test_an_unseeded_run_resumes_with_its_own_key(checkpoint, tmp_path):
    interrupt(quick(random_state=None), checkpoint, 15)
    copy = shutil.copy(checkpoint, tmp_path / "copy")
    assert same_weights(
        *(quick(random_state=None).fit(X, checkpoint=p) for p in (checkpoint, copy))
    )


def test_a_finished_run_is_not_repeated(checkpoint):
    first = quick().fit(X, checkpoint=checkpoint)
    assert same_weights(quick().fit(X, checkpoint=checkpoint, callback=pytest.fail), first)


def test_a_warm_start_resumes_from_its_origin_or_from_where_it_stopped(checkpoint, tmp_path):
    def origin():
        return quick(warm_start=True).fit(X)

    stopped = interrupt(origin(), checkpoint, 15)
    copy = shutil.copy(checkpoint, tmp_path / "copy")
    unbroken = origin().fit(X)
    assert same_weights(origin().fit(X, checkpoint=copy), unbroken)
    assert same_weights(stopped.fit(X, checkpoint=checkpoint), unbroken)
    with pytest.raises(ValueError, match="started from other weights"):
        stopped.fit(X, checkpoint=checkpoint)


@pytest.mark.parametrize(
    ("params", "arguments", "difference"),
    [
        ({"n_components": 7}, {}, "n_components=6, not 7"),
        ({"random_state": 1}, {}, "random_state=0, not 1"),
        ({}, {"X": X[::-1]}, "other data .X differs"),
        ({}, {"X_val": X}, "X_val differs"),
        ({}, {"sample_weight": range(200)}, "sample_weight differs"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(checkpoint, params, arguments, difference):
    interrupt(quick(), checkpoint, 15)
    before = checkpoint.read_bytes()
    with pytest.raises(ValueError, match=f"checkpoint is not of this run: .*{difference}"):
        quick(**params).fit(**{"X": X, **arguments}, checkpoint=checkpoint)
    assert checkpoint.read_bytes() == before


def test_other_files_are_never_overwritten(checkpoint):
    quick().fit(X).save(checkpoint)
    with pytest.raises(ValueError, match="it is a saved model"):
        quick().fit(X, checkpoint=checkpoint)
    checkpoint.write_text("notes")
    with pytest.raises(ValueError, match="not a model file"):
        quick().fit(X, checkpoint=checkpoint)
    assert checkpoint.read_text() == "notes"


def test_an_unwritable_checkpoint_fails_before_training(tmp_path):
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        quick().fit(X, checkpoint=tmp_path / "absent" / "checkpoint", callback=pytest.fail)


def test_a_disk_that_fills_up_does_not_end_the_run(checkpoint, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.warns(UserWarning, match="training goes on. Cannot write .*checkpoint: No space"):
        model = quick().fit(
            X, checkpoint=checkpoint, callback=lambda _: monkeypatch.setattr(os, "fsync", full)
        )
    assert same_weights(model, quick().fit(X))
    assert list(checkpoint.parent.iterdir()) == [checkpoint]

    with pytest.raises(OSError, match=r"Cannot write .*checkpoint: No space") as raised:
        quick().fit(X, checkpoint=checkpoint, callback=pytest.fail)
    assert raised.value.errno == errno.ENOSPC
    monkeypatch.undo()
    assert same_weights(model, quick().fit(X, checkpoint=checkpoint))
