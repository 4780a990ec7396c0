"""Held-out rows choose the width, the penalty and the length of training."""

import pytest
from samples import clusters, digits, same_weights

from harmonium import RBM
from harmonium._models.rbm import automatic, defaults, trials
from harmonium._training.config import UpdateBudget

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(defaults, "FULL_RUN", UpdateBudget(0, 400, 400))
    monkeypatch.setattr(trials, "_AIS_SIZE", (50, 64))


def test_a_formula_that_does_not_suit_the_data_is_overruled(monkeypatch):
    monkeypatch.setattr(defaults, "_PRIOR_PRECISION", 20.0)
    train, test = digits()[:300], digits()[300:]
    chosen = RBM(8, algorithm="pcd", random_state=0).fit(train)
    formula = RBM(8, n_iter=chosen.n_iter_, random_state=0).fit(train)
    assert chosen.weight_decay_ < formula.weight_decay_
    assert chosen.score(test) > formula.score(test)


def test_the_chosen_settings_give_the_same_model_and_a_resumed_run_keeps_them(
    tmp_path, monkeypatch
):
    X, path = digits()[:300, 16:32], tmp_path / "run"
    model = RBM(4, algorithm="pcd", random_state=0).fit(X)
    chosen = {"weight_decay": model.weight_decay_, "l1": model.l1_, "n_iter": model.n_iter_}
    assert same_weights(RBM(4, random_state=0, **chosen).fit(X), model)
    RBM(4, algorithm="pcd", random_state=0).fit(
        X, checkpoint=path, callback=lambda m: m.n_iter_ == 3
    )
    monkeypatch.setattr(automatic, "choose_settings", pytest.fail)
    assert same_weights(RBM(4, algorithm="pcd", random_state=0).fit(X, checkpoint=path), model)


def test_a_wide_model_that_would_memorise_is_made_narrower():
    train, test = clusters(100, 200), clusters(500, 200, seed=1)
    model = RBM("auto", weight_decay=0, n_iter=600, n_gibbs_steps=1, random_state=0).fit(train)
    assert model.n_components_ == model.transform(test).shape[1] <= 64
