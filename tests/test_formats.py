"""Files that a release saved. They are never written again."""

import json
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from samples import DEEP, answers, clusters, data_for, quick, quick_deep, table

import harmonium

FOLDER = Path(__file__).parent / "formats"
EXPECTED = json.loads((FOLDER / "expected-1.json").read_text())


@pytest.mark.parametrize(("name", "X"), [("rbm", clusters()), ("mixed", table())])
def test_an_rbm_opens_and_goes_on_training(name, X):
    model, expected = harmonium.load(FOLDER / f"{name}-1.safetensors"), EXPECTED[name]
    assert_allclose(model.score_samples(X[:3]), expected["answers"], rtol=1e-9)
    assert model.history_ == expected["history"]
    assert model.partial_fit(X).n_iter_ == len(expected["history"]["update_ratio"]) + 1


@pytest.mark.parametrize("kind", DEEP)
def test_a_deep_model_opens(kind):
    model, expected = harmonium.load(FOLDER / f"{kind}-1.safetensors"), EXPECTED[kind]
    assert_allclose(answers(model, data_for(kind)[0][:3]), expected["answers"], rtol=1e-9)
    assert model.history_ == expected["history"]


def test_an_imputer_opens():
    """Gaps in discrete columns are summed over, so the answers follow no random stream."""
    model, expected = harmonium.load(FOLDER / "imputer-1.safetensors"), EXPECTED["imputer"]
    X = table()[:8].assign(home=None)
    assert model.transform(X)["home"].tolist() == expected["answers"]
    assert model.score(X) == pytest.approx(expected["score"], rel=1e-9)
    assert model.sample(X.assign(grams=None), 1)[0]["grams"].between(2000, 6000).all()


@pytest.mark.parametrize("kind", ["rbm", "backprop", "wake_sleep"])
def test_a_checkpoint_written_after_five_epochs_resumes(kind, tmp_path):
    path = shutil.copy(FOLDER / f"{kind}-checkpoint-1.safetensors", tmp_path)
    model, data = (quick(), [clusters()]) if kind == "rbm" else (quick_deep(kind), data_for(kind))
    unbroken, epochs = model.fit(*data).score(*data), []
    model.fit(*data, checkpoint=path, callback=lambda m: epochs.append(m.n_iter_))
    assert epochs == list(range(6, model.n_iter + 1))
    assert model.score(*data) == pytest.approx(unbroken, rel=0.05)
