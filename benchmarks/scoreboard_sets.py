"""The scoreboard's data sets, each split into training and test rows."""

import warnings
from functools import partial
from types import SimpleNamespace

import common
import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer

from harmonium import RBM, BoltzmannMachine, read_data, sequences

DENSITY = "nltcs plants dna mushrooms nips accidents pumsb_star baudio jester bnetflix".split()  # noqa: SIM905
FAMILIES = {
    "ww": "WW_domain_MSA.fasta",
    "kunitz": "kunitz.fasta.gz",
    "rf00379": "rf00379.fasta.gz",
    "pf00072": "pf00072.fasta.gz",
    "tem1": "tem1.a2m.gz",
}
COUPLED = {"dna": 0, "ising16": 0, "rf00379": 0, "tem1": 0, "caltech": 64, "genomes": 64}  # hidden
TABLES = ["penguins", "titanic", "concrete", "abalone", "taxis"]
ANOMALIES = "annthyroid glass ionosphere letter pendigits pima stamps vowels waveform wilt".split()  # noqa: SIM905


def case(train, test, *, weights=None, test_weights=None, anomalies=None, kind=RBM, **params):
    """`params` are those of the manual's recipe for such data."""
    return SimpleNamespace(**locals())


def density(name, folder):
    paths = (folder / "density" / f"{name}.{part}.data.gz" for part in ("train", "test"))
    return case(*(np.loadtxt(path, np.float32, delimiter=",") for path in paths))


def arrays(path, folder, names=("train", "test")):
    parts = np.load(folder / path)
    return case(*(parts[name].reshape(len(parts[name]), -1).astype(np.float32) for name in names))


def mnist(folder):
    return case(common.mnist(folder), common.reference_test_set(folder), n_components=500)


def family(file, folder):
    """A tenth of the distinct sequences is held out. Each part has weights of its own."""
    with warnings.catch_warnings(action="ignore"):  # of insertions and unknown letters
        alignment = read_data(folder / "proteins" / file).dropna().drop_duplicates()
    train, test = split(alignment, 0.9)
    weights, test_weights = map(sequences.sequence_weights, (train, test))
    recipe = {"n_components": 100, "hidden": "drelu"}
    found = case(train, test, weights=weights, test_weights=test_weights, **recipe)
    if (scan := folder / "proteins" / f"{file.partition('.')[0]}_mutants.csv.gz").exists():
        found.mutants = alignment, pd.read_csv(scan)
    return found


def table(name, folder):
    """Its whole rows, without the columns that are mostly empty or have rare categories."""
    rows = pd.read_csv(folder / "tables" / f"{name}.csv")
    rows = rows.dropna(axis=1, thresh=len(rows) // 2).dropna()
    text = rows.select_dtypes(exclude="number")
    rows = rows.drop(columns=[x for x in text if text[x].nunique() > 20])
    train, test = split(rows, 0.75)
    for name in text.columns.intersection(rows.columns):
        test = test[test[name].isin(train[name])]
    return case(train, test)


def breast_cancer(_folder):
    return case(*split(pd.DataFrame(load_breast_cancer().data), 0.75))


def anomalies(name, folder):
    """It trains on half of the normal rows, at most 1,500."""
    parts = np.load(folder / "anomalies" / f"{name}.npz")
    normal, odd = (pd.DataFrame(parts["X"][parts["y"] == x].astype(float)) for x in (0, 1))
    return case(*split(normal, min(0.5, 1500 / len(normal))), anomalies=odd)


def coupled(name, n_components, folder):
    """The same rows, for a Boltzmann machine."""
    found = SETS[name](folder)
    found.kind, found.params = BoltzmannMachine, {"n_components": n_components}
    if name == "rf00379":  # the noise of fewer would hide how well the pairs agree
        found.n_samples = 5000
    return found


def split(rows, share):
    rows = rows.iloc[np.random.default_rng(0).permutation(len(rows))]
    return rows.iloc[: round(share * len(rows))], rows.iloc[round(share * len(rows)) :]


SETS = {
    **{name: partial(density, name) for name in DENSITY},
    **{name: partial(arrays, f"density/{name}.npz") for name in ("caltech", "mickey", "retina")},
    "ising8": partial(arrays, "ising/ising8.npz", names=("ini0", "ini1")),
    "ising16": partial(arrays, "ising/ising16.npz"),
    "genomes": partial(arrays, "genomes/genomes805.npz"),
    "mnist": mnist,
    **{name: partial(family, file) for name, file in FAMILIES.items()},
    **{name: partial(table, name) for name in TABLES},
    "breast_cancer": breast_cancer,
    **{name: partial(anomalies, name) for name in ANOMALIES},
    **{f"{name}_boltzmann": partial(coupled, name, n) for name, n in COUPLED.items()},
}
