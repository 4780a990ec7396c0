"""Default fits of every density, Ising, genome, sequence, table and anomaly set.

Each row goes into a JSON file as it ends, and rows that the file already has are skipped.
"""

import json
import time
import warnings
from pathlib import Path

import common
import numpy as np
import pandas as pd
from scipy.stats import spearmanr
from scoreboard_peers import Coding, mixture, pair_correlation, sample_errors
from scoreboard_sets import SETS
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

from harmonium import RBM, sequences

QUICK = ["nltcs", "dna", "mushrooms", "ising8", "penguins", "concrete", "glass", "vowels"]
# The best that we found from any kind of model; for the Ising sets, the true likelihood.
PUBLISHED = {
    "dna": -79.06,
    "nips": -270.7,
    "accidents": -26.74,
    "pumsb_star": -22.75,
    "caltech": -107.8,
    "ising8": -18.14,
    "ising16": -75.35,
    "genomes": -391.2,
    "mnist": -84.6,
}
N_FOLDS, MOST_PEER_ROWS, N_REVERSE_ROWS = 20, 10_000, 32


def measure(case, options, name):
    model = case.kind(random_state=options.seed, n_threads=options.threads, **case.params)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        started = time.process_time()
        model.fit(case.train, sample_weight=case.weights)
        row = {"seconds": time.process_time() - started}
        samples = model.sample(
            getattr(case, "n_samples", options.samples), random_state=options.seed
        )
        row["log_z_error"] = model.log_partition().std_error
    row["warnings"] = [str(warning.message) for warning in said]
    chosen = "algorithm", "weight_decay", "l1", "l1_squared", "n_iter"
    row["chosen"] = {x: getattr(model, f"{x}_") for x in chosen if hasattr(model, f"{x}_")}
    if options.models:
        model.save(options.models / f"{name}.safetensors")

    coding, train = Coding(case.train), case.train[:MOST_PEER_ROWS]
    weights = np.ones(len(train)) if case.weights is None else case.weights[:MOST_PEER_ROWS]
    rows, samples = coding.units(train), coding.units(samples)
    row["mean_error"], row["total_variation"] = sample_errors(rows, weights, samples)
    row["pair_correlation"] = pair_correlation(coding, rows, weights, samples)
    peers = {
        "independent": mixture(coding, train, weights, 1, full=False),
        "mixture": mixture(coding, train, weights, 4 if coding.real else 32),
        **({"gaussian": mixture(coding, train, weights, 1)} if coding.real else {}),
    }
    row |= {x: np.average(f(case.test), weights=case.test_weights) for x, f in peers.items()}
    # A density and a mass cannot be compared, so both sides must read the columns alike.
    if np.isfinite(getattr(model, "visible_variance_", [])).sum() == len(coding.real):
        row |= likelihoods(model, case, np.log(coding.scale).sum())
    if case.anomalies is not None:
        row["neighbours_auc"] = neighbours_auc(coding, case)
    if hasattr(case, "mutants"):
        alignment, scan = case.mutants
        effects = sequences.mutation_effects(model, alignment, scan.mutant)
        row["rank_correlation"] = spearmanr(effects, scan.fitness_2500, nan_policy="omit").statistic
    if case.kind is not RBM:
        row |= of_couplings(model, case, name)
    if options.diagnose:
        row["problems"] = model.diagnose(case.train, sample_weight=case.weights).problems
    return {x: y.item() if isinstance(y, np.generic) else y for x, y in row.items()}


def likelihoods(model, case, log_scale):
    """Of standardised columns. The folds' means let two runs be compared row by row."""
    scores = model.score_samples(case.test).astype(float) + log_scale
    weights = np.ones(len(scores)) if case.test_weights is None else case.test_weights
    folds = [np.average(scores[i::N_FOLDS], weights=weights[i::N_FOLDS]) for i in range(N_FOLDS)]
    found = {
        "likelihood": np.average(scores, weights=weights),
        "folds": np.round(folds, 3).tolist(),
    }
    if case.anomalies is not None:
        both = np.append(scores, model.score_samples(case.anomalies) + log_scale)
        found["auc"] = roc_auc_score(np.arange(len(both)) < len(scores), both)
    return found


