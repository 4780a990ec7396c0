"""Weights, couplings, contacts and mutation effects, against their definitions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import clusters, quick

from harmonium import RBM, read_data
from harmonium.sequences import contact_scores, couplings, mutation_effects, sequence_weights

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    ("n_sites", "identity"), [(10, 0.8), (70, 0.7), (130, 0.9), (5, 1), (5, 0)]
)
def test_a_weight_is_one_over_the_number_of_sequences_alike(n_sites, identity):
    rng = np.random.default_rng(0)
    rows = rng.choice(rng.integers(21, size=(3, n_sites)), 300)
    rows = np.where(rng.random(rows.shape) < 0.1, rng.integers(21, size=rows.shape), rows)
    n_same = (rows[:, None] == rows).sum(axis=2)
    expected = 1 / (n_same >= round(identity * n_sites)).sum(axis=1)
    assert_allclose(sequence_weights(rows, identity), expected)
    assert_allclose(sequence_weights(pd.DataFrame(rows).replace(3, np.nan), identity), expected)


def test_bad_arguments_name_their_fix(family, model):
    with pytest.raises(ValueError, match="identity"):
        sequence_weights(family, 80)
    with pytest.raises(ValueError, match="split each string"):
        sequence_weights(["ACD", "ACE"])
    with pytest.raises(ValueError, match="not a fitted RBM"):
        couplings(RBM(), family)
    with pytest.raises(ValueError, match=r"not a model of sequences.*model\.couplings"):
        contact_scores(quick(n_iter=1).fit(clusters()), family)
    with pytest.raises(ValueError, match="one value for each"):
        contact_scores(model, family, sample_weight=[1, 2])


@pytest.mark.parametrize("hidden", ["gaussian", "bernoulli", "spin", "relu", "drelu"])
def test_couplings_give_the_epistasis_of_double_mutants(family, hidden):
    """Exactly for Gaussian units, and for the others where the weights are small."""
    model, wild = RBM(3, hidden=hidden, n_iter=1, random_state=0).fit(family), family[:1]
    spread = 1 if hidden == "gaussian" else 0.03
    model.components_[:] = np.random.default_rng(0).normal(0, spread, model.components_.shape)
    model.intercept_hidden_[:] = -1, 0.3, 2
    found, at = couplings(model, wild), model.categories_["site1"].index
    pair = found[1, :, 7]
    expected = (
        pair[at("A"), at("C")]
        - pair[at("A"), at("K")]
        - pair[at("D"), at("C")]
        + pair[at("D"), at("K")]
    )
    one, other, both = mutation_effects(model, wild, ["D26A", "K33C", "D26A:K33C"])
    assert both - one - other == pytest.approx(
        expected, abs=pair.std() * (1e-4 if spread == 1 else 0.2)
    )
    assert_allclose(found.sum(axis=1), 0, atol=1e-12)
    assert_allclose(found, found.transpose(2, 3, 0, 1), atol=1e-12)
    assert not found[3, :, 3].any()


def test_a_weight_counts_as_repeats(family, model):
    weighted = couplings(model, family[:3], sample_weight=[2, 0, 1])
    assert_allclose(weighted, couplings(model, family.iloc[[0, 0, 2]]), atol=1e-6)


def test_contact_scores_are_corrected_norms_and_find_the_pair(family, model):
    counts = family.apply(lambda site: site.value_counts(sort=False)).drop("-").to_numpy().T
    shares = counts / counts.sum(axis=1, keepdims=True) / 2 + 1 / 40
    centring = np.eye(20) - shares[:, None]
    gauged = np.einsum(
        "iac,icjd,jbd->iajb",
        centring,
        couplings(model, family)[:, 1:, :, 1:],
        centring,
        optimize=True,
    )
    norms = np.sqrt(np.einsum("ia,jb,iajb->ij", shares, shares, gauged**2))
    expected = norms - np.outer(norms.mean(axis=0), norms.mean(axis=0)) / norms.mean()
    scores = contact_scores(model, family)
    assert_allclose(scores, expected * (1 - np.eye(11)), atol=1e-6)
    assert np.unravel_index(scores.argmax(), scores.shape) == (1, 7)


def test_sites_may_have_letters_of_their_own(family):
    rows = family.astype(str)
    model = RBM(8, hidden="relu", n_iter=80, random_state=0).fit(rows)
    assert couplings(model, rows).shape == (11, 7, 11, 7)
    assert contact_scores(model, rows)[1].argmax() == 7
    assert np.isnan(mutation_effects(model, rows, ["W25F", "W25D"])).tolist() == [False, True]


def test_mutants_are_numbered_as_in_the_title_with_insertions_counted(family, model):
    variants = family.iloc[[0] * 4].copy()
    variants.iloc[1, 0], variants.iloc[2, 10], variants.iloc[3, [1, 7]] = "A", "K", ["E", "R"]
    free_energies = model.free_energy(variants)
    effects = mutation_effects(model, family, ["WT", "W25A", " d35k", "D26E:K33R"])
    assert_allclose(effects, free_energies[0] - free_energies, atol=1e-4)
    conserved, broken, mended = mutation_effects(model, family, ["W25A", "D26E", "D26E,K33R"])
    assert max(conserved, broken) < mended - 2


def test_what_the_model_cannot_score_is_nan(family, model):
    names = ["H24A", "G29A", "W25A:G29A", "A500C", "W25*", "W25W"]
    assert_allclose(mutation_effects(model, family, names), [np.nan] * 5 + [0])
    with pytest.warns(UserWarning, match="numbered from 24 to 35"):
        mutation_effects(model, family, "W1A")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("W26A", "has W at 26, but the first sequence has D"),
        ("A24C", "the first sequence has H"),
        ("W25A:W25C", "changes residue 25 twice"),
        ("W25B", "the model's letters are"),
        ("25A", "not a mutant's name"),
        ("c.25A>G", "not a mutant's name"),
    ],
)
def test_a_wrong_name_is_refused(family, model, name, message):
    with pytest.raises(ValueError, match=message):
        mutation_effects(model, family, ["W25A", name])


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("p.Trp25Ala", "W25A"),
        ("NP_01.2:p.(Trp25Ala)", "W25A"),
        ("p.W25A", "W25A"),
        ("TRP25del", "W25-"),
        ("p.[Asp26Glu;Lys33Arg]", "D26E:K33R"),
        ("D26E/K33R", "D26E:K33R"),
        ("p.Trp25=", "WT"),
        ("p.=", "WT"),
        ("wild type", "WT"),
        ("p.Trp25Ter", "W25*"),
        ("p.Trp25_Asp26insAla", "W25*"),
        ("p.Asp26GlyfsTer4", "W25*"),
        (None, "W25*"),
    ],
)
def test_other_notations_name_the_same_mutants(family, model, name, short):
    effects = mutation_effects(model, family, [name, short, "D26A"])
    assert_allclose(effects[0], effects[1], atol=1e-5)


def test_t_and_u_are_one_base(tmp_path):
    text = ">a\nGUACU\n>b\nGUUCA\n>c\nCAACU\n"
    (tmp_path / "rna").write_text(text)
    (tmp_path / "dna").write_text(text.replace("U", "T"))
    rna, dna = read_data(tmp_path / "rna"), read_data(tmp_path / "dna")
    model = RBM(2, n_iter=1, random_state=0).fit(rna)
    model.components_[:] = np.random.default_rng(0).normal(size=model.components_.shape)
    expected = mutation_effects(model, rna, ["U2A", "A3U", "U2A"])
    assert np.abs(expected).min() > 0
    assert_allclose(mutation_effects(model, dna, ["T2A", "n.3A>T", "r.2u>a"]), expected)
    assert_allclose(contact_scores(model, dna), contact_scores(model, rna))
    with pytest.raises(ValueError, match="not a mutant's name"):
        mutation_effects(model, rna, "p.Ala3Gly")


def test_the_table_has_every_substitution(family, model):
    table = mutation_effects(model, family)
    assert table.index.tolist() == [25, 26, 27, 28, 30, 31, 32, 33, 34, 35]
    assert table.loc[26, "E"] == pytest.approx(mutation_effects(model, family, "D26E")[0])
    assert "".join((table == 0).idxmax(axis=1)) == "WDEERRKKED"


def test_numbers_survive_dropped_sites_and_follow_another_first_sequence(family, model):
    part = family.iloc[:, 3:]
    of_part = RBM(2, n_iter=1, random_state=0).fit(part)
    assert mutation_effects(of_part, part).index[:2].tolist() == [28, 30]
    assert mutation_effects(model, family[1:]).index.tolist() == list(range(1, 12))


def test_a_title_that_disagrees_with_its_sequence_brings_a_warning(model, tmp_path):
    (tmp_path / "stripped.fasta").write_text(">WILD/24-35\nWDEERRKKE-D\n")
    with pytest.warns(UserWarning, match="promises 12 residues, but that sequence has 10"):
        mutation_effects(model, read_data(tmp_path / "stripped.fasta"))
