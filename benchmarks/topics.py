"""RBMTopicModel on 20 Newsgroups: its words beside NMF's, retrieval beside LDA, and perplexity."""

import common
import numpy as np
from sklearn.decomposition import NMF, LatentDirichletAllocation
from sklearn.feature_extraction.text import TfidfTransformer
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


def npmi(topics, documents):
    """Normalised pointwise mutual information, averaged over each topic's pairs of words."""
    values = []
    for words in topics:
        present = (documents[:, words] > 0).toarray().astype(float)
        shares, pairs = present.mean(axis=0), np.triu_indices(len(words), 1)
        both = (present.T @ present / len(present))[pairs]
        with np.errstate(all="ignore"):
            normalised = np.log(both / np.outer(shares, shares)[pairs]) / -np.log(both)
        values.append(np.where(both > 0, normalised, -1).mean())
    return np.mean(values)


def coherence(folder, validate):
    """The ten top words of each of 20 topics, from raw counts."""
    train, test, *_ = newsgroups(folder, validate, logged=False)
    vocabulary = np.array((folder / "20newsgroups" / "vocab.txt").read_text().split())
    ours = RBMTopicModel(20, random_state=0).fit(train).top_words(range(train.shape[1]))
    peer = NMF(20, max_iter=500, random_state=0).fit(TfidfTransformer().fit_transform(train))
    theirs = np.argsort(-peer.components_)[:, :10]
    for name, topics in ("RBMTopicModel", np.array(ours, int)), ("NMF on TF-IDF", theirs):
        distinct = len(np.unique(topics)) / topics.size
        print(f"{name}: NPMI {npmi(topics, test):.3f}, {distinct:.0%} distinct")
        print(*(f"  {' '.join(words)}" for words in vocabulary[topics]), sep="\n")


def log_counts(folder, validate):
    compare(folder, validate, logged=True)


def raw_counts(folder, validate):
    compare(folder, validate, logged=False)


if __name__ == "__main__":
    common.run_cases(
        __doc__,
        coherence,
        log_counts,
        raw_counts,
        validate="hold out training documents: to choose settings",
    )
