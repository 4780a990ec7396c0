"""Default fits of clustered data: are all clusters there, at their true shares?"""

import common
import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from harmonium import RBM

N_SAMPLES, N_REVERSE_ROWS = 2000, 128
N_LATTICES = 20_000  # the share among 2,000 has a standard error of 0.011
PLAIN = {"algorithm": "pcd", "random_state": 0}


def genome_rows(folder):
    parts = np.load(folder / "genomes" / "genomes805.npz")
    return parts["train"].astype(np.float32), parts["test"].astype(np.float32)


def fit_and_report(name, train, test, seed=0):
    RBM(n_iter=3).fit(train)  # compiles
    seconds, model = common.timed(RBM(random_state=seed).fit, train)
    chosen = f"{model.algorithm_}, decay {model.weight_decay_:.2g}, l1 {model.l1_:.2g}"
    print(f"{name}: {model.score(test):.2f} in {seconds:.0f} s ({chosen}, {model.n_iter_} epochs)")
    return model


def genomes(folder):
    """Five seeds. The clusters are four k-means cells in two principal components."""
    train, test = genome_rows(folder)
    clusters = make_pipeline(PCA(2, random_state=0), KMeans(4, n_init=10, random_state=0)).fit(
        train
    )
    for seed in range(5):
        model = fit_and_report(f"genomes, seed {seed}", train, test, seed)
        theirs, ours = (
            np.bincount(clusters.predict(rows), minlength=4) / len(rows)
            for rows in (train, model.sample(N_SAMPLES, random_state=seed))
        )
        distance = np.abs(ours - theirs).sum() / 2
        print(f"shares {ours.round(2)} against {theirs.round(2)}: total variation {distance:.3f}")
        common.print_reverse_gap(model, test, N_REVERSE_ROWS)
    print(model.diagnose(train))


def flawed(folder):
    """Three models that lose a population, each of which `diagnose` must flag."""
    train, _ = genome_rows(folder)
    for params in {}, {"algorithm": "pt"}, {"n_components": 20}:
        model = RBM(**PLAIN | params).fit(train)
        print(params, *model.diagnose(train).problems or ["NOT FLAGGED"], sep="\n  ")


def ising(folder):
    parts = np.load(folder / "ising" / "ising8.npz")
    train, test = (parts[name].astype(np.float32) for name in ("ini0", "ini1"))
    model = fit_and_report("Ising", train, test)
    for name, rows in ("samples", model.sample(N_LATTICES, random_state=0)), ("training", train):
        signs = np.sign(rows.mean(axis=1) - 0.5)
        print(f"positive magnetisation, {name}: {np.mean(signs[signs != 0] > 0):.3f}")
    print("problems:", model.diagnose(train).problems)


def chorales(folder):
    """Single frames of the JSB chorales, whole and with half of their notes missing."""
    parts = np.load(folder / "music" / "jsb_chorales.npz")
    train, test = (parts[name].astype(np.float32) for name in ("train", "test"))
    model = fit_and_report("JSB frames", train, test)
    print("problems:", model.diagnose(train).problems)

    # Summing over the missing half is finding log Z of the RBM of that half.
    missing, errors = np.arange(88) % 2 == 0, []
    weights, visible_bias = model.components_, model.intercept_visible_
    for row in test[:: len(test) // 20][:20]:
        hidden_bias = model.intercept_hidden_ + weights[:, ~missing] @ row[~missing]
        rest = RBM.from_parameters(weights[:, missing], visible_bias[missing], hidden_bias)
        log_z = rest.log_partition(n_temperatures=1000).value
        ours = -model.free_energy(np.where(missing, np.nan, row)[None])[0]
        errors.append(ours - log_z - visible_bias[~missing] @ row[~missing])
    print(
        f"half missing, less AIS: {np.mean(errors):.3f} ± {np.std(errors) / np.sqrt(20):.3f} nats"
    )


if __name__ == "__main__":
    common.run_cases(__doc__, genomes, flawed, ising, chorales)
