"""The manual's code, the notebooks and `examples/` give the results that they promise.

They run on stand-in files, with training and AIS cut short. Each page and example needs a check
here, which names the epochs that it takes to beat a model that has learnt nothing.
"""

import json
import re
import runpy
import shlex
from pathlib import Path
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import Z_LIMIT
from samples import documents, hidden, independent_score, table, tastes, waves
from sklearn.datasets import load_digits

from harmonium import load, read_data
from harmonium._cli import main
from harmonium._sampling.temperatures import TemperatureLadder
from harmonium._tuning.auto import UpdateBudget

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SUBJECTS = documents()[1]
TEXTS = [" ".join(f"word{at}" for at in np.arange(24).repeat(row)) for row in documents()[0]]
BIRDS = table(120).assign(
    species=lambda x: np.where(x.grams > 4000, "Gentoo", "Adelie"), sex=["female", "male"] * 60
)
INCOMPLETE = hidden(BIRDS, 0.05)
RATINGS, HELD_OUT = tastes()
GOOD_RMSE = 0.75  # biases alone have 1.1, and the noise is 0.57
GOOD_PERPLEXITY = 18  # word frequencies alone give 24
CHECKS = {}

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = (shlex.split(x, comments=True) for x in "".join(blocks(page, "sh")).splitlines())
    return [line[1:] for line in lines if line[:1] == ["harmonium"] and line[1] != "demo"]


@pytest.fixture
def check_for(monkeypatch):
    """Cuts training to the epochs that a check names, and gives the check."""
    n_epochs, default_rng = UpdateBudget.n_epochs, np.random.default_rng
    monkeypatch.setattr("harmonium._tuning.rbm.choose_settings", lambda given, *_: given)
    monkeypatch.setattr("harmonium._tuning.boltzmann._chosen", lambda given, *_: given)
    monkeypatch.setattr("harmonium._models.boltzmann.fitted._ANNEALING_WORK", 0)
    monkeypatch.setattr("harmonium._tuning.conditional._FEWEST_FOR_TRIALS", np.inf)
    monkeypatch.setattr(TemperatureLadder, "rungs", lambda _, n: np.linspace(0, 1, min(n, 20)))
    # Some pages give no seed.
    monkeypatch.setattr(
        np.random, "default_rng", lambda seed=None: default_rng(0 if seed is None else seed)
    )

    def check_for(kind, path):
        assert (kind, path.stem) in CHECKS, f"Add a @checks({kind!r}, {path.stem!r}, epochs)."
        epochs, check = CHECKS[kind, path.stem]
        monkeypatch.setattr(UpdateBudget, "n_epochs", lambda *given: min(n_epochs(*given), epochs))
        return check

    yield check_for
    plt.close("all")


@pytest.fixture(autouse=True)
def with_the_files_that_pages_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    pixels, labels = load_digits(n_class=2, return_X_y=True)
    images = pd.DataFrame(pixels > 7, dtype=int).add_prefix("pixel").assign(label=labels)
    tables = {
        ("penguins",): INCOMPLETE,
        ("digits",): images[:120],
        ("test",): images[120:180],
        ("sensors",): pd.DataFrame(waves(200), columns=["x", "y"]).assign(
            machine=["a"] * 100 + ["b"] * 100
        ),
        ("ratings",): RATINGS,
        ("held-out",): HELD_OUT,
        ("pairs",): HELD_OUT[["user", "item"]],
        ("new",): RATINGS[RATINGS.user == 0].assign(user="ann"),
    }
    for names, rows in tables.items():
        for name in names:
            rows.to_csv(f"{name}.csv", index=False)
    # A sequence of the family has only W and Y, or only E and L.
    rng = np.random.default_rng(0)
    sequences = {
        "family": ["WYYWWY", *("".join(rng.choice(list(x), 6)) for x in ["WY", "EL"] * 40)],
        "variants": ["WYYWWY", "ELLEEL", "WLYEWL", "EYLWEY"],
        "partial": ["WYYWWX", "XLLEEL"],
    }
    for name, lines in sequences.items():
        Path(f"{name}.fasta").write_text("".join(f">{n}/24-29\n{x}\n" for n, x in enumerate(lines)))
    for name in "posts", "new":
        Path(f"{name}.txt").write_text("\n".join(TEXTS))


