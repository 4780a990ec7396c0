"""Files that a release saved. They are never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import released
from numpy.testing import assert_allclose
from samples import (
    DEEP,
    answers,
    clusters,
    data_for,
    documents,
    hidden,
    quick,
    quick_deep,
    table,
    tastes,
)

import harmonium
from harmonium._io.model_file import read_record

FOLDER = Path(__file__).parent / "formats"
EXPECTED = json.loads((FOLDER / "expected-1.json").read_text())
SECOND = FOLDER / "2"
EXPECTED_OF_SECOND = json.loads((SECOND / "expected.json").read_text())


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


def test_a_model_with_a_trajectory_and_a_warped_column_opens():
    model, X = harmonium.load(FOLDER / "ptt-2.safetensors"), table()
    X["grams"] = np.exp(X.grams / 500)
    assert_allclose(
        model.score_samples(X[:3]), [-3.344312273, -7.852116930, -8.351977500], rtol=1e-8
    )
    by_trajectory = model.log_partition("ais", n_temperatures=100, n_chains=200)
    assert abs(by_trajectory.value - model.log_partition().value) < 4.5 * by_trajectory.std_error


def checkpointed_run(kind):
    """The estimator and the data of the checkpoint of this kind."""
    brief = {"n_iter": 12, "early_stopping": True, "random_state": 0}
    if kind in ("backprop", "wake_sleep", "hybrid"):
        return quick_deep(kind), data_for(kind)
    model, X = {
        "rbm": (quick(), clusters()),
        "dbn": (quick_deep("dbn", early_stopping=True), table()),
        "imputer": (harmonium.RBMImputer(6, **brief), hidden(table())),
        "topics": (harmonium.RBMTopicModel(4, **brief), documents()[0]),
        "recommender": (harmonium.RBMRecommender(4, **brief), tastes()[0]),
    }[kind]
    return model, [X]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.glob("*-checkpoint-*")))
def test_a_checkpoint_written_after_five_epochs_resumes(name, tmp_path, monkeypatch):
    # The unbroken run must have the checkpoint's diagonal covariance.
    monkeypatch.setattr("harmonium._tuning.rbm_defaults._MOST_CORRELATED", 0)
    path = shutil.copy(FOLDER / f"{name}.safetensors", tmp_path)
    model, data = checkpointed_run(name.partition("-")[0])
    first_five = harmonium.load(path).history_
    unbroken, n_epochs, epochs = model.fit(*data).score(*data), model.n_iter_, []
    model.fit(*data, checkpoint=path, callback=lambda m: epochs.append(m.n_iter_))
    assert epochs == list(range(6, n_epochs + 1))
    assert {name: values[:5] for name, values in model.history_.items()} == first_five
    assert model.score(*data) == pytest.approx(unbroken, rel=0.05)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_topic_models_old_checkpoint_keeps_all_of_its_chains(tmp_path):
    model, data = checkpointed_run("topics")
    model.fit(*data, checkpoint=tmp_path / "new", callback=lambda _: True)
    old, new = map(read_record, [FOLDER / "topics-checkpoint-2.safetensors", tmp_path / "new"])
    assert old["run"]["learner"].keys() == new["run"]["learner"].keys()


def recipe(name):
    if name.startswith("convolutional"):
        pytest.importorskip("torch")
    return released.RECIPES[name]()


def assert_answers(model, X, name):
    found, expected = released.answers(model, X), EXPECTED_OF_SECOND[name]["answers"]
    assert found.keys() == expected.keys()
    for question, values in expected.items():
        if isinstance(values[0], float):
            assert_allclose(found[question], values, rtol=1e-4, atol=1e-6, err_msg=question)
        else:
            assert found[question] == values


@pytest.mark.parametrize("name", EXPECTED_OF_SECOND)
def test_a_model_of_format_2_gives_its_answers_and_can_be_saved_again(name, tmp_path):
    (_, (X, *_)), model = recipe(name), harmonium.load(SECOND / f"{name}.safetensors")
    assert model.n_iter_ == EXPECTED_OF_SECOND[name]["n_iter"]
    assert_answers(model, X, name)
    model.save(tmp_path / "again")
    assert_answers(harmonium.load(tmp_path / "again"), X, name)


def test_a_convolutional_model_of_format_3_keeps_its_normalisation_of_contrast():
    _, (X,) = recipe("convolutional_colour")
    model = harmonium.load(FOLDER / "3" / "convolutional_colour.safetensors")
    found = model.reconstruction_error(X[:3]), model.transform(X[:3]).sum()
    assert_allclose(found, [3.14236, 38.3753], rtol=1e-4)


def resume(model, data, name, folder, stop=lambda _: False):
    """Gives the checkpoint's history, and the numbers of the epochs that follow it."""
    path, epochs = shutil.copy(SECOND / f"{name}.safetensors", folder), []
    before = harmonium.load(path).history_
    model.fit(*data, checkpoint=path, callback=lambda m: epochs.append(m.n_iter_) or stop(m))
    return before, epochs


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", sorted(path.stem for path in SECOND.glob("*-checkpoint.*")))
def test_a_checkpoint_of_format_2_resumes_after_its_third_epoch(name, tmp_path):
    kind = name.removesuffix("-checkpoint")
    model, data = recipe(kind)
    first_three, epochs = resume(model, data, name, tmp_path)
    assert epochs == list(range(4, EXPECTED_OF_SECOND[kind]["n_iter"] + 1))
    for metric, values in first_three.items():
        assert_allclose(model.history_[metric][:3], values, rtol=0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_checkpoint_from_the_automatic_retraining_resumes(tmp_path):
    model = harmonium.RBM(4, random_state=0)
    first_three, epochs = resume(model, [clusters(600, 6)], "retraining", tmp_path, lambda _: True)
    assert (epochs, model.algorithm_) == ([4], "ptt")
    assert model.history_["log_likelihood"][:3] == first_three["log_likelihood"]


def test_a_checkpoint_from_the_pretraining_of_the_second_layer_keeps_the_first(tmp_path):
    model, data = recipe("backprop")
    model.fit(*data, checkpoint=shutil.copy(SECOND / "pretraining.safetensors", tmp_path))
    first = harmonium.load(SECOND / "backprop.safetensors").layers_[0]
    assert_allclose(model.layers_[0].components_, first.components_, rtol=0)
    assert model.score(*data) > 0.9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", released.READ_OTHERWISE)
def test_a_resumed_run_keeps_its_reading_of_the_data_through_another_break(name, tmp_path):
    if name == "shaded":
        pytest.importorskip("torch")
    (model, data), file = released.READ_OTHERWISE[name](), f"{name}-begun"
    begun = harmonium.load(SECOND / f"{file}.safetensors")
    _, epochs = resume(model, data, file, tmp_path, lambda _: True)
    path = tmp_path / f"{file}.safetensors"
    model.fit(*data, checkpoint=path, callback=lambda m: epochs.append(m.n_iter_))
    assert epochs == list(range(4, model.n_iter + 1))
    assert model.visible_ == begun.visible_
    with pytest.raises(ValueError, match="other data"):
        model.fit(data[0] * 1.5, *data[1:], checkpoint=path)


def test_a_loaded_model_keeps_its_units_when_it_learns_more():
    (fresh, (X,)), path = released.READ_OTHERWISE["shares"](), SECOND / "shares-begun.safetensors"
    assert fresh.partial_fit(X).visible_ == "gaussian"
    streamed = harmonium.load(path).partial_fit(X)
    warm = harmonium.load(path).set_params(warm_start=True).fit(X)
    assert (streamed.visible_, streamed.n_iter_) == ("bernoulli", 4)
    assert (warm.visible_, warm.n_iter_) == ("bernoulli", 11)
