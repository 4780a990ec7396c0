"""Files that a release saved. They are never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import released
from numpy.testing import assert_allclose, assert_equal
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
from harmonium._estimators.base import fitted_of
from harmonium._io.model_file import FORMAT_VERSION, read_record

FOLDER = Path(__file__).parent / "formats"
EXPECTED = json.loads((FOLDER / "expected-1.json").read_text())
# Since format 2, a model's name is that of its format and its recipe, such as "2/rbm".
STORED = {
    f"{path.parent.name}/{kind}": expected
    for path in sorted(FOLDER.glob("*/expected.json"))
    for kind, expected in json.loads(path.read_text()).items()
}


def file_of(name):
    return FOLDER / f"{name}.safetensors"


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
    if "convolutional" in name:
        pytest.importorskip("torch")
    return released.RECIPES[Path(name).name]()


def assert_answers(model, X, name):
    found, expected = released.answers(model, X), STORED[name]["answers"]
    for question, values in expected.items():
        if isinstance(values[0], float):
            assert_allclose(found[question], values, rtol=1e-4, atol=1e-6, err_msg=question)
        else:
            assert found[question] == values


@pytest.mark.parametrize("name", STORED)
def test_a_model_gives_its_answers_and_can_be_saved_again(name, tmp_path):
    (_, (X, *_)), model = recipe(name), harmonium.load(file_of(name))
    assert model.n_iter_ == STORED[name]["n_iter"]
    assert_answers(model, X, name)
    model.save(tmp_path / "again")
    assert_answers(harmonium.load(tmp_path / "again"), X, name)


def test_the_current_format_has_a_file_of_every_estimator():
    kinds = {read_record(path)["kind"] for path in FOLDER.glob(f"{FORMAT_VERSION}/*.safetensors")}
    assert kinds == {name for name in harmonium.__all__ if name[0].isupper()}


@pytest.mark.parametrize("name", [name for name in STORED if name.startswith(f"{FORMAT_VERSION}/")])
def test_loading_loses_nothing(name, tmp_path):
    """Such as the chains, on which no stored answer depends."""
    if "convolutional" in name:
        pytest.importorskip("torch")
    harmonium.load(file_of(name)).save(tmp_path / "again")
    assert_equal(read_record(tmp_path / "again"), read_record(file_of(name)))


@pytest.mark.filterwarnings("ignore:partial_fit uses persistent chains")
@pytest.mark.parametrize("name", ["3/balanced", "3/boltzmann"])
def test_a_balanced_model_anneals_along_its_bends_and_goes_on_training(name):
    (_, (X,)), model = recipe(name), harmonium.load(file_of(name))
    assert fitted_of(model).is_bent
    estimate = model.log_partition("ais", n_temperatures=100, n_chains=200)
    assert abs(estimate.value - model.log_partition("exact").value) < 4.5 * estimate.std_error < 1
    assert model.partial_fit(X).n_iter_ == STORED[name]["n_iter"] + 1


def resume(model, data, name, folder, stop=lambda _: False):
    """Gives the checkpoint's history, and the numbers of the epochs that follow it."""
    path, epochs = shutil.copy(file_of(name), folder), []
    before = harmonium.load(path).history_
    model.fit(*data, checkpoint=path, callback=lambda m: epochs.append(m.n_iter_) or stop(m))
    return before, epochs


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", [x for x in STORED if file_of(f"{x}-checkpoint").exists()])
def test_a_checkpoint_resumes_after_its_third_epoch(name, tmp_path):
    model, data = recipe(name)
    first_three, epochs = resume(model, data, f"{name}-checkpoint", tmp_path)
    assert epochs == list(range(4, STORED[name]["n_iter"] + 1))
    for metric, values in first_three.items():
        assert_allclose(model.history_[metric][:3], values, rtol=0)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_checkpoint_from_the_search_repeats_no_trial(tmp_path, monkeypatch):
    monkeypatch.setattr("harmonium._tuning.search._AFFORDABLE_WORK", 0)
    (model, data), path = recipe("search"), shutil.copy(file_of("3/search"), tmp_path)
    before = read_record(path)["run"]["trials"]
    model.fit(*data, checkpoint=path, callback=lambda _: True)
    after = read_record(path)["run"]["trials"]
    assert_equal(after[:2], before)
    assert model.n_iter_ == 1
    assert 2 < len(after) == len({tuple(score[0]) for _, score in after})


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_checkpoint_from_the_automatic_retraining_resumes(tmp_path):
    model = harmonium.RBM(4, random_state=0)
    first_three, epochs = resume(
        model, [clusters(600, 6)], "2/retraining", tmp_path, lambda _: True
    )
    assert (epochs, model.algorithm_) == ([4], "ptt")
    assert model.history_["log_likelihood"][:3] == first_three["log_likelihood"]


def test_a_checkpoint_from_the_pretraining_of_the_second_layer_keeps_the_first(tmp_path):
    model, data = recipe("backprop")
    model.fit(*data, checkpoint=shutil.copy(file_of("2/pretraining"), tmp_path))
    first = harmonium.load(file_of("2/backprop")).layers_[0]
    assert_allclose(model.layers_[0].components_, first.components_, rtol=0)
    assert model.score(*data) > 0.9


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", released.READ_OTHERWISE)
def test_a_resumed_run_keeps_its_reading_of_the_data_through_another_break(name, tmp_path):
    if name == "shaded":
        pytest.importorskip("torch")
    (model, data), file = released.READ_OTHERWISE[name](), f"{name}-begun"
    begun = harmonium.load(file_of(f"2/{file}"))
    _, epochs = resume(model, data, f"2/{file}", tmp_path, lambda _: True)
    path = tmp_path / f"{file}.safetensors"
    model.fit(*data, checkpoint=path, callback=lambda m: epochs.append(m.n_iter_))
    assert epochs == list(range(4, model.n_iter + 1))
    assert model.visible_ == begun.visible_
    with pytest.raises(ValueError, match="other data"):
        model.fit(data[0] * 1.5, *data[1:], checkpoint=path)


def test_a_loaded_model_keeps_its_units_when_it_learns_more():
    (fresh, (X,)), path = released.READ_OTHERWISE["shares"](), file_of("2/shares-begun")
    assert fresh.partial_fit(X).visible_ == "gaussian"
    streamed = harmonium.load(path).partial_fit(X)
    warm = harmonium.load(path).set_params(warm_start=True).fit(X)
    assert (streamed.visible_, streamed.n_iter_) == ("bernoulli", 4)
    assert (warm.visible_, warm.n_iter_) == ("bernoulli", 11)
