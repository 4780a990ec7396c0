import io
import shlex
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import same_weights

from harmonium import RBM, load, plot
from harmonium._cli import main
from harmonium.sequences import contact_scores, mutation_effects, sequence_weights

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def with_the_files(tmp_path, monkeypatch, family_file, model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    (tmp_path / "family.a2m").write_text(family_file.read_text())
    model.save("model")
    yield
    plt.close("all")


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        assert main(shlex.split(line)) == status
        out, err = capsys.readouterr()
        return pd.read_csv(io.StringIO(out)) if "," in out.partition("\n")[0] else err

    return run


def test_a_logo_stacks_letters_at_their_sites(family):
    model = RBM(2, n_iter=1, random_state=0).fit(family)
    names = model.visible_names_.tolist()
    model.components_[:] = 0
    model.components_[
        1, [names.index("site3=K"), names.index("site9=D"), names.index("site9=E")]
    ] = 2.1, -2.1, -2.1
    strongest, weakest = plot.logos(model).axes
    assert (strongest.get_ylabel(), len(weakest.patches)) == ("Unit 1", 0)
    boxes = [patch.get_path().get_extents() for patch in strongest.patches]
    tall = [(round(box.x0 + box.width / 2), box.y0, box.y1) for box in boxes if box.height > 1]
    assert_allclose(tall, [(3, 0, 2.1), (9, -2.1, 0), (9, -4.2, -2.1)], atol=1e-5)
    with pytest.raises(ValueError, match="from 0 to 1"):
        plot.logos(model, [2])


def test_the_extra_is_named(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "logomaker", None)
    with pytest.raises(ValueError, match=r"harmonium\[logos\]"):
        plot.logos(model)


def test_a_contact_map_marks_the_right_pairs(family, model):
    truth = np.zeros((11, 11), bool)
    truth[1, 7] = True
    right, wrong = plot.contacts(contact_scores(model, family), truth).collections
    assert right.get_offsets().tolist() == [[2, 8], [8, 2]]
    assert len(wrong.get_offsets()) == 20
    with pytest.raises(ValueError, match="True or False"):
        plot.contacts(np.eye(11), truth[1:])


def test_a_mutation_map_leaves_a_stripe_for_an_insertion(family, model):
    table = mutation_effects(model, family)
    ax = plot.mutations(table)
    drawn = ax.images[0].get_array()
    assert drawn.mask.all(axis=0).tolist() == [number == 29 for number in range(25, 36)]
    assert_allclose(drawn[:, -1], table.loc[35])
    assert ax.get_xticklabels()[0].get_text() == "25"


@pytest.mark.parametrize("flag", ["", "--no-weighting"])
def test_train_weights_an_alignment_and_says_so(run, family, flag):
    said = run(f"train family.a2m --hidden 2 --epochs 2 --seed 0 -o new {flag}")
    assert ("share one weight" in said) == (not flag)
    weights = None if flag else sequence_weights(family)
    expected = RBM(2, n_iter=2, random_state=0).fit(family, sample_weight=weights)
    assert same_weights(load("new"), expected)


def test_contacts_lists_the_best_pairs_by_site_and_residue(run):
    pairs = run("contacts model family.a2m")
    assert pairs.iloc[0, :4].tolist() == [2, 8, "D26", "K33"]
    assert pairs.score.is_monotonic_decreasing
    assert len(pairs) == 21
    assert len(run("contacts model family.a2m --separation 1")) == 55


@pytest.mark.parametrize(
    "text",
    [
        None,
        "W25A\nD26E\nH24A\n",
        "W25A,1,1\nD26E,2,3\nH24A,4,5\n",
        "nt,pro\nc.4T>G,p.Trp25Ala\nc.9T>A,p.Asp26Glu\nc.1C>G,p.His24Ala\n",
        "Scan\n\nfitness;Mutant\n0,1;W25A\n0,5;d26e\n1,0;H24A\n",
    ],
)
def test_mutations_takes_names_or_a_file_of_them(run, family, model, tmp_path, text):
    names = ["W25A", "D26E", "H24A"]
    (tmp_path / "scan.csv").write_text(text or "")
    table = run(f"mutations model family.a2m {'scan.csv' if text else ' '.join(names)}")
    assert_allclose(table.effect, mutation_effects(model, family, names), atol=1e-5)


def test_mutations_gives_the_whole_table_and_refuses_a_wrong_letter(run, family, model):
    table = run("mutations model family.a2m").set_index("residue")
    assert_allclose(table, mutation_effects(model, family), atol=1e-5)
    assert "the first sequence has D" in run("mutations model family.a2m W26A", status=1)
    assert run("mutations model family.a2m p.Asp26Glu").effect[0] == table.loc[26, "E"]
    assert "neither a file nor a mutant's name" in run("mutations model family.a2m D26", status=1)


def test_the_commands_draw(run):
    run("contacts model family.a2m -o contacts.png")
    run("mutations model family.a2m -o mutations.png")
    run("plot model -o .")
    for name in "contacts", "mutations", "logos":
        assert plt.imread(f"{name}.png")[..., :3].std() > 0.05


def test_a_contact_map_takes_the_separation_and_the_number_of_pairs():
    scores = np.zeros((6, 6))
    scores[[0, 1, 0], [1, 3, 5]] = 3, 2, 1
    for separation, expected in (1, {(1, 2), (2, 4)}), (2, {(2, 4), (1, 6)}):
        dots = plot.contacts(scores + scores.T, separation=separation, n_pairs=2).collections[0]
        assert {tuple(sorted(pair)) for pair in dots.get_offsets().tolist()} == expected
    with pytest.raises(ValueError, match="n_pairs"):
        plot.contacts(scores, n_pairs=0)
