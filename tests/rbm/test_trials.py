"""Held-out rows choose the width, the penalty and the length of training."""

from unittest import mock

import numpy as np
import pytest
from samples import clusters, digits, same_weights

from harmonium import RBM
from harmonium._models.rbm import automatic, defaults, trials
from harmonium._training.config import UpdateBudget
from harmonium._training.monitor import Monitor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(defaults, "FULL_RUN", UpdateBudget(0, 240, 240))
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


@pytest.mark.parametrize("best_width", [4, 16, 256, 1024])
def test_the_width_whose_trial_scores_best_is_chosen(best_width, monkeypatch):
    def by_width(_, settings):
        score = -abs(np.log(settings.width / best_width))
        return trials._Trial(settings, np.full(40, score), 0.01)

    monkeypatch.setattr(trials._Trials, "run", by_width)
    model = RBM("auto", n_iter=1).fit(clusters())
    assert model.n_components_ == model.transform(clusters()).shape[1] == best_width


def test_ctrl_c_in_the_trials_leaves_a_model_and_a_warm_start_keeps_the_chosen_decay(monkeypatch):
    X = digits()[:300, 16:32]
    model = RBM(4, n_iter=1, weight_decay=0.123, warm_start=True).fit(X)
    assert model.set_params(weight_decay="auto").fit(X).weight_decay_ == 0.123

    stopped = RBM(4, random_state=0)
    monkeypatch.setattr(Monitor, "measure", mock.Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        stopped.fit(X)
    assert stopped.score(X) < 0