def of_couplings(model, case, name):
    """The mean coupling of a lattice's neighbours; or AIS less reverse AIS, with its error."""
    if name.startswith("ising"):
        sites = np.arange(len(model.couplings_)).reshape(round(len(model.couplings_) ** 0.5), -1)
        each = [model.couplings_[sites, np.roll(sites, 1, axis)] for axis in (0, 1)]
        return {"neighbours_coupling": np.mean(each)}
    if not model.n_components:
        return {}
    rows = np.random.default_rng(0).choice(case.test, N_REVERSE_ROWS, replace=False)
    gaps = model.score_samples(rows) - model.score_samples(rows, method="reverse_ais")
    return {"reverse_gap": gaps.mean(), "reverse_gap_error": gaps.std() / np.sqrt(len(gaps))}


def neighbours_auc(coding, case):
    """By the distance to the fifth nearest training row, on standardised columns."""
    rows = np.vstack([coding.units(case.test), coding.units(case.anomalies)])
    distances, _ = NearestNeighbors().fit(coding.units(case.train)).kneighbors(rows)
    return roc_auc_score(np.arange(len(rows)) >= len(case.test), distances[:, -1])


def summary(board):
    table = pd.DataFrame(board).T.assign(published=pd.Series(PUBLISHED))
    for name in table.columns.intersection(["warnings", "problems"]):
        table[name] = table[name].str.len()
    shown = "likelihood independent gaussian mixture published auc neighbours_auc mean_error "
    shown += "pair_correlation total_variation warnings problems seconds"
    return table[[name for name in shown.split() if name in table]].astype(float)


def comparison(old, new):
    """The noise is two standard errors, from the test rows and from AIS, but not from the seed."""
    rows = {}
    for name in (x for x in new if "folds" in new[x] and "folds" in old.get(x, ())):
        before, after = old[name], new[name]
        of_rows = np.subtract(after["folds"], before["folds"]).var(ddof=1) / N_FOLDS
        rows[name] = {
            "before": before["likelihood"],
            "after": after["likelihood"],
            "change": after["likelihood"] - before["likelihood"],
            "noise": 2 * np.sqrt(of_rows + before["log_z_error"] ** 2 + after["log_z_error"] ** 2),
            "seconds before": before["seconds"],
            "seconds after": after["seconds"],
        }
    table = pd.DataFrame(rows).T
    verdict = np.sign(table.change) * (table.change.abs() > table.noise)
    return table.assign(verdict=verdict.map({-1: "WORSE", 0: "", 1: "better"}))


def show(table):
    print(table.to_string(na_rep="", float_format="{:.2f}".format))
    print(table.filter(like="seconds").sum().round().to_string())


def main():
    command = common.parser(__doc__)
    command.add_argument("results", type=Path, help="the JSON file to write, or to go on with")
    command.add_argument("--only", nargs="*", choices=SETS, default=SETS, metavar="SET")
    command.add_argument("--quick", dest="only", action="store_const", const=QUICK)
    command.add_argument("--against", type=Path, help="the results of another run")
    command.add_argument("--diagnose", action="store_true", help="also count its problems")
    command.add_argument("--models", type=Path, help="a folder in which to keep the models")
    command.add_argument("--samples", type=int, default=1000)
    command.add_argument("--seed", type=int, default=0)
    command.add_argument("--threads", type=int, default=1)
    options = command.parse_args()
    common.print_machine()
    board = json.loads(options.results.read_text()) if options.results.exists() else {}
    for name in (name for name in options.only if name not in board):
        board[name] = measure(SETS[name](options.data), options, name)
        lines = (f"{json.dumps(x)}: {json.dumps(board[x])}" for x in SETS if x in board)
        options.results.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        print(name, {x: y for x, y in board[name].items() if x != "folds"}, flush=True)
    show(summary(board))
    if options.against:
        show(comparison(json.loads(options.against.read_text()), board))


if __name__ == "__main__":
    main()
