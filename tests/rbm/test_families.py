"""Real values, spins and categories, in the user's own units and labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import has_mean
from samples import clusters, quick, table
from scipy import stats
from sklearn.datasets import load_digits

import harmonium
from harmonium._data.tails import Tails

TABLE = table()
REAL = TABLE[["grams", "metres"]].to_numpy()


def independent_gaussians(X):
    return stats.norm.logpdf(X, X.mean(axis=0), X.std(axis=0)).sum(axis=1).mean()


@pytest.fixture(scope="module")
def mixed():
    return quick(n_iter=160).fit(TABLE)


@pytest.mark.parametrize(
    ("X", "family"),
    [
        (clusters(), "bernoulli"),
        (255 * clusters(), "bernoulli"),
        (2 * clusters() - 1, "spin"),
        (16 * clusters(), "gaussian"),
        (pd.DataFrame(clusters()).map(str), "categorical"),
    ],
)
def test_auto_picks_the_family_and_learns(X, family):
    model = quick().fit(X)
    assert model.visible_ == family
    assert np.shape(model.sample(2)) == (2, 12)


@pytest.mark.parametrize("hidden", ["bernoulli", "spin", "gaussian", "relu", "drelu"])
def test_every_hidden_family_beats_independent_columns(hidden):
    model = quick(2, hidden=hidden, optimizer="rmsprop", learning_rate=0.02, n_iter=50).fit(REAL)
    log_z = model.log_partition(n_temperatures=300).value
    assert -model.free_energy(REAL).mean() - log_z > independent_gaussians(REAL) + 0.3


def test_the_density_integrates_to_one_in_the_users_units(monkeypatch):
    # No grid holds the heavy tails of a warped column, so they have a test of their own.
    monkeypatch.setattr(Tails, "around", lambda *_: Tails())
    model = quick(3).fit(REAL)
    grams, metres = np.linspace(-4000, 12_000, 300), np.linspace(-0.04, 0.14, 300)
    grid = np.stack(np.meshgrid(grams, metres), axis=-1).reshape(-1, 2)
    area = np.diff(grams)[0] * np.diff(metres)[0]
    assert np.exp(model.score_samples(grid)).sum() * area == pytest.approx(1, abs=1e-4)


def test_rescaling_a_column_changes_only_the_units():
    first, second = quick().fit(REAL), quick().fit(REAL * [1, 1024])
    assert second.score(REAL * [1, 1024]) == pytest.approx(first.score(REAL) - np.log(1024))
    assert_allclose(second.reconstruct(REAL * [1, 1024]), first.reconstruct(REAL) * [1, 1024])
    assert_allclose(second.visible_variance_, first.visible_variance_ * [1, 1024**2])


def test_a_row_alone_is_scaled_as_it_is_among_the_others(mixed):
    assert_allclose(mixed.transform(TABLE[7:8]), mixed.transform(TABLE)[7:8])
    assert_allclose(mixed.score_samples(TABLE[7:8]), mixed.score_samples(TABLE)[7:8])


def test_draws_of_a_table_have_its_types_and_its_dependence(mixed):
    drawn = mixed.sample(1000, random_state=0)
    assert drawn.dtypes.equals(TABLE.dtypes)
    assert list(mixed.visible_.values()) == ["gaussian", "gaussian", "categorical", "bernoulli"]
    assert ((drawn.grams > 4000) == (drawn.home == "north")).mean() > 0.9
    # As many draws as rows: the model's error is then within that of sampling.
    assert has_mean(drawn.grams[: len(TABLE)], TABLE.grams.mean())


def test_a_mixed_model_comes_back_whole(mixed, tmp_path):
    mixed.save(tmp_path / "model")
    copy = harmonium.load(tmp_path / "model")
    assert copy.sample(5, random_state=1).equals(mixed.sample(5, random_state=1))
    assert copy.reconstruct(TABLE).equals(mixed.reconstruct(TABLE))


@pytest.mark.slow
def test_constant_columns_and_unused_categories_stay_finite():
    home = pd.Categorical(TABLE.home, ["north", "south", "west", "unused"])
    frame = TABLE.assign(home=home, seven=7.5, zero=0, same="x")
    model = quick(n_iter=100).fit(frame)
    assert np.isfinite(model.score_samples(frame)).all()
    assert model.visible_variance_[4] > 0
    assert model.sample(50, random_state=0).seven.mean() == pytest.approx(7.5, abs=0.1)


@pytest.mark.slow
def test_digits_from_0_to_16_give_a_useful_model():
    X = load_digits().data
    model = quick(16, n_iter=10).fit(X)
    assert model.reconstruction_error(X) < 0.6 * X.var(axis=0).sum()


@pytest.mark.parametrize("hidden", ["gaussian", "relu", "drelu"])
def test_weights_that_make_z_infinite_are_an_error(hidden):
    model = quick(2, hidden=hidden).fit(REAL)
    model.components_ = np.full((2, 2), 30.0)
    with pytest.raises(ValueError, match="too large for Z to be finite"):
        model.score(REAL)


@pytest.mark.parametrize(
    ("visible", "frame", "message"),
    [
        ("spin", TABLE[["grams"]], "row 0, column 'grams'. Spin units"),
        ("gaussian", TABLE, "Column 'home' of X is not numeric"),
        ({"weight": "gaussian"}, TABLE, "the column 'weight', which X lacks"),
        ("auto", TABLE.assign(id=TABLE.index.map("n{}".format)), "'id' .* like an ID"),
        ("auto", TABLE.astype({"grams": str}), "'grams' holds numbers as text"),
        ("auto", TABLE.assign(day=pd.Timestamp(0)), "'day' holds dates"),
    ],
)
def test_a_column_that_does_not_suit_its_family_is_named(visible, frame, message):
    with pytest.raises(ValueError, match=message):
        quick(visible=visible).fit(frame)


def test_an_unseen_category_is_named(mixed):
    with pytest.warns(UserWarning, match="'home' of X has 'east' in row 0"):
        mixed.transform(TABLE.assign(home="east"))
