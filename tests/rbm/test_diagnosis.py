"""Noticing a wrong model, at the end of `fit` and in `diagnose`, and what "auto" does about it."""

import json
import re
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
from samples import independent_score, quick, same_weights
from sklearn.exceptions import ConvergenceWarning

from harmonium import RBM, plot
from harmonium._cli import main
from harmonium._estimators.base import fitted_of
from harmonium._models.rbm import reservoir
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._tuning import diagnosis
from harmonium._tuning import rbm as automatic
from harmonium._tuning.auto import UpdateBudget

PATTERNS = np.eye(4).repeat(10, axis=1)
X = np.abs(PATTERNS.repeat(100, axis=0) - (np.random.default_rng(0).random((400, 40)) < 0.02))


def by_hand(log_weights):
    """A unit for each pattern, which turns the others off, and which has this weight."""
    weights = np.where(np.resize(PATTERNS, (len(log_weights), 40)), 7.8, -8.0)
    own = np.logaddexp(0, weights[0] - 3.9).sum() - 40 * np.logaddexp(0, -3.9)
    return RBM.from_parameters(weights, np.full(40, -3.9), 12 - own + np.array(log_weights))


def test_a_sound_model_has_no_problems():
    model = by_hand([0, 0, 0, 0])
    found = model.diagnose(X)
    assert found.problems == []
    assert found.total_variation < 0.15
    assert found.pair_correlation > 0.95
    assert found.gain == pytest.approx(model.score(X) - independent_score(X, X), abs=1e-3)
    assert repr(found).endswith("No problems found.")


def test_a_lost_cluster_is_named_by_the_library_the_command_and_the_picture(tmp_path, capsys):
    model = by_hand([-8, 0, 0, 0])
    (problem,) = model.diagnose(X).problems
    assert re.match("A cluster that holds 2[0-9]% of the rows gets 0% of the model's", problem)

    model.save(tmp_path / "model")
    np.save(tmp_path / "X.npy", X)
    assert main(["diagnose", str(tmp_path / "model"), str(tmp_path / "X.npy"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["problems"] == [problem]

    rows, samples = (x.get_offsets() for x in plot.projection(model, X).collections)
    plt.close("all")
    assert (len(rows), len(samples)) == (400, 1000)


def test_a_collapse_to_few_hidden_states_is_named():
    problems = by_hand([-80, -80, 0, 0, *[-99] * 8]).diagnose(X).problems
    assert any("too few hidden states" in problem for problem in problems)


def test_the_neighbor_ratio_tells_copies_from_new_rows():
    rows = (np.random.default_rng(0).random((100, 40)) < 0.5).astype(float)
    assert diagnosis._neighbor_ratio(rows, rows[::-1]) == 0
    assert diagnosis._neighbor_ratio(rows[:50], rows[50:]) == pytest.approx(1, abs=0.05)
    assert diagnosis._neighbor_ratio(rows[:3].repeat(9, axis=0), rows) is None


def test_a_penalty_that_erases_most_units_brings_a_warning():
    with pytest.warns(ConvergenceWarning, match=r"erased \d+ of 12 hidden units. Lower l1=0.02"):
        model = quick(12, l1=0.02, n_iter=30).fit(X)
    assert any("erased" in problem for problem in model.diagnose(X).problems)


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="at least 100 rows"):
        by_hand([0, 0, 0, 0]).diagnose(X[:99])


@pytest.fixture
def losing_a_cluster(monkeypatch):
    """Persistent chains give a model that has lost one, and every run is short."""
    after, lost = FittedRBM.after, fitted_of(by_hand([-8, 0, 0, 0, *[-99] * 4])).parameters
    monkeypatch.setattr(reservoir, "_SIZES", (1000, 1000))

    def spoilt(start, snapshot):
        if start.trained.config.algorithm == "pcd":
            snapshot = snapshot._replace(parameters=lost)
        return after(start, snapshot)

    monkeypatch.setattr(FittedRBM, "after", spoilt)
    monkeypatch.setattr(automatic, "choose_settings", lambda settings, *_: settings)
    monkeypatch.setattr(
        UpdateBudget, "n_epochs", lambda _, n_iter, *more: 160 if n_iter == "auto" else n_iter
    )


@pytest.mark.slow
def test_auto_turns_to_trajectory_tempering_and_resumes_there(losing_a_cluster, tmp_path):
    def fit(**options):
        return RBM(8, random_state=0).fit(X, **options)

    with warnings.catch_warnings(action="error"):
        model = fit()
    assert (model.algorithm_, model.diagnose(X).problems) == ("ptt", [])
    with warnings.catch_warnings(action="ignore"):
        fit(
            checkpoint=tmp_path / "run", callback=lambda m: m.algorithm_ == "ptt" and m.n_iter_ == 9
        )
    assert same_weights(fit(checkpoint=tmp_path / "run"), model)


@pytest.mark.parametrize("chosen", [{"algorithm": "pcd"}, {"n_iter": 100}], ids=str)
def test_a_run_that_the_user_chose_is_kept_with_a_warning(losing_a_cluster, chosen):
    with pytest.warns(ConvergenceWarning, match="of the rows gets 0%.*algorithm='ptt'"):
        assert RBM(8, random_state=0, **chosen).fit(X).algorithm_ == "pcd"


@pytest.mark.slow
def test_the_genomes_lose_a_population_to_persistent_chains_and_fit_says_so(data_folder):
    genomes = np.load(data_folder / "genomes" / "genomes805.npz")["train"]
    with pytest.warns(ConvergenceWarning, match="algorithm='ptt'"):
        RBM(20, n_iter=20, random_state=0).fit(genomes)