@pytest.mark.parametrize("page", [x for x in PAGES if blocks(x, "python")], ids=lambda x: x.name)
def test_the_python_of_a_page(page, check_for, capsys):
    check, names = check_for("python", page), {"texts": TEXTS, "other_texts": TEXTS}
    for block in blocks(page, "python"):
        skip_without_its_packages(block)
        exec(block, names)
    check(SimpleNamespace(**names), capsys.readouterr().out)


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda x: x.name)
def test_the_commands_of_a_page(page, check_for, capsys):
    check, printed = check_for("commands", page), {}
    for command in commands(page):
        assert main(command) == 0, capsys.readouterr().err
        printed.setdefault(command[0], []).append(capsys.readouterr().out)
    check(printed)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda x: x.name)
def test_an_example(example, check_for, capsys):
    check = check_for("example", example)
    skip_without_its_packages(example.read_text())
    names = runpy.run_path(str(example), run_name="__main__")
    check(SimpleNamespace(**names), capsys.readouterr().out)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda x: x.name)
def test_a_notebook(path, check_for, capsys):
    check, names = check_for("notebook", path), {}
    for cell in json.loads(path.read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    check(SimpleNamespace(**names), capsys.readouterr().out)


def test_no_block_is_in_a_language_that_does_not_run():
    assert {
        x for page in PAGES for x in re.findall(r"^```(\w+)", page.read_text(), re.MULTILINE)
    } == {"python", "sh", "text"}


def skip_without_its_packages(code):
    if "import torch" in code or "ConvolutionalRBM" in code:
        pytest.importorskip("torch")
    if "import onnxruntime" in code:
        pytest.importorskip("onnxruntime")


def checks(kind, name, epochs):
    """Code's check gets its variables and its output; that of commands, the outputs by command."""

    def register(check):
        CHECKS[kind, name] = epochs, check
        return check

    return register


def decimals(text):
    return [float(x) for x in re.findall(r"-?\d+\.\d+", text)]


def assert_drawn(*paths):
    for path in paths:
        assert plt.imread(path)[..., :3].std() > 0.05, path


def assert_likely(score, X):
    assert independent_score(X[:4000], X[4000:]) + 15 < score < 0


def assert_rebuilds(model, X, share):
    """With this share of the error that the mean row has."""
    assert model.reconstruction_error(X[:500]) < share * X[:500].var(axis=0).sum()


def assert_filled(filled):
    assert filled.notna().all(axis=None)
    assert_allclose(filled.grams.mask(INCOMPLETE.grams.isna()), INCOMPLETE.grams)
    assert (filled.grams - BIRDS.grams)[
        INCOMPLETE.grams.isna()
    ].abs().mean() < 0.5 * BIRDS.grams.std()


def assert_tell_the_species(features):
    assert len(features) == len(BIRDS)
    assert features.corrwith(BIRDS.species == "Gentoo").abs().max() > 0.8


def share_in_the_family(sequences):
    """By chance it is 1 in 32."""
    return np.mean([set(x) <= set("WY") or set(x) <= set("EL") for x in sequences.to_numpy()])


def assert_tell_the_subjects(codes):
    distances = np.square(codes[:, None] - codes).sum(axis=2) + np.diag(np.full(len(codes), np.inf))
    assert np.mean(SUBJECTS[distances.argmin(axis=1)] == SUBJECTS) > 0.9


def recommended(out):
    return np.array([int(line.split(",")[0]) for line in out.splitlines()[1:]])


@checks("python", "README", epochs=2)
@checks("python", "index", epochs=2)
def _(ran, out):
    assert_likely(*decimals(out), ran.X)
    assert ran.features.shape[1] == 100
    assert ran.new_digits.shape == (10, 784)
    assert np.corrcoef(ran.new_digits.mean(axis=0), ran.X.mean(axis=0))[0, 1] > 0.6


@checks("python", "deep", epochs=3)
def _(ran, out):
    assert_rebuilds(ran.coder, ran.X, 0.9)
    assert_drawn("codes.png")
    for bound in decimals(out):
        assert_likely(bound, ran.X)


@checks("python", "predict", epochs=30)
def _(ran, out):
    assert [score > 0.75 for score in decimals(out)] == [True] * 2
    assert ran.stepwise.score(ran.X[1500:], ran.y[1500:]) > 0.7


@checks("example", "dbn", epochs=2)
def _(ran, out):
    first, second = decimals(out)
    assert_likely(first, ran.X)
    assert_likely(second, ran.X)


@checks("example", "dbm", epochs=3)
def _(ran, out):
    ours, mean_digit = decimals(out)
    assert ours < mean_digit
    assert_drawn("completions.png")


@checks("python", "anomalies", epochs=200)
def _(ran, out):
    false_alarms, found = decimals(out)
    assert false_alarms < 0.15 < 0.7 < found


@checks("python", "images", epochs=1)
@checks("example", "convolution", epochs=1)
def _(ran, out):
    assert decimals(out)[0] > 0.9
    assert_drawn("filters.png")


@checks("python", "series", epochs=20)
@checks("example", "series", epochs=20)
def _(ran, out):
    assert decimals(out)[0] < 2.5
    assert out.split()[-1] == "2024-02-14"
    assert_drawn("series.png")


@checks("commands", "series", epochs=20)
def _(printed):
    assert [len(printed[name][0].splitlines()) for name in ("forecast", "score")] == [21, 201]
    assert np.median(decimals(printed["score"][0])) > 1


@checks("notebook", "1-rbm", epochs=10)
def _(ran, out):
    assert ran.full.score(ran.patches) > ran.apart + 2
    assert ran.exact_score == pytest.approx(ran.full.score(ran.patches))
    assert ran.errors[-1] < ran.errors[0]
    assert ran.likelihood == pytest.approx(ran.ours.score(ran.test))
    assert ran.divergence == pytest.approx(ran.ours.kl_divergence(ran.test))
    assert_likely(ran.better.score(ran.test), ran.digits)


@checks("notebook", "2-dbn", epochs=3)
def _(ran, out):
    *likelihoods, pretrained, plain, joint = decimals(out)
    for likelihood in likelihoods:
        assert_likely(likelihood, ran.X)
    assert pretrained > plain
    assert joint > 0.6


@checks("python", "likelihood", epochs=2)
def _(ran, out):
    score, exact, estimate = decimals(out)
    assert_likely(score, ran.X)
    assert abs(estimate - exact) < Z_LIMIT * ran.model.log_partition("ais").std_error


@checks("python", "recommender", epochs=100)
def _(ran, out):
    assert -load("films.rbm").score("held-out.csv") < GOOD_RMSE
    assert (ran.model.recommend(1, n=3) % 2 == 1).all()


@checks("python", "sequences", epochs=40)
def _(ran, out):
    scores = ran.model.score_samples(read_data("variants.fasta"))
    assert scores[:2].min() > scores[2:].max() + 2
    assert ran.effects[1] < ran.effects[0] < 0
    assert_drawn("logos.png", "contacts.png", "mutations.png")


@checks("python", "couplings", epochs=30)
def _(ran, out):
    assert ran.model.couplings_[ran.bonds > 0].mean() == pytest.approx(0.5, abs=0.1)
    assert abs(ran.model.couplings_[ran.bonds == 0]).max() < 0.1
    assert "No problems found." in out
    assert_drawn("pairs.png")


@checks("commands", "couplings", epochs=150)
def _(printed):
    designs = ["".join(row) for row in read_data("designs.fasta").to_numpy()]
    assert np.mean([set(x) <= set("WY") or set(x) <= set("EL") for x in designs]) > 0.9


@checks("python", "serving", epochs=20)
def _(ran, out):
    assert_allclose(ran.probabilities, ran.model.predict_proba(ran.X), atol=1e-4)
    assert ran.model.score(ran.X, ran.y) > 0.9


@checks("python", "tables", epochs=60)
def _(ran, out):
    assert_filled(ran.filled)
    assert len({draw.grams.sum() for draw in ran.five_tables}) == 5
    assert out.count("Gentoo") == 3


@checks("python", "topics", epochs=80)
def _(ran, out):
    assert_tell_the_subjects(ran.codes)
    assert decimals(out)[-1] < GOOD_PERPLEXITY


@checks("python", "training", epochs=2)
def _(ran, out):
    assert decimals(out)[0] < 0.7 * ran.X.var(axis=0).sum()
    assert_drawn("diagnostics.png")


@checks("commands", "command", epochs=40)
def _(printed):
    train, test = (pd.read_csv(name) for name in ("digits.csv", "test.csv"))
    pixels = (rows.drop(columns="label").to_numpy() for rows in (train, test))
    assert decimals(printed["score"][0])[0] > independent_score(*pixels) + 2
    assert np.load("features.npy").shape == (len(test), 100)
    assert_drawn("samples.png")
    assert load("textbook.rbm").centered is False


@checks("commands", "predict", epochs=20)
def _(printed):
    assert (pd.read_csv("labels.csv").label == pd.read_csv("test.csv").label).mean() > 0.9


@checks("commands", "tables", epochs=60)
def _(printed):
    assert_filled(pd.read_csv("filled.csv"))


@checks("commands", "index", epochs=40)
def _(printed):
    assert_tell_the_species(pd.read_csv("features.csv"))
    header, *rows = printed["sample"][0].splitlines()
    assert (header.split(","), len(rows)) == (list(BIRDS), 5)


@checks("commands", "recommender", epochs=100)
def _(printed):
    assert len(pd.read_csv("lists.csv").user.unique()) == 80
    assert (recommended(*printed["similar"])[:3] % 2 == 1).all()
    assert "ann" in load("updated.rbm").users_
    for out in printed["recommend"][:2]:  # both users like even items
        assert (recommended(out)[:3] % 2 == 0).all()
    errors = pd.read_csv("guesses.csv").rating.to_numpy() - HELD_OUT.rating.to_numpy()
    rmse = json.loads(*printed["score"])["rmse"]
    assert rmse == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert rmse < GOOD_RMSE


@checks("commands", "sequences", epochs=60)
def _(printed):
    assert share_in_the_family(read_data("new.fasta")) > 0.5
    assert pd.read_csv("contacts.csv").residue_j.tolist() == ["Y29"]
    assert max(decimals(printed["mutations"][0])) < 0
    assert share_in_the_family(read_data("whole.fasta")) == 1


@checks("commands", "topics", epochs=80)
def _(printed):
    assert_tell_the_subjects(pd.read_csv("codes.csv").to_numpy())
    assert_drawn("pictures/topics.png")
    assert float(re.search(r"perplexity +(\S+)", *printed["score"])[1]) < GOOD_PERPLEXITY


@checks("example", "autoencoder", epochs=4)
def _(ran, out):
    by_pca, ours = decimals(out)
    assert ours < by_pca
    assert_drawn("codes.png")


@checks("example", "dbn_classifier", epochs=6)
def _(ran, out):
    plain, pretrained, wake_sleep = decimals(out)
    assert plain + 0.1 < pretrained
    assert wake_sleep > 0.8
    assert_drawn("threes.png")


@checks("python", "features", epochs=3)
@checks("example", "features", epochs=3)
def _(ran, out):
    on_pixels, on_features = decimals(out)
    assert on_features > on_pixels > 0.85


@checks("example", "imputer", epochs=60)
def _(ran, out):
    ours, simple = decimals(out)[:2]
    assert ours < 0.5 * simple
    assert_allclose(ran.means, ran.truth["petal length (cm)"].mean(), atol=0.2)


@checks("example", "pytorch", epochs=20)
def _(ran, out):
    assert ran.difference < 1e-5
    assert ran.model.score(ran.X, ran.y) > 0.9


@checks("example", "rbm_classifier", epochs=10)
def _(ran, out):
    assert [accuracy > 0.8 for accuracy in decimals(out)] == [True] * 3


@checks("example", "recommender", epochs=100)
def _(ran, out):
    ours, guessing = decimals(out)
    assert ours < 0.8 * guessing
    assert re.findall(r"'(\w+) \d+'", out) == ["horror"] * 3 + ["western"] * 3


@checks("example", "regressor", epochs=25)
def _(ran, out):
    assert [r2 > 0.8 for r2 in decimals(out)] == [True] * 2


@checks("example", "sequences", epochs=40)
def _(ran, out):
    assert ran.paired.mean() > 0.25 + Z_LIMIT * np.sqrt(0.25 * 0.75 / len(ran.paired))


@checks("example", "tables", epochs=100)
def _(ran, out):
    assert ran.model.visible_["species"] == "categorical"
    *_, short, _, long = (line.split() for line in out.splitlines())
    assert (short[5], long[5]) == ("setosa", "virginica")
    assert float(short[3]) < 3 < float(long[3])


@checks("example", "topics", epochs=100)
def _(ran, out):
    assert ran.perplexity < 0.6 * ran.model.n_features_in_
    assert set(ran.test[ran.similarity.argmax()].split()) & set(ran.SUBJECTS[0].split())
