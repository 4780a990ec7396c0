"""Noticing a wrong model, at the end of `fit` and in `diagnose`, and what "auto" does about it."""

import json
import re
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pytest
from samples import digits, independent_score, quick, same_weights
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from harmonium import (
    DBM,
    DBN,
    RBM,
    DBNClassifier,
    RBMClassifier,
    RBMImputer,
    plot,
    read_data,
    sequences,
)
from harmonium._cli import main
from harmonium._estimators.base import fitted_of
from harmonium._models.rbm import reservoir
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._models.rbm.trajectory_tempering import TrajectoryLearner
from harmonium._sampling.temperatures import TemperatureLadder, annealing_betas
from harmonium._training.config import refuse_overflow
from harmonium._tuning import diagnosis, rbm_checks
from harmonium._tuning import rbm as tuning
from harmonium._tuning.auto import UpdateBudget
from harmonium._tuning.samples import Comparison, Fault, compare
from harmonium._units.layout import Layout
from harmonium.datasets import load_mnist_5k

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


def test_weights_say_which_shares_are_right():
    model, weights = by_hand([np.log(9), 0, 0, 0]), np.where(np.arange(400) < 100, 9, 1)
    assert "cluster" in model.diagnose(X).problems[0]
    assert model.diagnose(X, sample_weight=weights).problems == []


def test_equal_weights_do_not_make_a_few_rows_seem_many():
    model = by_hand([0, 0, 0, 0])
    assert model.diagnose(X[::3], sample_weight=0.5) == model.diagnose(X[::3])


def bits(n_rows, seed, shares=(1, 1, 1, 1), shift=0.0, pairing=0.9, repeats=60):
    """Four clusters in some columns, and 400 more columns that go in pairs."""
    rng = np.random.default_rng(seed)
    members = rng.choice(4, n_rows, p=np.divide(shares, sum(shares)))
    pairs = (rng.random((n_rows, 200)) < 0.5 + shift).repeat(2, axis=1)
    noise = rng.random((n_rows, 400)) < 0.5 + shift
    pairs = np.where(rng.random((n_rows, 400)) < pairing, pairs, noise)
    return np.hstack([np.eye(4).repeat(repeats, axis=1)[members], pairs]).astype(np.float32)


@pytest.mark.parametrize(
    ("first", "second", "repeats", "named"),
    [
        ({}, {}, 60, None),
        ({}, {}, 0, None),
        ({"shares": (4, 1, 1, 1)}, {"shares": (1, 4, 1, 1)}, 60, "Two runs of the sampler"),
        ({"shares": (4, 1, 1, 1)}, {"shares": (4, 1, 1, 1)}, 60, "A cluster"),
        ({"shift": 0.25}, {"shift": 0.25}, 0, "means"),
        ({"pairing": 0}, {"pairing": 0}, 0, "Pairs of columns"),
    ],
)
def test_each_figure_of_the_samples_can_raise_a_problem(first, second, repeats, named):
    rows, *runs = (bits(2000, i, repeats=repeats, **x) for i, x in enumerate([{}, first, second]))
    found = compare(rows, runs, Layout.uniform("bernoulli", rows.shape[1]), 8, 0)
    texts = " ".join(fault.text for fault in found.faults if fault.severity > 1)
    assert named in texts if named else not texts


def test_a_small_cluster_that_is_lost_is_named():
    runs = [bits(1000, seed, (0, 1, 1, 1), repeats=10)[:, :40] for seed in (1, 2)]
    rows = bits(2000, 0, (7, 31, 31, 31), repeats=10)[:, :40]
    fault = compare(rows, runs, Layout.uniform("bernoulli", 40), 8, 0).fault
    assert re.match("A cluster that holds [678]% of the rows gets 0%", fault.text)


def test_samples_without_the_correlation_are_named():
    rng = np.random.default_rng(0)
    rows, *runs = (rng.normal(size=(2000, 30)).astype(np.float32) for _ in range(3))
    rows += 0.5 * rng.normal(size=(2000, 1)).astype(np.float32)
    found = compare(rows, runs, Layout.uniform("gaussian", 30), 8, 0)
    assert found.figures["lost_variance"] == pytest.approx(1, abs=0.1)
    assert any(x.severity > 1 and "too few hidden states" in x.text for x in found.faults)


