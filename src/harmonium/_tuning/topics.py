"""The defaults and the check of a topic model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from harmonium._common.keys import fold
from harmonium._models.replicated_softmax.documents import Corpus
from harmonium._models.replicated_softmax.fitted import FittedTopics
from harmonium._models.replicated_softmax.monitor import DocumentHalves, TopicMonitor
from harmonium._models.replicated_softmax.training import topic_task, unigram_parameters
from harmonium._training.config import OptimizerConfig
from harmonium._training.dataset import Dataset
from harmonium._training.loop import train
from harmonium._training.run import Run
from harmonium._tuning.auto import Auto, UpdateBudget, resolve
from harmonium._tuning.checks import Baseline, check_baseline

_BATCH_SIZE = 128
_RATE = 0.02
_PRIOR_PRECISION = 8.0  # of the Gaussian prior on each weight
_RUN = UpdateBudget(40, 1500, 30_000)


@dataclass(frozen=True, kw_only=True)
class TopicSettings:
    """See `RBMTopicModel`."""

    n_components: int
    learning_rate: float | Auto = "auto"
    weight_decay: float | Auto = "auto"
    batch_size: int | Auto = "auto"
    n_iter: int | Auto = "auto"
    early_stopping: bool = False


def fit_topics(
    settings: TopicSettings, data: Dataset, validation: Dataset | None, run: Run[FittedTopics]
) -> None:
    if settings.early_stopping and validation is None:
        data, validation = data.hold_out(fold(run.key, "hold out"))
    corpus = Corpus(data)
    config = topic_config(settings, corpus, len(data))
    if run.start:
        start = run.start.parameters
    else:
        start = unigram_parameters(corpus, settings.n_components, fold(run.key, "weights"))
    n_epochs = _RUN.n_epochs(settings.n_iter, len(data), config.batch_size)
    task = topic_task(start, corpus, data, validation, config, n_epochs, run)
    monitor = cast(TopicMonitor, task.monitor)

    def check(fitted: FittedTopics) -> Iterator[str]:
        # Cheap beside the run. A short AIS errs low, which flatters the model: few false alarms.
        n_updates = run.progress.step
        partition = fitted.partition(run.device, int(np.clip(n_updates // 10, 20, 500)), 32)

        def scores(sample: DocumentHalves) -> tuple[float, float]:
            ours = fitted.log_probabilities(run.device, sample.whole, partition)
            theirs = sample.whole.read(slice(None), np.float64) @ np.log(corpus.unigram)
            return tuple(np.average([ours, theirs], axis=1, weights=sample.weights))

        cause = "The documents may be too few, too short or too alike, or weight_decay too strong."
        baseline = Baseline("word frequencies alone", "nats a word", scores, cause)
        return check_baseline(baseline, monitor.train, monitor.validation, config, n_updates)

    train(replace(task, check=check, early_stopping=settings.early_stopping), run)


def topic_config(settings: TopicSettings, corpus: Corpus, n_documents: int) -> OptimizerConfig:
    asked_batch_size = int(resolve(settings.batch_size, _BATCH_SIZE))
    batch_size = min(asked_batch_size, n_documents)
    rate = _RATE * math.sqrt(min(asked_batch_size / _BATCH_SIZE, 1))
    decay = _PRIOR_PRECISION / corpus.evidence
    return OptimizerConfig(
        optimizer="rmsprop",
        learning_rate=float(resolve(settings.learning_rate, float(f"{rate:.2g}"))),
        schedule="linear",
        momentum=0.0,
        weight_decay=float(resolve(settings.weight_decay, float(f"{decay:.2g}"))),
        batch_size=batch_size,
        centered=True,
        # A tenth of the gradient from one sighting of a word.
        epsilon=0.1 / (batch_size * corpus.typical_variety),
    )
