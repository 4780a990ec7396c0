import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal
from oracle import Oracle
from samples import clusters, from_oracle, quick, same_weights

import harmonium
from harmonium._io import model_file
from harmonium._likelihood import ais

X = pd.DataFrame(clusters()).add_prefix("c")


@pytest.fixture
def saved(tmp_path):
    quick().fit(X).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("params", [{"optimizer": "adam"}, {"algorithm": "pt"}], ids=str)
@pytest.mark.parametrize("by_pickle", [False, True])
def test_a_model_comes_back_whole_and_goes_on_training(tmp_path, params, by_pickle):
    model = (
        quick(np.int64(6), input_range=(0, 2), **params).set_output(transform="pandas").fit(2 * X)
    )
    model.save(tmp_path / "model")
    copy = pickle.loads(pickle.dumps(model)) if by_pickle else harmonium.load(tmp_path / "model")
    assert vars(copy).keys() == vars(model).keys()
    assert (copy.get_params(), copy.history_) == (model.get_params(), model.history_)
    assert copy.transform(2 * X).equals(model.transform(2 * X))
    assert_array_equal(copy.sample(5, random_state=1), model.sample(5, random_state=1))
    assert same_weights(copy.partial_fit(2 * X), model.partial_fit(2 * X))


def test_given_parameters_keep_their_precision(tmp_path):
    model = from_oracle(Oracle.random(), random_state=np.random.default_rng(0))
    model.save(tmp_path / "model")
    assert same_weights(harmonium.load(tmp_path / "model"), model)


@pytest.mark.slow
def test_log_z_is_computed_once_and_kept_until_the_weights_change(tmp_path, monkeypatch):
    runs, estimate = [], ais.ais_log_partition
    monkeypatch.setattr(ais, "ais_log_partition", lambda *a: runs.append(a) or estimate(*a))
    wide = clusters(n_columns=30)
    model = quick(30).fit(wide)
    score = model.score(wide)
    model.save(tmp_path / "model")
    assert model.score(wide) == harmonium.load(tmp_path / "model").score(wide) == score
    assert len(runs) == 1

    model.log_partition(n_temperatures=100)
    assert model.score(wide) == score
    log_z = model.log_partition().value
    model.intercept_hidden_ += 1
    assert model.log_partition().value > log_z + 5


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: data.replace(b"pcd", b"xyz"),
        lambda data: pickle.dumps({}),
        lambda data: safetensors.numpy.save({"x": np.zeros(2)}),
    ],
)
def test_a_damaged_file_is_refused_by_name(saved, damage):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(ValueError, match="model is damaged"):
        harmonium.load(saved)


def test_a_newer_file_asks_for_an_upgrade(saved, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 99)
        harmonium.load(saved).save(saved)
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        harmonium.load(saved)


def test_a_failed_save_leaves_the_old_file_whole(saved, monkeypatch):
    def fill_the_disk(path, data):
        with path.open("wb") as file:
            file.write(data[:100])
        raise OSError("No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        quick(3).fit(X).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