AUTO = {"learning_rate": "auto", "optimizer": "auto", "momentum": "auto"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_rows", "flaw", "advice", "fix"),
    [
        (1200, {"optimizer": "rmsprop", "learning_rate": 5.0}, "too high", AUTO),
        (1200, {"learning_rate": 1e-5}, "too low", AUTO),
        (1200, {"learning_rate": 0.49, "batch_size": 2, "n_iter": 10}, "constant", AUTO),
        (1200, {"n_iter": 1, "batch_size": 600}, "raise n_iter", {"n_iter": 200}),
        (1200, {"weight_decay": 0.3}, "Lower weight_decay", {"weight_decay": "auto"}),
        (1200, {"n_components": 1}, "raise the number of hidden", {"n_components": 14}),
        (40, {"weight_decay": 0.0, "n_iter": 400}, "train it on more", {"n_iter": 30}),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_following_the_advice_helps(n_rows, flaw, advice, fix):
    train, test = digits()[:n_rows], digits()[1200:]
    with warnings.catch_warnings(action="ignore"):
        flawed = quick(**{"n_components": 14, "n_iter": 30, "batch_size": 40, **flaw}).fit(train)
        mended = clone(flawed).set_params(**fix).fit(digits()[:1200])
    assert advice in " ".join(flawed.diagnose(test).problems)
    assert advice not in " ".join(mended.diagnose(test).problems)
    assert mended.score(test) > flawed.score(test) + 0.5


@pytest.mark.slow
def test_the_harm_of_cd_is_named_and_persistent_chains_mend_it(monkeypatch):
    monkeypatch.setattr(TemperatureLadder, "rungs", lambda _, n: annealing_betas(min(n, 200)))
    monkeypatch.setattr(diagnosis, "_N_SAMPLES", 128)
    images = load_mnist_5k()[0][:2000]
    flawed = RBM(64, algorithm="cd", learning_rate=0.1, momentum=0.9, n_iter=30, random_state=0)
    mended = clone(flawed).set_params(algorithm="pcd", **AUTO)
    with warnings.catch_warnings(action="ignore"):
        before, after = (model.fit(images).diagnose(images) for model in (flawed, mended))
    assert "use algorithm='pcd'" in before.problems[0]
    assert after.pair_correlation > before.pair_correlation + 0.2
    assert after.problems == []


@pytest.mark.slow
def test_a_model_that_one_gaussian_beats_is_named_and_a_full_covariance_helps():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 1)) + 0.01 * rng.normal(size=(400, 4))
    with pytest.warns(ConvergenceWarning, match="one Gaussian.*covariance_type='full'"):
        before = RBM(4, covariance_type="diag", n_iter=200, random_state=0).fit(rows)
    after = clone(before).set_params(covariance_type="full").fit(rows)
    assert "covariance_type='full'" in " ".join(before.diagnose(rows).problems)
    assert after.diagnose(rows).problems == []
    assert after.score(rows) > before.score(rows) + 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        RBMImputer(8, n_iter=100),
        RBMClassifier(8, objective="generative", n_iter=100),
        DBN((8, 8), rbm=RBM(n_iter=100), n_wake_sleep_iter=1),
        DBNClassifier((8, 8), rbm=RBM(n_iter=100), fine_tune="wake_sleep", n_iter=1),
        DBM((8, 8), rbm=RBM(n_iter=5), n_iter=100),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_samples_of_larger_models_are_checked_too(model, monkeypatch):
    real = rbm_checks.compare

    def without_a_cluster(rows, runs, *others):
        return real(rows, [x[x[:, :10].sum(axis=1) < 5] for x in runs], *others)

    monkeypatch.setattr(rbm_checks, "compare", without_a_cluster)
    with pytest.warns(ConvergenceWarning, match="of the rows gets [0-4]%.*Raise n_iter"):
        model.set_params(random_state=0).fit(X, np.arange(400) // 100)


def test_the_neighbor_ratio_tells_copies_from_new_rows():
    rows = (np.random.default_rng(0).random((100, 40)) < 0.5).astype(float)
    assert diagnosis._neighbor_ratio(rows, rows[::-1]) == 0
    assert diagnosis._neighbor_ratio(rows[:50], rows[50:]) == pytest.approx(1, abs=0.05)
    assert diagnosis._neighbor_ratio(rows[:3].repeat(9, axis=0), rows) is None


def test_a_penalty_that_erases_most_units_brings_a_warning():
    with pytest.warns(ConvergenceWarning, match=r"erased \d+ of 12 hidden units. Lower l1=0.02"):
        model = quick(12, l1=0.02, n_iter=30).fit(X)
    assert any("erased" in problem for problem in model.diagnose(X).problems)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("hidden", "may_temper"), [("bernoulli", True), ("relu", False)])
