"""Missing cells and doubtful columns, through the public methods."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Oracle, follows
from samples import DEEP, answers, clusters, data_for, from_oracle, hidden, quick, quick_deep, table
from scipy import sparse

from harmonium import DBN, RBM, DBNRegressor

nan = np.nan
ORACLE = Oracle.random(5, 3)
ROW = np.array([[1, nan, 0, nan, nan]])
FITS = (np.isnan(ROW) | (ORACLE.v == ROW)).all(axis=1)


@pytest.fixture(scope="module")
def animals():
    return quick(16, n_iter=60).fit(hidden(table()))


def test_answers_for_a_row_with_gaps_are_sums_over_its_completions():
    model, joint = from_oracle(ORACLE), ORACLE.joint[FITS]
    assert_allclose(model.score_samples(ROW), np.log(joint.sum()))
    assert_allclose(model.free_energy(ROW), -np.log(joint.sum()) - ORACLE.log_z)
    assert_allclose(model.transform(ROW)[0], joint.sum(axis=0) @ ORACLE.h / joint.sum())
    assert_allclose(model.complete(ROW)[0], joint.sum(axis=1) @ ORACLE.v[FITS] / joint.sum())


@pytest.mark.parametrize("given", [ROW, ROW[0], [1, None, 0, None, None], {0: 1, 2: 0}])
def test_samples_follow_the_distribution_given_some_cells(given):
    samples = from_oracle(ORACLE).sample(3000, given=given, random_state=0)
    assert (samples[:, [0, 2]] == [1, 0]).all()
    assert follows(samples[:, [1, 3, 4]], ORACLE.p_v[FITS] / ORACLE.p_v[FITS].sum())


def test_chains_from_a_row_with_gaps_start_at_draws_of_them():
    states = from_oracle(ORACLE).hidden_states(ROW.repeat(3000, axis=0), random_state=0)
    assert follows(states, ORACLE.joint[FITS].sum(axis=0) / ORACLE.joint[FITS].sum())


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["pcd", "cd", "pt"])
def test_training_with_gaps_learns_the_whole_rows_and_not_zeros(algorithm):
    X, test = clusters(600), clusters(seed=1)
    models = [quick(algorithm=algorithm, n_iter=15, n_gibbs_steps=2).fit(x) for x in (X, hidden(X))]
    as_zeros = quick(n_iter=15).fit(np.nan_to_num(hidden(X)))
    whole, gappy = (model.score(test) for model in models)
    assert whole - gappy < (whole - as_zeros.score(test)) / 2


@pytest.mark.slow
def test_the_container_of_the_gaps_does_not_matter():
    X = hidden(clusters(60))
    frame = pd.DataFrame(X)
    others = sparse.csr_array(X), frame.astype("Int64"), frame.astype(object).where(X == X, None)
    model = quick(n_iter=12).fit(X)
    for other in others:
        assert_array_equal(quick(n_iter=12).fit(other).components_, model.components_)
        assert_allclose(model.transform(other), model.transform(X), atol=1e-6)


@pytest.mark.slow
def test_a_rows_result_does_not_depend_on_the_others(animals):
    X = hidden(table(30, seed=1), 0.4)
    assert 0 < X.isna().any(axis=1).sum() < len(X)
    singly = pd.concat(animals.complete(X[row : row + 1]) for row in range(len(X)))
    pd.testing.assert_frame_equal(singly.infer_objects(), animals.complete(X))
    for method in animals.transform, animals.score_samples:
        alone = np.concatenate([method(X[row : row + 1]) for row in range(len(X))])
        assert_allclose(alone, method(X), atol=1e-5)


def test_the_likelihood_of_the_observed_cells_is_in_the_users_units(animals):
    grams = np.linspace(1000, 7000, 601)
    rows = table(1).iloc[[0] * len(grams)].assign(grams=grams)
    summed = np.log(np.trapezoid(np.exp(animals.score_samples(rows)), grams))
    assert animals.score(table(1).assign(grams=nan)) == pytest.approx(summed, abs=0.15)
    assert animals.score(hidden(table(1), 1)) == pytest.approx(0, abs=0.3)


def test_samples_keep_the_given_cells_and_suit_them(animals):
    samples = animals.sample(200, given={"home": "north", "metres": 0.061}, random_state=0)
    assert samples.dtypes.equals(table().dtypes)
    assert (samples[["home", "metres"]] == ["north", 0.061]).all(axis=None)
    assert samples["grams"].median() > 4500
    assert animals.sample(2, given=table().iloc[0]).equals(
        table().iloc[[0, 0]].reset_index(drop=True)
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [({"weight": 1}, "'weight', which is no column"), (table(2), "one row"), ([1, 2], "one row")],
)
def test_a_bad_given_row_is_refused(animals, given, message):
    with pytest.raises(ValueError, match=message):
        animals.sample(given=given)


def test_an_unseen_category_counts_as_missing_and_is_kept(animals):
    X = table(3).assign(home=["moon", "north", "moon"], grams=[nan, 1, 2])
    with pytest.warns(UserWarning, match=r"'home'.*'moon' in row 0.*2 in all"):
        features, completed = animals.transform(X), animals.complete(X)
    assert_array_equal(features, animals.transform(X.replace("moon", nan)))
    assert completed["home"].equals(X["home"])


def test_spins_with_gaps_are_learnt_filled_and_drawn():
    truth = 2 * clusters() - 1
    X = hidden(truth)
    model = quick().fit(X)
    assert model.visible_ == "spin"
    ours, modes = (
        (np.sign(fills) == truth)[np.isnan(X)].mean()
        for fills in (model.complete(X), np.nanmean(X, axis=0))
    )
    assert ours > modes + 0.1
    samples = model.sample(100, given={0: -1}, random_state=0)
    assert (samples[:, 0] == -1).all()
    assert set(samples.ravel()) == {-1, 1}


def test_reconstruction_error_counts_the_observed_cells():
    X = hidden(clusters(40))
    model = quick(n_iter=20).fit(X)
    expected = np.nansum((model.reconstruct(X) - X) ** 2, axis=1).mean()
    assert model.reconstruction_error(X) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["pseudo_log_likelihood", "kl_divergence"])
def test_a_method_that_needs_whole_rows_says_so(method):
    with pytest.raises(ValueError, match=r"NaN in row 0, column 1\. .* needs whole rows"):
        getattr(from_oracle(ORACLE), method)(ROW)


def test_a_column_without_values_is_named():
    with pytest.raises(ValueError, match=r"'empty' of X has only missing values"):
        quick().fit(table().assign(empty=nan))


@pytest.mark.slow
def test_early_stopping_and_streams_take_gaps():
    X = hidden(table())
    model = quick(early_stopping=True).fit(X).partial_fit(X[:5].assign(home=nan, grams=nan))
    assert np.isfinite(model.history_["val_pseudo_log_likelihood"][:-1]).all()
    assert np.isfinite(model.components_).all()


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([f"user{n}" for n in range(300)], "an ID or free text"),
        ([f"2024-03-{n % 28 + 1:02}" for n in range(300)], "dates"),
        ([f"{n % 28 + 1}/3/2024 10:00" for n in range(300)], "dates"),
        (pd.date_range("2024", periods=300), "dates"),
    ],
)
def test_a_column_that_is_no_feature_is_named(column, message):
    with pytest.raises(ValueError, match=f"'extra' .*{message}"):
        quick().fit(table().assign(extra=column))


@pytest.mark.slow
@pytest.mark.parametrize(("name", "step"), [("number", 1), ("userId", 997)])
def test_numbered_ids_get_a_warning_that_visible_settles(name, step, recwarn):
    X = table().assign(**{name: step * np.arange(300)})
    quick(visible={name: "gaussian"}).fit(X)
    assert not recwarn
    with pytest.warns(UserWarning, match=f"'{name}' .* like an ID"):
        quick().fit(X)


@pytest.mark.parametrize("model", [RBM(10**9), DBN((10**5, 10**5))])
def test_a_huge_model_is_refused(model):
    with pytest.raises(ValueError, match="weights, and the limit is"):
        model.fit(clusters())


LONGER = {"dbn": {"rbm__n_iter": 90}}  # the quick one underfits, even without gaps
VARIANTS = [("backprop", {"pretrain": False}), ("hybrid", {"objective": "discriminative"})]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "params"), [*((kind, LONGER.get(kind, {})) for kind in DEEP), *VARIANTS]
)
def test_every_deep_model_learns_and_answers_with_gaps(kind, params):
    X, y = data_for(kind)
    model = quick_deep(kind, **params).fit(hidden(X), y)
    if hasattr(model, "predict"):
        assert model.score(hidden(X, seed=1), y) > 0.85
    else:
        assert model.reconstruction_error(X) < 0.6 * X.var(axis=0).sum()
    row = X[:1].copy()
    ends = [answers(model, np.c_[[[bit]], row[:, 1:]]) for bit in (0, 1)]
    row[0, 0] = nan
    assert (abs(answers(model, row) - sum(ends) / 2) <= abs(ends[0] - ends[1]) / 2 + 1e-9).all()


def test_one_rbm_classifies_a_row_with_gaps_exactly():
    X, y = data_for("hybrid")
    model = quick_deep("hybrid").fit(X, y)
    row = np.r_[X[0, :6] * nan, X[0, 6:]]
    joint = np.exp(model.layers_[0].score_samples([[*row, label] for label in range(3)]))
    assert_allclose(model.predict_proba([row])[0], joint / joint.sum(), atol=1e-9)


def test_a_networks_bound_with_gaps_is_below_the_sum_over_completions():
    X = data_for("dbn")[0]
    model, rows = quick_deep("dbn").fit(X), X[[0, 0, 0]]
    rows[:, 0] = 0, 1, nan
    off, on, either = model.log_likelihood_bound(rows)
    assert np.logaddexp(off, on) - 0.1 < either <= np.logaddexp(off, on) + 1e-9


@pytest.mark.slow
def test_a_mixed_table_with_gaps_in_every_input_trains_a_regressor():
    X, y = hidden(table().drop(columns="grams")), table()["grams"]
    model = DBNRegressor((16,), rbm=quick(), n_iter=30, random_state=0)
    model.fit(X[:100], y[:100], X_unlabeled=X[100:200], X_val=X[200:], y_val=y[200:])
    assert model.score(X[200:], y[200:]) > 0.7
