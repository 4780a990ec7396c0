"""The command's tasks of series, deep Boltzmann machines and convolutions."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import bars, hidden, waves

import harmonium


@pytest.mark.slow
def test_several_series_in_one_file(run, refused, tmp_path):
    table = pd.DataFrame(waves(240), columns=["x", "y"]).assign(site=np.repeat(["b", "a"], 120))
    table.to_csv("waves.csv", index=False)
    run("train waves.csv --task series --series site --hidden 4 --epochs 30 --seed 0 -o m")
    model, frames = harmonium.load("m"), table[["x", "y"]]
    scores = pd.read_csv(io.StringIO(run("score m waves.csv --each").out)).log_likelihood
    assert_allclose(scores, model.score_samples(frames, [120, 120]), rtol=1e-4)
    assert json.loads(run("score m waves.csv --json").out)["log_likelihood"] > 1
    run("transform m waves.csv -o codes.npy")
    assert_allclose(np.load("codes.npy"), model.transform(frames, [120, 120]), atol=1e-6)
    coming = pd.read_csv(io.StringIO(run("forecast m waves.csv -n 3").out))
    assert coming.site.tolist() == ["b"] * 3 + ["a"] * 3
    assert_allclose(coming[["x", "y"]][:3], frames[120:123], atol=0.2)
    frames.to_csv("one.csv", index=False)
    assert len(run("forecast m one.csv -n 2").out.splitlines()) == 3
    run("plot m waves.csv -o pictures")
    assert (tmp_path / "pictures" / "series.png").exists()
    assert "lags" in run("info m").out
    in_turn = np.arange(240).reshape(2, 120).T.ravel()
    table.iloc[in_turn].to_csv("mixed.csv", index=False)
    assert_allclose(
        pd.read_csv(io.StringIO(run("score m mixed.csv --each").out)).log_likelihood,
        scores[in_turn],
        rtol=1e-4,
    )
    assert "--task series" in refused("train waves.csv --series site -o other")


def test_a_dated_file_with_the_newest_row_first(run, refused):
    days = pd.date_range("2021-01-01", periods=60).strftime("%d.%m.%Y")
    y = 100 + np.arange(60) + np.random.default_rng(0).normal(0, 0.1, 60)
    pd.DataFrame({"day": days, "year": range(1960, 2020), "y": y})[::-1].to_csv(
        "s.csv", index=False
    )
    train = "train s.csv --task series --hidden 2 --epochs 2 --seed 0 --force -o m"
    for flags, drop, labels in [
        ("", "--drop year", {"day": "2021-03-02"}),
        ("--time year", "--drop day", {"year": 2020}),
        ("", "--drop day --drop year", {}),
    ]:
        run(f"{train} {flags} {drop}")
        coming = pd.read_csv(io.StringIO(run(f"forecast m s.csv {drop}").out))
        assert coming.iloc[0].to_dict() == labels | {"y": pytest.approx(160, abs=1)}
    band = pd.read_csv(io.StringIO(run("forecast m s.csv --drop year --quantiles 0.1,0.9").out))
    assert list(band) == ["day", "quantile", "y"]
    assert 159 < band.y[0] < band.y[1] < 161
    assert "such as 0.1,0.9" in refused("forecast m s.csv --quantiles low")


def test_a_dbm_scores_draws_and_imputes(run, table):
    run("train data.csv --task dbm --hidden 4,3 --epochs 150 --pretrain-epochs 50 --seed 0 -o m")
    assert json.loads(run("score m data.csv --json").out)["log_likelihood"] > -3
    assert len(run("score m data.csv --each").out.splitlines()) == 81
    assert len(run("sample m -n 4").out.splitlines()) == 5
    hidden(table, 0.1).to_csv("gaps.csv", index=False)
    filled = pd.read_csv(io.StringIO(run("impute m gaps.csv").out))
    assert (filled.round() == table).to_numpy().mean() > 0.97


@pytest.mark.slow
def test_convolutions_of_a_stack_of_images(run, tmp_path):
    pytest.importorskip("torch")
    images = bars()[0][:, 1:]
    np.save("bars.npy", images)
    run("train bars.npy --task convolution --hidden 5 --epochs 10 --seed 0 -o m")
    run("transform m bars.npy -o maps.npy")
    assert_allclose(np.load("maps.npy"), harmonium.load("m").transform(images), atol=1e-6)
    run("plot m bars.npy -o pictures")
    assert {"weights.png", "reconstructions.png"} < {x.name for x in tmp_path.glob("pictures/*")}


@pytest.mark.parametrize("header", ["", "site,2019,-1"])
def test_a_forecast_has_the_header_of_its_file_or_none(header, run):
    time = np.arange(60)
    frames = np.c_[time // 30, np.sin(time / 3), np.cos(time / 3)]
    np.savetxt("waves.csv", frames, "%g", ",", header=header, comments="")
    file = "waves.csv --header" if header else "waves.csv"
    run(f"train {file} -o m --task series --series 0 --hidden 2 --epochs 1 --set n_lags=2")
    *top, first, second = csv.reader(run(f"forecast m {file}").out.splitlines())
    assert top == ([header.split(",")] if header else [])
    assert (first[0], second[0]) == ("0", "1")
