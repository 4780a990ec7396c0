"""Held-out rows choose the width and the penalty, and more training keeps their choice."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from samples import clusters, digits, same_weights

import harmonium
from harmonium import RBM
from harmonium._common.process_group import SINGLE_PROCESS
from harmonium._training.checkpoint import Progress
from harmonium._training.monitor import Monitor
from harmonium._tuning import rbm_defaults, rbm_search
from harmonium._tuning.auto import UpdateBudget
from harmonium._tuning.search import Budget, Score, Search

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def short_runs(monkeypatch):
    monkeypatch.setattr(rbm_defaults, "FULL_RUN", UpdateBudget(0, 240, 240))
    monkeypatch.setattr(rbm_defaults, "_LONGER_WORK", 0)
    monkeypatch.setattr(rbm_search, "_AIS_RUNGS", (50, 50))


def walked(best, n_trials=20, error=0.01):
    """The value that the search ends at, and those that it tried."""
    tried = []

    def trial(value):
        tried.append(value)
        return Score(np.full(40, -abs(np.log(value / best))), error=error)

    run = SimpleNamespace(progress=Progress(0), group=SINGLE_PROCESS, save=None, held_out={})
    search = Search(1.0, trial, n_trials, run)
    search.walk(lambda value, factor: value * factor)
    return search.best, tried


def test_a_walk_goes_either_way_and_gives_up_at_its_first_loss():
    assert walked(16) == (16, [1, 4, 16, 64])
    assert walked(1 / 4) == (1 / 4, [1, 4, 1 / 4, 1 / 16])


def test_a_climb_takes_slight_gains_and_stops_at_a_loss():
    run = SimpleNamespace(progress=Progress(0), group=SINGLE_PROCESS, save=None, held_out={})
    scores = [0, 0.1, 0.2, 0.1, 9]
    search = Search(0, lambda index: Score(np.full(9, scores[index]), error=1), 20, run)
    search.climb([1, 2, 3, 4])
    assert search.best == 2


def test_the_formula_stands_unless_another_value_is_clearly_better():
    assert walked(16, error=1) == (1, [1, 4, 1 / 4])


def test_a_walk_ends_with_its_budget():
    assert walked(1e6, n_trials=3) == (16, [1, 4, 16])
    assert walked(1e6, n_trials=1) == (1, [])


def test_the_budget_has_no_cliff_and_is_a_small_share_of_a_large_fit():
    budgets = [Budget.beside(20_000, int(x), 20_000) for x in np.geomspace(1e2, 1e9, 200)]
    assert min(budget.n_trials for budget in budgets) >= 5
    lengths = np.array([budget.n_updates for budget in budgets])
    assert (lengths[1:] / lengths[:-1]).min() > 0.9
    assert np.prod(budgets[-1]) <= 0.15 * 20_000


def test_a_trial_keeps_to_its_budget_where_an_epoch_is_longer(monkeypatch):
    lengths = set()

    def note_length(rbm, *_):
        lengths.add(rbm.trained.n_updates)
        return Score(np.zeros(40))

    monkeypatch.setattr(rbm_search, "_score", note_length)
    monkeypatch.setattr(Budget, "beside", lambda *_: Budget(5, 7))
    RBM(4, algorithm="pcd", batch_size=10, random_state=0).fit(digits()[:300, 16:32])
    assert lengths == {7}


@pytest.mark.slow
def test_a_formula_that_does_not_suit_the_data_is_overruled(monkeypatch):
    monkeypatch.setattr(rbm_defaults, "_PRIOR_PRECISION", 20.0)
    train, test = digits()[:300], digits()[300:]
    chosen = RBM(8, algorithm="pcd", random_state=0).fit(train)
    formula = RBM(8, n_iter=chosen.n_iter_, random_state=0).fit(train)
    assert chosen.weight_decay_ < formula.weight_decay_
    assert chosen.score(test) > formula.score(test)


@pytest.mark.slow
def test_the_chosen_settings_give_the_same_model_and_a_resumed_run_keeps_them(tmp_path):
    X, path = digits()[:300, 16:32], tmp_path / "run"
    model = RBM(4, algorithm="pcd", random_state=0).fit(X)
    chosen = {"weight_decay": model.weight_decay_, "l1": model.l1_, "n_iter": model.n_iter_}
    assert same_weights(RBM(4, random_state=0, **chosen).fit(X), model)
    again = RBM(4, algorithm="pcd", random_state=0)
    again.fit(X, checkpoint=path, callback=lambda m: m.n_iter_ == 3)
    with mock.patch.object(rbm_search, "train", pytest.fail):
        assert same_weights(again.fit(X, checkpoint=path), model)


@pytest.mark.slow
def test_a_killed_search_resumes_without_repeating_a_trial(tmp_path):
    X, path, real = digits()[:300, 16:32], tmp_path / "run", rbm_search._score

    def fit(**options):
        return RBM(4, algorithm="pcd", random_state=0).fit(X, **options)

    def dying(*arguments):
        if scored.call_count == 3:
            raise MemoryError
        return real(*arguments)

    with mock.patch.object(rbm_search, "_score", side_effect=real) as scored:
        unbroken, n_trials = fit(), scored.call_count
    with mock.patch.object(rbm_search, "_score", side_effect=dying) as scored:
        with pytest.raises(MemoryError):
            fit(checkpoint=path)
        with pytest.raises(ValueError, match="no whole model"):
            harmonium.load(path)
        assert same_weights(fit(checkpoint=path), unbroken)
        assert scored.call_count == n_trials + 1


@pytest.mark.parametrize("best_width", [4, 16, 256, 1024])
def test_the_width_whose_trial_scores_best_is_chosen(best_width, monkeypatch):
    def by_width(rbm, *_):
        return Score(np.full(40, -abs(np.log(rbm.layouts[1].width / best_width))))

    monkeypatch.setattr(rbm_search, "_score", by_width)
    model = RBM("auto", n_iter=1).fit(clusters())
    assert model.n_components_ == model.transform(clusters()).shape[1] == best_width


def test_ctrl_c_in_the_search_leaves_a_model(monkeypatch):
    X, stopped = digits()[:300, 16:32], RBM(4, random_state=0)
    monkeypatch.setattr(Monitor, "measure", mock.Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        stopped.fit(X)
    assert stopped.score(X) < 0


def test_with_warm_start_an_interrupted_search_still_resumes(monkeypatch, tmp_path):
    X, score = digits()[:300, 16:32], Score(np.zeros(40))
    scored = mock.Mock(side_effect=[score, KeyboardInterrupt, *[score] * 20])
    monkeypatch.setattr(rbm_search, "_score", scored)
    model, unbroken = (RBM(4, algorithm="pcd", warm_start=True, random_state=0) for _ in range(2))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, checkpoint=tmp_path / "run")
    assert same_weights(model.fit(X, checkpoint=tmp_path / "run"), unbroken.fit(X))


@pytest.mark.parametrize("more", ["fit", "partial_fit"])
def test_more_training_keeps_the_penalty_and_the_likelihood(more):
    train, test = digits()[:1500], digits()[1500:]
    model = RBM(16, n_iter=150, weight_decay=0.00123, warm_start=True, random_state=0).fit(train)
    before, weights = model.score(test), model.components_
    getattr(model.set_params(weight_decay="auto", n_iter=1), more)(train)
    assert model.weight_decay_ == 0.00123
    assert not np.array_equal(model.components_, weights)
    assert model.score(test) > before - 0.02


@pytest.mark.parametrize("given", [{"early_stopping": True}, {"l1": 0.0}], ids=str)
def test_a_warm_start_keeps_the_penalty_beside_other_settings(given):
    model = RBM(4, n_iter=2, weight_decay=0.00123, warm_start=True, random_state=0, **given)
    model.fit(clusters()).set_params(weight_decay="auto").fit(clusters())
    assert model.weight_decay_ == 0.00123
