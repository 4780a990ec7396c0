import io
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

from harmonium import RBM, load, read_data


def hidden(model, rows):
    return expit(np.asarray(rows) @ model.components_.T + model.intercept_hidden_)


def printed(result):
    assert result.err == ""
    return pd.read_csv(io.StringIO(result.out))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("harmonium._common.blocks.BLOCK_CELLS", 2**14)


@pytest.mark.parametrize("name", ["out.csv", "out.tsv.gz", "out.txt", "OUT.NPY"])
def test_transform_writes_the_hidden_probabilities(model, table, run, name):
    Path(name).write_text("old")
    assert run(f"transform plain data.txt -o {name} --force") == (0, "", "")
    assert_allclose(read_data(name), hidden(model, table))


def test_reconstruct_prints_csv_under_the_models_names(model, table, run):
    result = printed(run("reconstruct named data.csv"))
    assert list(result) == list(table)
    assert_allclose(
        result, expit(hidden(model, table) @ model.components_ + model.intercept_visible_)
    )


def test_a_seed_gives_the_librarys_samples(model, table, run):
    result = printed(run("sample named -n 50 --seed 3"))
    assert list(result) == list(table)
    assert_array_equal(result, model.sample(50, random_state=3))
    assert run("sample named -n 50").out != run("sample named -n 50").out


def test_columns_are_matched_by_name(model, table, run):
    table.iloc[:, ::-1].rename(columns={"a": "A ", "body mass": " Body  Mass"}).to_csv("other.csv")
    result = printed(run("transform named other.csv"))
    assert list(result) == ["rbm0", "rbm1", "rbm2"]
    assert_allclose(result, hidden(model, table))


@pytest.mark.parametrize("files", ["named data.txt", "plain data.csv", "named data.npz"])
def test_without_names_on_both_sides_columns_are_matched_by_position(model, table, run, files):
    sparse.save_npz("data.npz", sparse.csr_array(table.to_numpy()))
    assert run(f"transform {files} -o out.npy").err == ""
    assert_allclose(np.load("out.npy"), hidden(model, table))


def test_a_missing_or_extra_column_is_named(model, table, refused):
    table.assign(label=1).to_csv("extra.csv", index=False)
    table.rename(columns={"b": "bee"}).to_csv("renamed.csv", index=False)
    assert "--drop 'label'" in refused("transform named extra.csv")
    assert "column 'c'" in refused("transform named data.csv --drop c")
    assert "column 'b'. It has 'bee'" in refused("transform named renamed.csv")
    assert "7 columns, but the model takes 6" in refused("transform plain extra.csv")


def test_the_reading_flags_reach_the_reader(model, run):
    Path("odd.txt").write_text("1:2:3:4:5:6:7:8\nx:0,125:0:0:1:1:1:y\n")
    flags = "--header --separator : --decimal , --drop 0 --drop -1"
    run(f"transform plain odd.txt -o out.npy {flags}")
    assert_allclose(np.load("out.npy"), hidden(model, [[0.125, 0, 0, 1, 1, 1]]))
    assert "line 1" in run("transform plain data.csv --no-header", status=1).err


@pytest.mark.parametrize("command", ["transform", "reconstruct"])
def test_a_memory_map_is_worked_through_in_blocks(model, run, small_blocks, command):
    rows = np.random.default_rng(0).integers(2, size=(200_000, 6), dtype=np.uint8)
    np.save("big.npy", rows)
    expected = getattr(load("plain"), command)(rows)
    run(f"{command} plain big.npy -o first.npy")  # so that imports are not counted
    tracemalloc.start()
    try:
        run(f"{command} plain big.npy -o out.npy")
        assert tracemalloc.get_traced_memory()[1] < expected.nbytes / 2
    finally:
        tracemalloc.stop()
    assert_allclose(np.load("out.npy"), expected)


def test_a_bad_row_in_a_late_block_is_found_before_any_output(model, refused, small_blocks):
    rows = np.zeros((5000, 6))
    rows[4321, 5] = np.inf
    np.save("rows.npy", rows)
    assert "row 4321, column 'body mass'" in refused("transform named rows.npy")


def test_a_temperature_reaches_the_draws(run, refused, model):
    run("sample plain -n 30 --temperature 0.3 --seed 0 -o cold.npy")
    assert np.array_equal(np.load("cold.npy"), model.sample(30, temperature=0.3, random_state=0))
    assert "above 0" in refused("sample plain -n 3 --temperature 0")
    assert "above 0" in refused("sample plain -n 4 --temperature 0 -o cold.png")


def test_samples_follow_the_given_cells(run, refused):
    # Its one hidden unit ties the second pet to the last column.
    RBM.from_parameters(
        [[0, 20, 0, 20]],
        [0, -10, 0, -10],
        [-20],
        categories=[["cat", "dog"], None, None],
        feature_names=["pet", "old", "barks"],
    ).save("pets")
    rows = printed(run("sample pets -n 20 --given Pet=Dog --given 1=0 --seed 0"))
    assert rows.drop_duplicates().to_numpy().tolist() == [["dog", 0, 1]]
    assert "one of 'cat', 'dog', not 'cow'" in refused("sample pets -n 1 --given pet=cow")
    assert "a number, not ''" in refused("sample pets -n 1 --given old")
    assert "the closest is 'barks'" in refused("sample pets -n 1 --given bark=1")
    assert "picture" in refused("sample pets -n 1 --given old=1 -o rows.png")
