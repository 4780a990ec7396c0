"""A `BoltzmannMachine` of an alignment."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from harmonium import BoltzmannMachine, plot, sequences
from harmonium._cli import main


@pytest.fixture(scope="module", params=[0, 2])
def potts(request, family):
    weights = sequences.sequence_weights(family)
    model = BoltzmannMachine(request.param, n_iter=40, random_state=0)
    return model.fit(family, sample_weight=weights)


def test_the_paired_sites_have_the_best_contact_score(potts, family, monkeypatch):
    scores = sequences.contact_scores(potts, family)
    assert np.unravel_index(scores.argmax(), scores.shape) == (1, 7)
    monkeypatch.setattr("harmonium._common.blocks.BLOCK_CELLS", 1)
    assert_allclose(sequences.contact_scores(potts, family), scores, atol=1e-9)


def test_couplings_give_a_double_mutants_epistasis(potts, family):
    one, other, both = sequences.mutation_effects(potts, family, ["D26E", "K33R", "D26E:K33R"])
    (d, e, k, r), J = (
        map(potts.categories_[family.columns[1]].index, "DEKR"),
        sequences.couplings(potts, family),
    )
    pair = J[1, :, 7]
    expected = pair[e, r] - pair[e, k] - pair[d, r] + pair[d, k]
    # Hidden units add to the exact effect and, by their mean variance, to the couplings.
    mutant = family.iloc[[0] * 4].copy()
    for column, letters in zip(family.columns[[1, 7]], ("DEDE", "KKRR"), strict=True):
        mutant[column] = list(letters)
    weights, units = potts.components_.astype(float), potts.visible_features(mutant)
    exact = np.logaddexp(0, units @ weights.T + potts.intercept_hidden_).sum(axis=1) @ [
        1,
        -1,
        -1,
        1,
    ]
    means, steps = (
        expit(potts.visible_features(family) @ weights.T + potts.intercept_hidden_),
        (units[1:3] - units[0]) @ weights.T,
    )
    second_order = (means * (1 - means)).mean(axis=0) @ steps.prod(axis=0)
    assert both - one - other - exact == pytest.approx(expected - second_order, rel=1e-5)
    assert max(one, other) < both - 2
    assert_allclose(J.sum(axis=1), 0, atol=1e-6)


def test_logos_need_hidden_units(family):
    model = BoltzmannMachine.from_parameters(
        np.zeros((2, 2, 2, 2)), np.zeros((2, 2)), categories="A-"
    )
    with pytest.raises(ValueError, match="this model has none"):
        plot.logos(model)


@pytest.mark.filterwarnings("ignore:Lower-case")
def test_the_command(family_file, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    monkeypatch.setattr("harmonium._models.boltzmann.fitted._ANNEALING_WORK", 0)
    for line in (
        f"train {family_file} --task boltzmann --hidden 0 --epochs 40 --seed 0 -o model",
        f"contacts model {family_file} -o contacts.csv",
        "sample model -n 3 --temperature 0.8 -o new.fasta",
        f"plot model {family_file} -o pictures",
        "info model",
    ):
        assert main(line.split()) == 0, capsys.readouterr().err
    assert pd.read_csv("contacts.csv").iloc[0, :2].tolist() == [2, 8]
    assert (tmp_path / "new.fasta").read_text().count(">") == 3
    assert (tmp_path / "pictures/contacts.png").exists()
    assert "BoltzmannMachine" in capsys.readouterr().out
