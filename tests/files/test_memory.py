"""Work that cannot fit is refused, here on a machine with a megabyte."""

import numpy as np
import pytest
from PIL import Image

from harmonium import DBN, RBM, RBMImputer, RBMTopicModel, read_data

X = np.random.default_rng(0).integers(2, size=(20, 100))
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr("harmonium._common.limits._machine_memory", lambda: 10**6)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (RBM(400), "Training 40,000 weights.*fewer hidden units"),
        (DBN((200, 100)), "Training 40,000 weights"),
        (RBMTopicModel(400), "Training 40,000 weights"),
        (RBM(2, n_chains=10_000), "Running 10,000 chains.*n_chains"),
    ],
    ids=["rbm", "dbn", "topics", "chains"],
)
def test_training_is_refused_before_it_starts(model, message):
    with pytest.raises(MemoryError, match=message):
        model.fit(X, callback=pytest.fail)


def test_a_result_is_refused_only_if_it_is_too_large():
    rbm = RBM(2, n_iter=1).fit(X)
    dbn = DBN((2, 2), rbm=RBM(n_iter=1), n_wake_sleep_iter=1).fit(X)
    assert rbm.sample(2500).shape == dbn.sample(2500).shape == (2500, 100)
    for work in (
        lambda: rbm.sample(2501),
        lambda: rbm.sample(2501, given={0: 1}),
        lambda: dbn.sample(2501),
        lambda: rbm.reconstruct(np.zeros((2501, 100))),
        lambda: RBMImputer(2, n_iter=1).fit(X).sample(X, 126),
    ):
        with pytest.raises(MemoryError, match=r"rows and 100 columns .* fewer rows"):
            work()


def test_files_that_are_loaded_whole_are_refused(tmp_path):
    (tmp_path / "rows.csv").write_bytes(b"1,0\n" * 130_000)
    with pytest.raises(MemoryError, match=r"Reading .*rows\.csv.*\.npy"):
        read_data(tmp_path / "rows.csv")
    Image.new("L", (1000, 600)).save(tmp_path / "large.png")
    with pytest.raises(MemoryError, match="Scale them down"):
        read_data(tmp_path)
