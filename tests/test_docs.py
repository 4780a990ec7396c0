"""The manual's code and `examples/` run, on stand-in files and with training and AIS cut short."""

import re
import runpy
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from samples import digits, documents, hidden, table, tastes

from harmonium._cli import main
from harmonium._engine.training import loop

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TEXTS = [" ".join(f"word{at}" for at in np.flatnonzero(row)) for row in documents()[0]]

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = (shlex.split(x, comments=True) for x in "".join(blocks(page, "sh")).splitlines())
    return [line[1:] for line in lines if line[:1] == ["harmonium"] and line[1] != "demo"]


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    train = loop.train
    monkeypatch.setattr(
        loop, "train", lambda job, rows, n, *more: train(job, rows, min(n, 2), *more)
    )
    monkeypatch.setattr("harmonium._engine.sampling.equilibrium._COOLING_STEPS", 10)
    monkeypatch.setattr(
        "harmonium._engine.likelihood.ais.annealing_betas", lambda _: np.linspace(0, 1, 20)
    )
    yield
    plt.close("all")


@pytest.fixture(autouse=True)
def with_the_files_that_pages_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    rng = np.random.default_rng(0)
    birds = table(60).assign(species=["Gentoo", "Adelie"] * 30, sex=["female", "male"] * 30)
    images = pd.DataFrame(digits()[:60]).add_prefix("pixel").assign(label=[1, 2] * 30)
    ratings = tastes()[0]
    tables = {
        ("penguins", "data"): hidden(birds, 0.02),
        ("survey",): hidden(birds, 0.02).assign(id=range(60)),
        ("digits", "test"): images,
        ("ratings", "held-out"): ratings,
        ("pairs",): ratings[["user", "item"]],
        ("new",): ratings[:5].assign(user="ann"),
    }
    for names, rows in tables.items():
        for name in names:
            rows.to_csv(f"{name}.csv", index=False)
    family = "".join(f">{n}\n{''.join(rng.choice(list('WYEL'), 6))}\n" for n in range(40))
    for name in "family", "variants", "partial":
        Path(f"{name}.fasta").write_text(family)
    for name in "posts", "new":
        Path(f"{name}.txt").write_text("\n".join(TEXTS))


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "python")], ids=lambda x: x.name)
def test_the_python_of_a_page_makes_a_model(page):
    names = {"texts": TEXTS, "other_texts": TEXTS}
    for block in blocks(page, "python"):
        exec(block, names)
    assert any(hasattr(thing, "history_") for thing in names.values())


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda x: x.name)
def test_the_commands_of_a_page_succeed(page, capsys):
    for command in commands(page):
        assert main(command) == 0, capsys.readouterr().err


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda x: x.name)
def test_an_example_reports_its_result(example, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out
