"""`RBM(100, hidden="drelu")` on protein families: motifs, contacts and mutation effects."""

import resource
import time
import tracemalloc
import warnings

import common
import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from scoreboard_peers import Coding, pair_correlation, sample_errors

from harmonium import RBM, BoltzmannMachine, read_data, sequences


def family(folder, name):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The insertions|.* were read as missing")
        return read_data(folder / "proteins" / name)


def fitted(alignment, **params):
    """The model and the sequences' weights. The time is that of both."""

    def fit():
        weights = sequences.sequence_weights(alignment)
        model = RBM(100, hidden="drelu", random_state=0).set_params(**params)
        return model.fit(alignment, sample_weight=weights), weights

    seconds, (model, weights) = common.timed(fit)
    print(
        f"{len(alignment):,} sequences, worth {weights.sum():,.0f}: {seconds:.0f} s, "
        f"l1_squared {model.l1_squared_:g}, {median_sites(model):.1f} sites a strong unit"
    )
    return model, weights


def median_sites(model):
    """The participation ratio of the sites' squared weights, for the 20 strongest units."""
    weights = model.components_.reshape(100, model.n_features_in_, -1)
    squares = weights.var(axis=2)
    squares = squares[np.argsort(-squares.sum(axis=1))[:20]]
    return np.median(squares.sum(axis=1) ** 2 / np.square(squares).sum(axis=1))


def print_contacts(folder, name, model, alignment, weights, ranks):
    """The share of true contacts among the best pairs at least 5 sites apart."""
    truth = np.load(folder / "proteins" / f"{name}_contacts.npz")["contacts"]
    pairs = np.triu_indices(len(truth), 5)
    scores = sequences.contact_scores(model, alignment, sample_weight=weights)
    hits = truth[pairs][np.argsort(-scores[pairs])]
    print(f"{name}: precision", *(f"{hits[:rank].mean():.2f} at rank {rank};" for rank in ranks))


def kunitz(folder):
    alignment = family(folder, "kunitz.fasta.gz")
    for seed in range(3):
        model, weights = fitted(alignment, random_state=seed)
        print_contacts(folder, "kunitz", model, alignment, weights, (50, 100))


def contacts(folder):
    """Of a family that had no part in choosing the contact score."""
    alignment = family(folder, "pf00072.fasta.gz")
    model, weights = fitted(alignment)
    print_contacts(folder, "pf00072", model, alignment, weights, (100, 200))


def tem1(folder):
    """Rank correlation with the measured fitness, beside a model of independent sites."""
    alignment = family(folder, "tem1.a2m.gz")
    model, weights = fitted(alignment)
    scan = pd.read_csv(folder / "proteins" / "tem1_mutants.csv.gz")
    independent = RBM(1, n_iter=1, learning_rate=1e-9)
    with warnings.catch_warnings(action="ignore"):  # that it has learnt nothing
        independent.fit(alignment, sample_weight=weights).components_[:] = 0
    for name, each in ("RBM", model), ("independent sites", independent):
        effects = sequences.mutation_effects(each, alignment, scan.mutant)
        rho = spearmanr(effects, scan.fitness_2500, nan_policy="omit").statistic
        print(f"TEM-1, {name}: rho {rho:.3f} on {np.isfinite(effects).sum():,} mutants")


def potts(folder):
    """The same for `BoltzmannMachine()`, with its CPU time and the process's peak memory."""
    alignment = family(folder, "tem1.a2m.gz")
    weights, started = sequences.sequence_weights(alignment), time.process_time()
    model = BoltzmannMachine(n_threads=1, random_state=0).fit(alignment, sample_weight=weights)
    seconds, peak = (
        time.process_time() - started,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    print(f"{seconds:.0f} s, {peak / 1e6:.1f} GB, l1 {model.l1_:g}, decay {model.weight_decay_:g}")
    scan = pd.read_csv(folder / "proteins" / "tem1_mutants.csv.gz")
    effects = sequences.mutation_effects(model, alignment, scan.mutant)
    rho = spearmanr(effects, scan.fitness_2500, nan_policy="omit").statistic
    print(f"TEM-1, Potts model: rho {rho:.3f}")


def potts_contacts(folder):
    """The same family as in `contacts`, after a short fit."""
    alignment = family(folder, "pf00072.fasta.gz")
    weights = sequences.sequence_weights(alignment)
    model = BoltzmannMachine(n_iter=20, n_threads=1, random_state=0)
    model.fit(alignment, sample_weight=weights)
    print_contacts(folder, "pf00072", model, alignment, weights, (100, 200))


def rna(folder):
    """2,000 samples beside the weighted rows, for three seeds."""
    alignment = family(folder, "rf00379.fasta.gz")
    coding = Coding(alignment)
    for seed in range(3):
        model, weights = fitted(alignment, random_state=seed)
        rows, samples = map(coding.units, (alignment, model.sample(2000, random_state=seed)))
        error = sample_errors(rows, weights, samples)[0]
        pairs = pair_correlation(coding, rows, weights, samples)
        print(f"rf00379: letters' shares within {error:.3f}, pair covariances at r = {pairs:.3f}")


def penalties(folder):
    """The likelihood of held-out sequences that no training sequence is 80% like."""
    for name in "kunitz.fasta.gz", "tem1.a2m.gz", "WW_domain_MSA.fasta":
        alignment = family(folder, name).dropna().drop_duplicates()
        weights = sequences.sequence_weights(alignment)
        chosen = np.random.default_rng(0).choice(len(weights), 400, False, weights / weights.sum())
        held_out = alignment.iloc[chosen]
        codes = (rows.apply(lambda site: site.cat.codes) for rows in (alignment, held_out))
        train = alignment[cdist(*codes, "hamming").min(axis=1) > 0.2]
        usual = None
        for factor in 1, 1 / 4, 4:
            model, _ = fitted(train, l1_squared=usual * factor if usual else "auto")
            usual, log_z = usual or model.l1_squared_, model.log_partition(n_temperatures=2000)
            print(f"{name}: {-model.free_energy(held_out).mean() - log_z.value:.2f} nats")


def weighting(folder):
    """50,000 distinct sequences of 215 sites: copies of TEM-1's relatives, a tenth mutated."""
    codes = family(folder, "tem1.a2m.gz").apply(lambda site: site.cat.codes).to_numpy()
    rng = np.random.default_rng(0)
    codes = rng.choice(codes, 50_000)
    codes = np.where(rng.random(codes.shape) < 0.1, rng.integers(21, size=codes.shape), codes)
    sequences.sequence_weights(codes[:2])  # compiles
    tracemalloc.start()
    seconds, _ = common.timed(sequences.sequence_weights, codes)
    print(f"Weighting: {seconds:.0f} s, with {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


if __name__ == "__main__":
    common.run_cases(
        __doc__, kunitz, contacts, tem1, potts, potts_contacts, rna, weighting, penalties
    )
