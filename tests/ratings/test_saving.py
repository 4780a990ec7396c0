from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

import harmonium


def answers(model):
    return [*model.predict_ratings(0, range(41)), *model.recommend(1), *model.recommend_for({2: 4})]


def test_a_loaded_model_answers_alike(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = harmonium.load(tmp_path / "model")
    assert answers(loaded) == answers(model)
    assert (loaded.get_params(), loaded.history_) == (model.get_params(), model.history_)


def test_ids_of_mixed_kinds_are_saved(quick, tmp_path):
    quick().fit([("007", 1.5, 1), (7, ("a", 1), 2), (7, "=x", 3)]).save(tmp_path / "model")
    loaded = harmonium.load(tmp_path / "model")
    assert set(loaded.recommend("007")) == {("a", 1), "=x"}
    assert loaded.recommend(7).tolist() == [1.5]


def test_a_resumed_run_equals_an_unbroken_one(visible, split, quick, tmp_path):
    path, epochs = tmp_path / "checkpoint", []
    quick(visible=visible).fit(split[0], checkpoint=path, callback=lambda m: m.n_iter_ == 2)
    assert harmonium.load(path).n_iter_ == 2
    resumed = quick(visible=visible)
    resumed.fit(split[0], checkpoint=path, callback=lambda m: epochs.append(m.n_iter_))
    assert epochs == [3, 4]
    assert answers(resumed) == answers(quick(visible=visible).fit(split[0]))


def test_a_checkpoint_of_other_ratings_is_refused(train, quick, tmp_path):
    quick().fit(train, checkpoint=tmp_path / "checkpoint")
    with pytest.raises(ValueError, match="other data"):
        quick().fit(train[1:], checkpoint=tmp_path / "checkpoint")


def test_the_file_of_format_1_opens():
    """It is never written again."""
    model = harmonium.load(Path(__file__).parents[1] / "formats" / "recommender-1.safetensors")
    assert_allclose(model.predict_ratings("u1", [0, 1, 99]), [1.5, 4.5, 3.141949], rtol=1e-5)
    assert_array_equal(model.recommend_for({0: 4.5, 1: 1.5}, 3), [4, 10, 8])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_long_lists_stay_out_of_the_header(quick, tmp_path):
    names = [f"customer-é-{number:06}" for number in range(4000)]
    quick(n_iter=1).fit([(name, n % 7, n % 5) for n, name in enumerate(names)]).save(tmp_path / "m")
    assert int.from_bytes((tmp_path / "m").read_bytes()[:8], "little") < 5000
    assert harmonium.load(tmp_path / "m").users_.tolist() == names