def test_tempering_is_advised_only_where_it_is_allowed(hidden, may_temper, monkeypatch):
    lost = Comparison({}, [Fault(2, "A cluster is lost.", is_of_modes=True)])
    monkeypatch.setattr(rbm_checks, "compare_roughly", lambda *_: lost)
    monkeypatch.setattr(rbm_checks, "check_gaussian", lambda *_: [])
    model = RBM(4, visible="gaussian", hidden=hidden, covariance_type="diag", n_iter=80)
    with pytest.warns(ConvergenceWarning, match="A cluster is lost") as caught:
        model.set_params(random_state=0).fit(X)
    assert ("ptt" in str(caught[-1].message)) == may_temper


def test_one_column_is_not_expected_to_beat_independent_columns():
    model = RBM.from_parameters([[0.0]], [0.05], [0.0])
    found = model.diagnose(np.arange(400)[:, None] % 2)
    assert found.gain < 0
    assert found.problems == []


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
    for name in "choose_settings", "lengthened":
        monkeypatch.setattr(tuning, name, lambda settings, *_: settings)
    monkeypatch.setattr(
        UpdateBudget, "n_epochs", lambda _, n_iter, *more: 160 if n_iter == "auto" else n_iter
    )


@pytest.fixture
def losing_it_for_good(losing_a_cluster, monkeypatch):
    monkeypatch.setattr(tuning, "balanced", lambda rbm, *_: rbm)


@pytest.mark.slow
def test_a_lost_cluster_gets_its_weight_back_also_after_a_resume(losing_a_cluster, tmp_path):
    with warnings.catch_warnings(action="error"):
        model, again = (
            RBM(8, n_iter=100, random_state=0).fit(X, checkpoint=tmp_path / "run") for _ in range(2)
        )
    assert (model.algorithm_, model.diagnose(X).problems) == ("pcd", [])
    assert same_weights(model, again)


@pytest.mark.slow
def test_auto_turns_to_trajectory_tempering_and_resumes_there(losing_it_for_good, tmp_path):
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


@pytest.mark.slow
def test_ctrl_c_in_the_retraining_leaves_the_first_model_also_after_a_resume(
    losing_it_for_good, tmp_path
):
    def interrupt(model):
        if model.algorithm_ == "ptt":
            raise KeyboardInterrupt

    for _ in range(2):
        model = RBM(8, random_state=0)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, callback=interrupt, checkpoint=tmp_path / "run")
        assert (model.algorithm_, model.n_iter_) == ("pcd", 160)


@pytest.mark.parametrize("cause", ["callback", "overflow"])
def test_a_retraining_that_ends_early_leaves_the_first_model(
    losing_it_for_good, cause, monkeypatch
):
    def overflow(learner, *_):
        refuse_overflow(np.array(np.inf), learner.config)

    if cause == "overflow":
        monkeypatch.setattr(TrajectoryLearner, "step", overflow)
    with pytest.warns(ConvergenceWarning, match="of the rows gets 0%"):
        model = RBM(8, random_state=0).fit(X, callback=lambda model: model.algorithm_ == "ptt")
    assert (model.algorithm_, model.n_iter_) == ("pcd", 160)


@pytest.mark.parametrize("chosen", [{"algorithm": "pcd"}, {"n_iter": 100}], ids=str)
def test_a_run_that_the_user_chose_is_kept_with_a_warning(losing_it_for_good, chosen):
    with pytest.warns(ConvergenceWarning, match="of the rows gets 0%.*algorithm='ptt'"):
        assert RBM(8, random_state=0, **chosen).fit(X).algorithm_ == "pcd"


@pytest.mark.slow
def test_a_sequence_family_gets_no_spurious_mode(data_folder):
    """Without chains that start again at rows, one row of gaps lay 55 nats below every chain."""
    family = read_data(data_folder / "proteins" / "rf00379.fasta.gz")
    model = RBM(100, hidden="drelu", random_state=1)
    model.fit(family, sample_weight=sequences.sequence_weights(family))
    of_chains = model.free_energy(model.gibbs(family[:300], 50, random_state=0))
    assert model.free_energy(family).min() > of_chains.min() - 25
    assert fitted_of(model).is_bent


@pytest.mark.slow
def test_the_genomes_lose_a_population_to_persistent_chains_and_fit_says_so(data_folder):
    genomes = np.load(data_folder / "genomes" / "genomes805.npz")["train"]
    with pytest.warns(ConvergenceWarning, match="algorithm='ptt'"):
        RBM(20, n_iter=20, random_state=0).fit(genomes)
