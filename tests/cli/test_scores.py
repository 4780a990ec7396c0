"""The scores that `train` and `score` print say which rows they are of, and hide no failure."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from harmonium import load

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
CLASSIFY = "--task classify --target y --hidden 32 --pretrain-epochs 2 --seed 0 -o model"


def facts(result):
    return dict(line.split(maxsplit=1) for line in result.out.splitlines())


def save(name, n_rows, target, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 12))).add_prefix("x")
    table = X.assign(y=target(X, rng))
    table.to_csv(name, index=False)
    return X, table.y


def coin(X, rng):
    return rng.choice(["heads", "tails"], len(X))


def test_labels_that_were_learnt_by_heart_score_no_better_than_chance_elsewhere(run):
    save("data.csv", 60, coin)
    save("other.csv", 200, coin, seed=1)
    found = facts(run(f"train data.csv {CLASSIFY} --epochs 300 --validation other.csv"))
    assert float(found["training_accuracy"]) > 0.9
    assert found["validation_accuracy"] == facts(run("score model other.csv"))["accuracy"]
    assert float(found["validation_accuracy"]) < 0.5 + 4 * 0.5 / 200**0.5
    assert not {"accuracy", "held_out_accuracy"} & found.keys()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "metric", "target", "best", "error"),
    [
        ("classify", "accuracy", lambda X, rng: (X.x0 > 0) ^ (rng.random(len(X)) < 0.2), 0.8, 0.04),
        ("regress", "r2", lambda X, rng: 100 * (X.x0 + rng.normal(size=len(X))), 0.5, 0.06),
    ],
)
def test_the_search_gives_a_held_out_score_of_a_target(run, task, metric, target, best, error):
    save("data.csv", 600, target)
    found = facts(run(f"train data.csv {CLASSIFY} --task {task} --hidden 4"))
    assert float(found[f"held_out_{metric}"]) == pytest.approx(best, abs=3 * error)


@pytest.mark.slow
def test_the_held_out_likelihood_is_in_the_users_units(run):
    np.save("data.npy", 50 * np.random.default_rng(0).normal(size=(500, 2)))
    found = facts(run("train data.npy --set n_components=auto --epochs 30 --seed 0 -o model"))
    truth = -np.log(2 * np.pi * np.e * 50**2)
    assert float(found["held_out_log_likelihood"]) == pytest.approx(truth, abs=4 / 100**0.5)


@pytest.mark.slow
def test_a_tables_search_gives_a_held_out_likelihood(run):
    rng = np.random.default_rng(0)
    np.save("data.npy", rng.normal(size=(300, 2)) + rng.choice([-4, 4], (300, 1)))
    found = facts(run("train data.npy --hidden 4 --seed 0 -o model"))
    truth = -np.log(2 * np.pi * np.e) - np.log(2)  # one Gaussian has 1.05 less
    assert float(found["held_out_log_likelihood"]) == pytest.approx(truth, abs=4 / 60**0.5)


@pytest.mark.parametrize("edges", [[1.5], [0.0, 2.0]])
def test_score_shows_how_rare_classes_fare(run, edges):
    X, y = save("data.csv", 300, lambda X, rng: np.digitize(X.x0 + rng.normal(size=300), edges))
    run(f"train data.csv {CLASSIFY} --hidden 4 --epochs 10")
    model, found = load("model"), json.loads(run("score model data.csv --json").out)
    chances = model.predict_proba(X)
    area = roc_auc_score(y, chances if len(edges) > 1 else chances[:, 1], multi_class="ovr")
    assert found["roc_auc"] == pytest.approx(area)
    assert found["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(y, model.predict(X)))
    assert found["balanced_accuracy"] < found["accuracy"]

    X.assign(y=y)[y == 0].to_csv("one.csv", index=False)
    found = json.loads(run("score model one.csv --json").out)
    assert (found["roc_auc"], found["balanced_accuracy"]) == (None, found["accuracy"])
