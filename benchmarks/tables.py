"""Users' own tables: filling gaps beside scikit-learn's imputers, and drawing protein sequences."""

import warnings

import common
import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

from harmonium import RBM, RBMImputer, read_data

HIDDEN_SHARE = 0.2
N_SAMPLES = 10_000
N_DRAWS = 11  # the truth has 12 possible ranks among them, of which the central half are 6


def by_peer(imputer, table, numbers, drop_first):
    """Numbers are standardised, and a category is the largest of its one-hot columns."""
    means, spreads = table[numbers].mean(), table[numbers].std()
    parts = {
        name: ((column - means[name]) / spreads[name]).to_frame()
        if name in numbers
        else pd.get_dummies(column, dtype=float).mask(column.isna())
        for name, column in table.items()
    }
    wide = pd.concat(parts, axis=1)
    implied = [
        (name, parts[name].columns[0]) for name in table if drop_first and name not in numbers
    ]
    given = wide.drop(columns=implied)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        filled = pd.DataFrame(imputer.fit_transform(given.to_numpy()), columns=given.columns)
    for name, first in implied:
        filled[name, first] = 1 - filled[name].sum(axis=1)
    return pd.DataFrame(
        {
            name: filled[name][name] * spreads[name] + means[name]
            if name in numbers
            else filled[name].idxmax(axis=1)
            for name in table
        }
    )


def scores(filled, truth, hidden, numbers):
    """Standardised RMSE over the hidden numbers, and accuracy over the hidden categories."""
    errors = ((filled[numbers] - truth[numbers]) / truth[numbers].std()).to_numpy(float)
    others = truth.columns.difference(numbers)
    right = filled[others].astype(str) == truth[others].astype(str)
    rmse = np.sqrt(np.mean(errors[hidden[numbers]] ** 2))
    return rmse, right.to_numpy()[hidden[others]].mean() if len(others) else np.nan


def by_peers(table, numbers):
    forest = RandomForestRegressor(20, max_features=0.33, random_state=0)
    peers = {
        "mean and mode": SimpleImputer(),
        "KNNImputer": KNNImputer(),
        "IterativeImputer": IterativeImputer(random_state=0),
        "with forests": IterativeImputer(forest, max_iter=3, random_state=0),
    }
    # A regression that sees all of a category's other columns just repeats their starting guess.
    return {
        label: by_peer(peer, table, numbers, drop_first=isinstance(peer, IterativeImputer))
        for label, peer in peers.items()
    }


def real_tables(folder):
    for name in "penguins", "titanic", "concrete":
        yield name, read_data(folder / "tables" / f"{name}.csv")
    for name in "breast_cancer", "diabetes", "wine":
        yield name, getattr(datasets, f"load_{name}")(as_frame=True).data


def impute(folder, validate):
    for name, truth in real_tables(folder):
        numbers = truth.select_dtypes("number").columns
        results = {}
        for seed in (1,) if validate else (100, 101, 102):
            hidden = truth.notna() & (
                np.random.default_rng(seed).random(truth.shape) < HIDDEN_SHARE
            )
            table = truth.mask(hidden)
            fills = by_peers(table, numbers)
            fills["RBMImputer"] = RBMImputer(random_state=0).fit_transform(table)
            for label, filled in fills.items():
                results.setdefault(label, []).append(scores(filled, truth, hidden, numbers))
        for label, rows in results.items():
            print(
                "{}, {}: RMSE {:.3f}, accuracy {:.3f}".format(name, label, *np.mean(rows, axis=0))
            )


def intervals(folder, validate):
    """How often a hidden number lies in the central half of its draws. Ties are split at random."""
    random = np.random.default_rng(1 if validate else 100)
    for name in "abalone", "taxis":
        truth = read_data(folder / "tables" / f"{name}.csv")
        hidden = truth.notna() & (random.random(truth.shape) < 0.1)
        table = truth.mask(hidden)
        imputer = RBMImputer(random_state=0).fit(table)
        draws, shares = imputer.sample(table, N_DRAWS, random_state=0), []
        for column in truth.select_dtypes("number"):
            errors = np.array([(x[column] - truth[column])[hidden[column]] for x in draws])
            ranks = random.integers((errors < 0).sum(axis=0), (errors <= 0).sum(axis=0) + 1)
            shares.append(f"{column} {np.mean(np.abs(ranks - N_DRAWS / 2) < N_DRAWS / 4):.0%}")
        print(f"{name}:", ", ".join(shares))


def rides(folder, validate):
    real = read_data(folder / "tables" / "taxis.csv")
    drawn = RBM(random_state=int(validate)).fit(real).sample(N_SAMPLES, random_state=0)
    for label, rows in ("real", real), ("drawn", drawn):
        shares = map(np.mean, (rows.total < rows.fare, rows.tip == 0, rows.tolls == 0))
        print("{}: total below fare {:.1%}, no tip {:.1%}, no tolls {:.1%}".format(label, *shares))


def connected_correlations(sequences):
    """`f(a, b) - f(a) f(b)`, for each pair of letters at two different sites."""
    units = pd.get_dummies(sequences, dtype=float).to_numpy()
    sites = np.arange(units.shape[1]) // (units.shape[1] // sequences.shape[1])
    return np.cov(units.T, bias=True)[sites[:, None] < sites]


def sequences(folder, validate):
    distinct = read_data(folder / "proteins" / "WW_domain_MSA.fasta").drop_duplicates()
    seconds, model = common.timed(RBM(random_state=int(validate)).fit, distinct)
    samples = model.sample(N_SAMPLES, random_state=0)
    r = np.corrcoef(*map(connected_correlations, (distinct, samples)))[0, 1]
    copies = len(samples.merge(distinct)) / N_SAMPLES
    print(f"WW, {len(distinct):,} sequences, {seconds:.0f} s: r {r:.3f}, copies {copies:.2%}")


if __name__ == "__main__":
    common.run_cases(
        __doc__, impute, intervals, rides, sequences, validate="use other seeds: to choose settings"
    )
