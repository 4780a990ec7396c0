import io
import json
from pathlib import Path

import pandas as pd
import pytest
from cli.conftest import in_an_empty_folder, refused, run  # noqa: F401
from numpy.testing import assert_allclose

import harmonium

# ruff: noqa: F811

TRAIN = "train ratings.csv --task recommend -o new --hidden 4 --epochs 3 --seed 0"


@pytest.fixture(autouse=True)
def files(in_an_empty_folder, train, gaussian):
    train.to_csv("ratings.csv", index=False)
    gaussian.save("model")


def table_in(result):
    return pd.read_csv(io.StringIO(result.out))


def test_training_gives_the_model_of_the_library(run, train):
    lines = (f"{row.user}::{row.item}::{row.rating}::964982703\n" for row in train.itertuples())
    Path("ratings.csv").write_text("".join(lines))
    assert "validation_rmse" in run(f"{TRAIN} --validation ratings.csv").out
    expected = harmonium.RBMRecommender(4, n_iter=3, random_state=0).fit(train)
    assert harmonium.load("new").score(train) == expected.score(train)


@pytest.mark.parametrize("flags", ["--visible implicit", "--columns user,1"])
def test_implicit_feedback(run, flags):
    run(f"{TRAIN} {flags}")
    assert list(json.loads(run("score new ratings.csv --json").out)) == ["ndcg", "rows"]
    assert list(table_in(run("recommend new 3 --ratings ratings.csv"))) == ["item", "score"]


def test_the_trial_gives_a_held_out_error_on_the_scale_of_the_ratings(run):
    found = dict(line.split() for line in run(TRAIN).out.splitlines())
    assert 0.5 < float(found["held_out_rmse"]) / float(found["training_rmse"]) < 2


def test_recommend_score_predict_and_info_agree_with_the_library(run, gaussian, train):
    top = table_in(run("recommend model 3 -n 4"))
    assert list(top.item) == list(gaussian.recommend(3, 4))
    assert_allclose(top.rating, gaussian.predict_ratings(3, top.item))
    assert json.loads(run("score model ratings.csv --json").out)["rmse"] == -gaussian.score(train)
    guesses = table_in(run("predict model ratings.csv"))
    assert_allclose(guesses.rating, gaussian.predict_ratings(train.user, train.item))
    facts = json.loads(run("info model --json").out)
    assert (facts["ratings"], facts["users"], facts["items"]) == (len(train), 80, 40)


def test_new_and_unknown_users(run, gaussian):
    Path("new.csv").write_text("user,item,rating\nann,0,5\nbob,2,1\nann,1,1\n")
    found = table_in(run("recommend model ann --ratings new.csv"))
    assert list(found.item) == list(gaussian.recommend_for({0: 5, 1: 1}))
    assert "no user 'ann'" in run("recommend model ann").err


def test_ids_cannot_run_as_formulas(run, quick):
    quick().fit([("a", "x", 1), ("b", "=1+1", 2)]).save("odd")
    assert run("recommend odd a").out.splitlines()[1].startswith("'=1+1,")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{TRAIN} --target rating", "use --columns"),
        (f"{TRAIN} --drop 0", "use --columns"),
        (f"{TRAIN} --columns user", "two or three"),
        (f"{TRAIN} --columns user,film", "'film'"),
        (f"{TRAIN} --algorithm pt", "--algorithm does not apply"),
        ("train ratings.csv -o new --columns 0,1", "needs --task recommend"),
        ("recommend model ann --ratings ratings.csv", "no line of user 'ann'"),
        ("recommend model 1 --ratings ratings.csv --columns 0,1", "Add a column"),
        ("recommend model 1 -o ratings.csv", "--force"),
        ("score model ratings.csv --method ais", "only to an RBM"),
        ("predict model ratings.csv --probabilities", "cannot"),
        ("transform model ratings.csv", "cannot"),
        ("reconstruct model ratings.csv", "cannot"),
        ("impute model ratings.csv", "cannot"),
        ("sample model -n 1", "cannot"),
        ("plot model -o pictures", "no pictures"),
    ],
)
def test_mistakes_get_one_line(refused, line, message):
    assert message in refused(line)


def test_lists_for_all_users_and_similar_items_agree_with_the_library(run, refused, gaussian):
    assert table_in(run("recommend model --all -n 2")).equals(gaussian.recommend_all(n=2))
    by_rating = table_in(run("recommend model 3 --rank-by rating"))
    assert list(by_rating.item) == list(gaussian.recommend(3, rank_by="rating"))
    assert list(table_in(run("similar model 7 -n 3")).item) == list(gaussian.similar_items(7, 3))
    for line in "recommend model", "recommend model 3 --all":
        assert "either USER" in refused(line, status=2)


def test_an_update_needs_force_to_replace_the_model(run, refused):
    Path("more.csv").write_text("item,user,rating\n2,ann,5\nnovel,ann,4\nnovel,3,2\n")
    assert "--force" in refused("update model more.csv -o model")
    run("update model more.csv -o model --force")
    updated = harmonium.load("model")
    assert (len(updated.users_), len(updated.items_)) == (81, 41)
