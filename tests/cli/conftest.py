import shlex
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from harmonium import RBM
from harmonium._cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        result = Result(main(shlex.split(line)), *capsys.readouterr())
        assert result.status == status, result.err
        return result

    return run


@pytest.fixture
def refused(run, tmp_path):
    """Run a command that must fail in one line and touch no file, and give that line."""

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    def refused(line, status=1):
        before = contents()
        _, out, err = run(line, status)
        assert (out, err.count("\n"), contents()) == ("", 1, before)
        assert err.startswith("Error: ")
        return err

    return refused


@pytest.fixture
def table():
    """Noisy copies of two patterns, also in data.csv with a header and in data.txt without."""
    rng = np.random.default_rng(0)
    patterns = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]])
    bits = patterns[rng.integers(2, size=80)] ^ (rng.random((80, 6)) < 0.05)
    table = pd.DataFrame(bits, columns=["a", "b", "c", "d", "e", "body mass"], dtype=float)
    table.to_csv("data.csv", index=False)
    np.savetxt("data.txt", bits, "%d")
    return table


@pytest.fixture
def model(table):
    """A model, also saved as `plain` without feature names and as `named` with them."""
    rng = np.random.default_rng(1)
    model = RBM.from_parameters(rng.normal(size=(3, 6)), rng.normal(size=6), rng.normal(size=3))
    model.save("plain")
    model.feature_names_in_ = table.columns.to_numpy()
    model.save("named")
    return model
