"""The topic model."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from harmonium._common.limits import check_weights
from harmonium._common.process_group import SINGLE_PROCESS
from harmonium._data.counts import column_words, documents_in, with_words
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import Estimator, FilePath, feature_names
from harmonium._io.model_file import Record
from harmonium._machine import Parameters
from harmonium._models.replicated_softmax.documents import Documents, digest_of_counts
from harmonium._models.replicated_softmax.fitted import N_TEMPERATURES, FittedTopics
from harmonium._models.replicated_softmax.model import codes
from harmonium._training.dataset import data_digests
from harmonium._tuning.topics import TopicSettings, fit_topics


@dataclass(repr=False, eq=False)
class RBMTopicModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[FittedTopics]):
    """A topic model of word counts: the replicated softmax of Salakhutdinov and Hinton (2009).

    Each "auto" is chosen from the data, and can be read after `fit` with a trailing underscore.

    Parameters
    ----------
    n_components : int, default=50
        Number of hidden units, or topics.
    learning_rate : float or "auto", default="auto"
        Of RMSprop. It warms up, then falls to zero at the end of the run.
    weight_decay : float or "auto", default="auto"
        Training maximises `score` less ``weight_decay / 2 * sum(W**2)``.
    batch_size : int or "auto", default="auto"
        Most documents in a batch.
    n_iter : int or "auto", default="auto"
        Epochs.
    early_stopping : bool, default=False
        Whether to stop once half of a validation document has ceased to predict the other half
        better, and keep the best weights. Without `X_val`, a tenth of the documents (at most
        2,000) is held out.
    device, n_threads, random_state, verbose
        As in `RBM`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        What each unit, when on, adds to the log-odds of each word.
    intercept_visible_ : ndarray of shape (n_features,)
    intercept_hidden_ : ndarray of shape (n_components,)
        A document's length multiplies it.
    n_iter_ : int
        Epochs run.
    history_ : dict of str to list of float
        After each epoch, "completion_perplexity": of half of a document's words given the other
        half, on a fixed sample. With validation documents, "val_completion_perplexity" too.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if `X` had them.

    Notes
    -----
    "auto" is a rate of 0.02, batches of 128, ``clip(40 * sqrt(documents), 1500, 30000)`` updates,
    and a decay of ``8 / (documents * distinct words in a typical one)``. An update's time grows
    with words times units, and not with the documents' lengths.

    `top_words` takes the training documents that drive a unit most, and of those the largest group
    that shares its words and that no other unit has taken. It ranks words by ``q * log(q / p)``,
    where q and p are the shares of that group and of all documents that have the word.

    `perplexity` runs 128 chains over 1,000 lengths, which tends to understate it, and warns of an
    error above 2%. For a figure to publish, raise `n_temperatures` until it settles. The completion
    perplexity in `history_` cannot be compared with it.
    """

    n_components: int = 50
    _: KW_ONLY
    learning_rate: float | str = "auto"
    weight_decay: float | str = "auto"
    batch_size: int | str = "auto"
    n_iter: int | str = "auto"
    early_stopping: bool = False
    device: str = "cpu"
    n_threads: int | None = None
    random_state: Any = None
    verbose: int = 0

    def fit(
        self,
        X: ArrayLike,
        y: object = None,
        *,
        sample_weight: ArrayLike | None = None,
        X_val: Any = None,
        callback: Callable[[Self], Any] | None = None,
        checkpoint: FilePath | None = None,
    ) -> Self:
        """Train the model. Empty documents are left out, and a long one counts as a short one.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_documents, n_words)
            Word counts, as `CountVectorizer` gives them.
        y, sample_weight, X_val, callback, checkpoint
            As in `RBM.fit`, with a document for a row.
        """
        with self._fitting(X_val=X_val, callback=callback, checkpoint=checkpoint) as group:
            documents = documents_in(X, "X", partial(validate_data, self, reset=True), group)
            data, validation = with_words(documents, "X", sample_weight, group), None
            check_weights(self.n_components * data.rows.width)
            if X_val is not None:
                held_out = documents_in(
                    X_val, "X_val", partial(validate_data, self, reset=False), group
                )
                validation = with_words(held_out, "X_val", group=group)
            digests = partial(data_digests, data, validation, digest_of_counts)
            with self._run(group, callback, checkpoint, digests) as run:
                fit_topics(self._settings(TopicSettings), data, validation, run)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Give each document's code: the probability that each hidden unit is on.

        An empty document gives no evidence, so its code is 0.5 throughout.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_documents, n_words)

        Returns
        -------
        ndarray of shape (n_documents, n_components)
        """
        documents = self._documents(X)
        return self._fitted.map(self._device, documents, codes, documents.dtype)

    def perplexity(self, X: ArrayLike, *, n_temperatures: int | None = None) -> float:
        """Give `exp(-score(X))`. Lower is better; guessing uniformly gives the number of words.

        By default it is exact with up to 16 hidden units, and otherwise a repeatable estimate by
        AIS, with a warning if that is unreliable.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_documents, n_words)
        n_temperatures : int, optional
            Of AIS. More take longer and err less.
        """
        allow.check("n_temperatures", n_temperatures, allow.NONE | allow.whole(2))
        return float(np.exp(-self._score(X, int(n_temperatures or N_TEMPERATURES))))

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Give each document's log-probability a word, averaged over those that are not empty.

        It is in nats, and of the words in their order, given how many there are.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_documents, n_words)
        y : ignored
        """
        return self._score(X, N_TEMPERATURES)

    def top_words(self, vocabulary: Any = None, n: int = 10) -> list[list[str]]:
        """Give the words of each hidden unit's main subject.

        They are the most telling words of the training documents that drive the unit most. For
        its largest weights, which often mix subjects, see `components_`.

        Parameters
        ----------
        vocabulary : array-like of shape (n_words,) or dict, optional
            Each column's word, or a dict from words to columns: a vectorizer's
            ``get_feature_names_out()`` or ``vocabulary_``. By default, `feature_names_in_`.
        n : int, default=10
            Most words for each unit.

        Returns
        -------
        list of list of str
            A list for each unit, with the strongest word first.
        """
        self._check_is_fitted()
        allow.check("n", n, allow.whole(1))
        words = column_words(
            feature_names(self) if vocabulary is None else vocabulary, self.n_features_in_
        )
        ranked = np.argsort(-self._fitted.word_scores, axis=1, kind="stable")[:, :n]
        return [[words[column] for column in columns] for columns in ranked]

    def _score(self, X: Any, n_temperatures: int) -> float:
        documents = self._documents(X)
        counts = documents.counts[with_words(documents, "X").members]
        return self._fitted.score(self._device, Documents(counts), n_temperatures)

    def _documents(self, X: Any) -> Documents:
        self._check_is_fitted()
        return documents_in(X, "X", partial(validate_data, self, reset=False), SINGLE_PROCESS)

    def _current(self) -> FittedTopics:
        own = Parameters(self.components_.T, self.intercept_visible_, self.intercept_hidden_)
        return replace(self._stored, parameters=own, history=self.history_)

    def _set_fitted(self, fitted: FittedTopics) -> None:
        super()._set_fitted(fitted)
        weights, self.intercept_visible_, self.intercept_hidden_, *_ = fitted.parameters
        self.components_, self.n_features_in_ = weights.T, len(weights)

    def _set_state(self, state: Record) -> None:
        self._set_fitted(FittedTopics.from_record(state))

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags
