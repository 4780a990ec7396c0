"""Tables of mixed columns with gaps, and alignments, from the file to the answer."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import harmonium

QUICK = "--hidden 4 --epochs 150 --seed 0 --quiet"


def as_spelt(text):
    return pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)


@pytest.fixture(scope="module")
def pets():
    """Each column tells the kind. A fifth of the cells are hidden in the second table."""
    rng = np.random.default_rng(0)
    is_cat = rng.random(120) < 0.5
    truth = pd.DataFrame(
        {
            "kind": np.where(is_cat, "cat", "=dog"),
            "kg": [f"{x:.2f}" for x in np.where(is_cat, 4, 20) + rng.normal(size=120)],
            "purrs": is_cat.astype(str),
            "home": np.where(is_cat, "flat, small", "farm"),
        }
    )
    table = truth.mask(rng.random(truth.shape) < 0.2, "")
    table.insert(1, "tag", [f"00{n}" for n in range(120)])
    return truth, table


@pytest.fixture(scope="module")
def imputer_file(pets, tmp_path_factory):
    from harmonium._cli import main

    folder = tmp_path_factory.mktemp("imputer")
    pets[1].to_csv(folder / "pets.csv", index=False)
    words = ["train", str(folder / "pets.csv"), "-o", str(folder / "model"), *QUICK.split()]
    assert main([*words, "--task", "impute", "--drop", "tag"]) == 0
    return folder / "model"


@pytest.fixture(autouse=True)
def files(pets, imputer_file, in_an_empty_folder):
    pets[1].to_csv("pets.csv", index=False)
    Path("imputer").write_bytes(imputer_file.read_bytes())
    harmonium.load("imputer").layers_[0].save("rbm")


@pytest.mark.parametrize("name", ["imputer", "rbm"])
def test_impute_fills_the_gaps_and_copies_the_rest(run, pets, name):
    truth, table = pets
    filled = as_spelt(run(f"impute {name} pets.csv --drop tag").out)
    assert not (filled == "").any(axis=None)
    assert set(filled["kind"]) == {"cat", "'=dog"}
    filled["kind"] = filled["kind"].str.lstrip("'")
    assert filled.mask(table == "", "").equals(table)
    for column in "kind", "purrs", "home":
        assert (filled[column] == truth[column])[table[column] == ""].mean() > 0.85
    errors = filled["kg"].astype(float) - truth["kg"].astype(float)
    assert errors[table["kg"] == ""].abs().median() < 2


def test_impute_keeps_the_order_and_spelling_of_another_file(run):
    Path("new.csv").write_text("HOME;kg ;Kind;purrs\nFarm;20,50;;\nhutch;;cat;TRUE\n")
    _, out, err = run("impute imputer new.csv")
    first, second = as_spelt(out).to_numpy().tolist()
    assert first == ["Farm", "20.50", "'=dog", "False"]
    assert second[::2] == ["hutch", "cat"]
    assert float(second[1]) < 10
    assert "'hutch'" in err


@pytest.mark.parametrize("name", ["gaps.npy", "gaps.npz", "gaps.txt"])
def test_impute_takes_files_without_names(run, table, model, name):
    X = table.to_numpy().copy()
    X[::3, 1] = np.nan
    np.save("gaps.npy", X)
    np.savetxt("gaps.txt", X)
    sparse.save_npz("gaps.npz", sparse.csr_array(X))
    run(f"impute plain {name} -o filled.npy")
    np.testing.assert_allclose(np.load("filled.npy"), harmonium.load("plain").complete(X))


@pytest.mark.slow
def test_the_other_commands_take_an_imputer(run, refused):
    scores = json.loads(run("score imputer pets.csv --drop tag --json").out)
    rows = harmonium.read_data("pets.csv", drop="tag")
    assert scores["log_likelihood"] == pytest.approx(harmonium.load("imputer").score(rows))
    facts = json.loads(run("info imputer --json").out)
    assert (facts["kind"], facts["log_partition_method"]) == ("RBMImputer", "exact")
    assert list(as_spelt(run("sample imputer -n 3").out)) == list(rows)
    assert "diagnostics.png" in run("plot imputer pets.csv --drop tag -o pictures").out
    assert "harmonium impute" in refused("transform imputer pets.csv --drop tag")
    assert "cannot reconstruct" in refused("reconstruct imputer pets.csv --drop tag")


def test_an_rbm_answers_for_rows_with_gaps(run, refused):
    for command in "transform", "reconstruct":
        result = as_spelt(run(f"{command} rbm pets.csv --drop tag").out)
        assert result.shape == (120, 4)
        assert not result.isin(["", "nan"]).any(axis=None)
    assert "whole rows" in refused("score rbm pets.csv --drop tag --method reverse_ais")
    assert "Only numbers" in refused("sample rbm -n 3 -o samples.png")
    assert "one letter a cell" in refused("sample rbm -n 3 -o samples.fasta")


def test_further_files_are_read_as_the_training_file_was(run, refused):
    """By itself, the second file would have a column of numbers, and an unknown label."""
    Path("train.csv").write_text("size,x,y\n" + "4,1.5,a\nlarge,7.5,b\n" * 20)
    Path("more.csv").write_text("x,size,y\n1.5,4,a\n,4.0,a\n7.5,Large,b\n")
    line = "train train.csv -o m --task classify --target y --objective hybrid --categorical size"
    assert run(f"{line} --validation more.csv --unlabeled more.csv {QUICK}").err == ""
    assert run("predict m more.csv").out.split() == ["y", "a", "a", "b"]
    assert "--task impute" in refused("impute m more.csv")


def test_a_column_of_names_is_refused_with_the_flag_that_settles_it(refused):
    Path("people.csv").write_text("name,x\n" + "".join(f"p{n},{n % 7}\n" for n in range(40)))
    error = refused("train people.csv -o m")
    assert "'name'" in error
    assert "--drop" in error


def test_from_an_alignment_to_new_and_completed_sequences(run):
    Path("family.fasta").write_text(">one\nMKV-L\n>two\nWRHPE\n" * 30)
    run(f"train family.fasta -o m --validation family.fasta --no-weighting {QUICK}")
    run("sample m -n 50 --seed 0 -o new.fasta")
    drawn = harmonium.read_data("new.fasta").astype(str).agg("".join, axis=1)
    assert drawn.isin(["MKV-L", "WRHPE"]).mean() > 0.5
    Path("part.fasta").write_text(">first\nMXV-X\n>second\nXRHPE\n")
    run("impute m part.fasta -o whole.fasta")
    assert Path("whole.fasta").read_text() == ">first\nMKV-L\n>second\nWRHPE\n"


def test_a_model_remembers_its_spelling_of_a_gap_and_a_row_left_out_is_named(run):
    Path("t.csv").write_text("a,b\n1,x\n-999,y\n,\n4,x\n3,y\n")
    run("train t.csv --task impute --missing=-999 --epochs 2 -o model")
    result = run("impute model t.csv")
    assert 1 <= float(result.out.splitlines()[2].split(",")[0]) <= 4
    assert "Line 4 has only empty cells" in result.err


def test_impute_keeps_what_a_parquet_file_stores(table, model, run):
    others = {"day": pd.Timestamp("2020-01-02").as_unit("ms"), "key": 2**60 + 1, "code": -999}
    stored = (
        table.astype({"b": "int8"}).assign(**others).set_axis(pd.Index(range(5, 85), name="id"))
    )
    stored.assign(a=stored.a.mask(stored.index == 6, -999)).to_parquet("gaps.parquet")
    line = "impute named gaps.parquet --drop day --drop key --drop code --missing=-999"
    run(f"{line} -o filled.parquet")
    filled = pd.read_parquet("filled.parquet")
    assert 0 <= filled.a[6] <= 1
    pd.testing.assert_frame_equal(filled.drop(index=6), stored.drop(index=6))
    header, first, *_ = run(line).out.splitlines()
    assert (header[:5], first[:2]) == ("id,a,", "5,")
    assert first.endswith(f",{2**60 + 1},-999")
