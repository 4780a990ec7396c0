from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import harmonium

pytestmark = pytest.mark.filterwarnings("error")
WORDS = [f"{subject}{n}" for subject in ("sea", "sky", "war") for n in range(8)]
# The generating distribution's perplexity, given the subject. The unigram model's is 24.
BEST = np.exp(-0.9 * np.log(0.9 / 8) - 0.1 * np.log(0.1 / 16))


def test_a_pipeline_learns_the_subjects_of_text(quick, corpus):
    counts, subjects = corpus
    texts = [" ".join(np.repeat(WORDS, row)) for row in counts]
    pipeline = make_pipeline(CountVectorizer(), quick(), KNeighborsClassifier(metric="cosine"))
    assert pipeline.fit(texts[:200], subjects[:200]).score(texts[200:], subjects[200:]) > 0.98
    assert BEST < np.exp(-pipeline[:2].score(texts[200:])) < 1.2 * BEST
    vectorizer, model = pipeline[0], pipeline[1]
    top = model.top_words(vectorizer.get_feature_names_out(), n=3)
    assert top == model.top_words(vectorizer.vocabulary_, n=3)
    assert np.shape(top) == (6, 3)
    assert {words[0][:3] for words in top} == {"sea", "sky", "war"}


@pytest.mark.slow
def test_empty_and_very_long_documents_share_a_corpus(quick, fitted, counts):
    empty, long = np.zeros((50, 24), int), counts[:3] * 100_000
    assert_array_equal(quick().fit(np.vstack([empty, counts])).components_, fitted.components_)
    mixed = np.vstack([empty, long, counts])
    model = quick().fit(mixed)
    assert model.perplexity(counts) == pytest.approx(fitted.perplexity(counts), rel=0.05)
    assert model.perplexity(mixed) == model.perplexity(mixed[50:])
    assert model.perplexity(long) < 1.2 * BEST
    codes = model.transform(mixed)
    assert_array_equal(codes[:50], 0.5)
    assert_allclose(codes[50:53], codes[50:53].round(), atol=1e-6)


def test_a_corpus_of_long_documents_is_learnt(quick, counts):
    assert quick().fit(counts * 1000).perplexity(counts * 1000) < 1.3 * BEST


def test_weights_count_documents(quick, corpus):
    counts, subjects = corpus
    model = quick().fit(counts, sample_weight=subjects > 0)
    assert model.perplexity(counts[subjects > 0]) < 1.2 * BEST
    assert model.perplexity(counts[subjects == 0]) > 24


def test_neither_the_container_nor_threads_nor_logging_change_the_model(quick, counts):
    expected = quick(n_iter=15).fit(counts).components_
    frame = pd.DataFrame(counts, columns=WORDS, index=np.arange(300)[::-1])
    for X in sparse.csr_matrix(counts), sparse.coo_array(counts), counts.tolist(), frame:
        assert_array_equal(quick(n_iter=15, n_threads=2, verbose=1).fit(X).components_, expected)


def test_a_code_keeps_the_precision_and_ignores_other_rows(fitted, counts):
    codes, single = fitted.transform(counts), fitted.transform(counts.astype(np.float32))
    assert (codes.dtype, single.dtype) == (np.float64, np.float32)
    assert_allclose(single, codes, atol=1e-4)
    assert_array_equal(fitted.transform(counts[7:8]), codes[7:8])


@pytest.mark.parametrize("X", [[[3, 1]], [[2], [5]], np.eye(4), [[1, 0, 0], [4, 0, 0]]])
def test_degenerate_corpora_give_finite_answers(quick, X):
    with pytest.warns(ConvergenceWarning):
        model = quick(n_components=1, n_iter=20).fit(X)
    assert np.isfinite([*model.transform(X).flat, model.perplexity(X)]).all()


def test_a_saved_model_gives_the_same_answers(quick, counts, tmp_path):
    frame = pd.DataFrame(counts, columns=WORDS)
    model = quick().fit(frame, X_val=frame[:20])
    model.save(tmp_path / "model")
    loaded = harmonium.load(tmp_path / "model")
    assert_array_equal(loaded.transform(frame), model.transform(frame))
    assert loaded.perplexity(frame) == model.perplexity(frame)
    assert loaded.top_words() == model.top_words(WORDS)
    assert (loaded.get_params(), loaded.history_) == (model.get_params(), model.history_)
    assert set(loaded.history_) == {"completion_perplexity", "val_completion_perplexity"}


def test_the_file_of_format_1_opens():
    model = harmonium.load(Path(__file__).parents[1] / "formats" / "topics-1.safetensors")
    documents = pd.DataFrame(np.arange(48).reshape(2, 24) // 8 % 3, columns=WORDS)
    assert model.perplexity(documents) == pytest.approx(18.70132984246234, rel=1e-9)
    assert model.top_words(n=1) == [["sky7"], ["sea7"], ["sea7"]]


def test_a_resumed_run_equals_an_unbroken_one(quick, fitted, counts, tmp_path):
    quick().fit(counts, checkpoint=tmp_path / "run", callback=lambda m: m.n_iter_ == 40)
    epochs = []
    model = quick().fit(counts, checkpoint=tmp_path / "run", callback=epochs.append)
    assert len(epochs) == 20
    assert_array_equal(model.components_, fitted.components_)
    with pytest.raises(ValueError, match="X"):
        quick().fit(counts[1:], checkpoint=tmp_path / "run")


def test_early_stopping_ends_a_run_that_validation_documents_do_not_gain_from(quick, counts):
    model = quick(early_stopping=True)
    with pytest.warns(ConvergenceWarning, match="no better than word frequencies"):
        model.fit(counts, X_val=np.ones((5, 24)))
    assert model.n_iter_ < 60


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        ({"learning_rate": 1000}, "learning_rate=1000"),
        ({"learning_rate": 1e-6}, "learning_rate=1e-06"),
        ({"n_iter": 1, "batch_size": 300}, "raise n_iter"),
        ({"weight_decay": 100}, "weight_decay"),
    ],
)
def test_a_useless_model_is_not_silent(quick, counts, params, cause):
    with pytest.warns(ConvergenceWarning, match=f"no better than word frequencies.*{cause}"):
        quick(**{"n_iter": 10, "batch_size": 10} | params).fit(counts)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (["some text", "more text"], "holds text.*CountVectorizer"),
        (pd.DataFrame({"n": [1], "body": ["some text"]}), "holds text"),
        ([[1, 2], [3, -1]], "Negative.*-1.*word counts"),
        ([[1, np.nan]], "NaN"),
        ([[1, np.inf]], "inf"),
        (np.zeros((3, 2)), "Every document in X is empty"),
    ],
)
def test_what_is_not_counts_is_refused(quick, X, message):
    with pytest.raises(ValueError, match=message):
        quick().fit(X)


def test_mistakes_after_fitting_are_named(fitted, counts):
    with pytest.warns(UserWarning, match="not a whole count.*TF-IDF"):
        fitted.transform(counts / 100)
    with pytest.raises(ValueError, match="23 features"):
        fitted.transform(counts[:, 1:])
    with pytest.raises(ValueError, match="Every document in X is empty"):
        fitted.perplexity(0 * counts)
    with pytest.raises(ValueError, match="needs a vocabulary"):
        fitted.top_words()
    with pytest.raises(ValueError, match="each of the 24 columns"):
        fitted.top_words(WORDS[1:])
