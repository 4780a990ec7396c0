"""Each topic's words, as bars."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

from harmonium._estimators.base import Estimator, fitted_of
from harmonium.plot._grid import MAX_NAME_LENGTH
from harmonium.plot._inputs import check_count, fitted

MAX_TOPICS = 100
_N_COLUMNS = 5


def topics(model: Estimator, vocabulary: Any = None, n_words: int = 8) -> Figure:
    """Draw the top words of each topic. A longer bar is a word that tells more.

    Parameters
    ----------
    model : RBMTopicModel
        Fitted. Its first 100 topics are drawn.
    vocabulary : array-like or dict, optional
        As in `RBMTopicModel.top_words`.
    n_words : int, default=8
    """
    check_count("n_words", n_words)
    words = fitted(model, "top_words").top_words(vocabulary, n_words)[:MAX_TOPICS]
    n_words, n_columns = len(words[0]), min(len(words), _N_COLUMNS)
    lengths = -np.sort(-fitted_of(model).word_scores)[:, :n_words]
    n_rows = math.ceil(len(words) / n_columns)
    size = 2.4 * n_columns, n_rows * (0.5 + 0.19 * n_words)
    figure = plt.figure(figsize=size, layout="constrained")
    for topic, own in enumerate(words):
        ax = figure.add_subplot(n_rows, n_columns, topic + 1)
        ax.barh(range(n_words), lengths[topic])
        labels = [str(word)[:MAX_NAME_LENGTH] for word in own]
        ax.set_yticks(range(n_words), labels, parse_math=False)
        ax.set(title=f"Topic {topic}", xticks=[], ylim=(n_words - 0.5, -0.5))
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    return figure
