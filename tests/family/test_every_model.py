"""What holds for the conditional RBM, the DBM and the convolutional RBM alike."""

from pathlib import Path

import pytest
from hardware import DEVICES, on
from numpy.testing import assert_allclose, assert_array_equal
from samples import FAMILY, quick_family

import harmonium

# The mean and the spread of the features.
EXPECTED = {
    "conditional": [0.4837064, 0.1124628],
    "dbm": [0.5017608, 0.002178],
    "convolutional": [0.0645954, 0.0698349],
}

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(params=FAMILY)
def kind(request):
    if request.param == "convolutional":
        pytest.importorskip("torch")
    return request.param


@pytest.mark.parametrize("device", list(map(on, DEVICES)))
def test_a_broken_run_resumes_and_a_saved_model_answers_on_the_cpu(kind, device, tmp_path):
    model, X = quick_family(kind, device=device)
    unbroken, history = model.fit(X, X_val=X[:40]).transform(X), model.history_
    assert len(history["val_loss"]) == 6
    model.fit(X, X_val=X[:40], checkpoint=tmp_path / "run", callback=lambda m: m.n_iter_ == 2)
    assert harmonium.load(tmp_path / "run").n_iter_ == 2
    model.fit(X, X_val=X[:40], checkpoint=tmp_path / "run").save(tmp_path / "model")
    twin = harmonium.load(tmp_path / "model")
    assert_allclose(twin.transform(X), unbroken, atol=0 if device == "cpu" else 1e-4)
    assert_allclose(twin.set_params(device="cpu").transform(X), unbroken, atol=1e-3)
    assert twin.history_.keys() == history.keys()
    with pytest.raises(ValueError, match="other data"):
        model.fit(X[::-1], X_val=X[:40], checkpoint=tmp_path / "run")


def test_threads_change_nothing(kind):
    (one, X), (two, _) = (quick_family(kind, n_threads=n) for n in (1, 2))
    assert_array_equal(one.fit(X).transform(X), two.fit(X).transform(X))


def test_a_file_of_format_2_opens(kind):
    model = harmonium.load(Path(__file__).parents[1] / "formats" / f"{kind}-2.safetensors")
    features = model.transform(quick_family(kind)[1])
    assert_allclose([features.mean(), features.std()], EXPECTED[kind], rtol=1e-4)
