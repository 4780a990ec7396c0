"""RBMTopicModel on 20 Newsgroups: retrieval beside LDA, and perplexity beside the unigram model."""

import common
import numpy as np
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors

from harmonium import RBMTopicModel, read_data

N_TOPICS, N_RETRIEVED, N_VALIDATED = 50, 10, 1500


def newsgroups(folder, validate, logged):
    """Counts to fit and to test, then the labels of each."""
    parts = [folder / "20newsgroups" / part for part in ("train", "test")]
    counts = [read_data(f"{part}.npz").astype(np.float64) for part in parts]
    labels = [np.loadtxt(f"{part}_labels.txt", int) for part in parts]
    if logged:
        counts = [part.log1p().rint() for part in counts]
    if validate:
        return train_test_split(counts[0], labels[0], test_size=N_VALIDATED, random_state=0)
    return *counts, *labels


def precision(model, train, test, train_labels, test_labels):
    """The share of a test document's nearest training documents that are in its newsgroup."""
    index = NearestNeighbors(n_neighbors=N_RETRIEVED, metric="cosine").fit(model.transform(train))
    nearest = index.kneighbors(model.transform(test), return_distance=False)
    return np.mean(train_labels[nearest] == test_labels[:, None])


def unigram_perplexity(train, test):
    """With one more sighting of every word. As in `perplexity`, each document counts the same."""
    sightings, lengths = train.sum(axis=0) + 1, test.sum(axis=1)
    log_probabilities = test @ np.log(sightings / sightings.sum())
    return np.exp(-np.mean(log_probabilities[lengths > 0] / lengths[lengths > 0]))


def compare(folder, validate, *, logged):
    train, test, *_ = data = newsgroups(folder, validate, logged)
    print("Rounded log(1 + count)" if logged else "Raw counts")
    ours = RBMTopicModel(N_TOPICS, random_state=0)
    for model in LatentDirichletAllocation(N_TOPICS, random_state=0), ours:
        seconds, _ = common.timed(model.fit, train)
        print(f"  {type(model).__name__}, {seconds:.0f} s: precision {precision(model, *data):.3f}")
    unigram, perplexity = unigram_perplexity(train, test), ours.perplexity(test)
    print(f"  Perplexity {perplexity:.1f}, {1 - perplexity / unigram:.1%} below {unigram:.1f}")
    print(f"  With ten times the temperatures: {ours.perplexity(test, n_temperatures=10_000):.1f}")


def log_counts(folder, validate):
    compare(folder, validate, logged=True)


def raw_counts(folder, validate):
    compare(folder, validate, logged=False)


if __name__ == "__main__":
    common.run_cases(
        __doc__, log_counts, raw_counts, validate="hold out training documents: to choose settings"
    )
