"""Training a topic model, with defaults that follow the corpus's size and statistics alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from harmonium._common.keys import fold
from harmonium._machine import Parameters
from harmonium._models.replicated_softmax.documents import Corpus
from harmonium._models.replicated_softmax.fitted import FittedTopics
from harmonium._models.replicated_softmax.learner import TopicLearner, unigram_parameters
from harmonium._models.replicated_softmax.model import one_word_machine
from harmonium._models.replicated_softmax.monitor import TopicMonitor
from harmonium._models.replicated_softmax.words import WordScorer
from harmonium._training.batches import Batches
from harmonium._training.config import Auto, OptimizerConfig, UpdateBudget, resolve
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Snapshot, Task, train
from harmonium._training.run import Run

_BATCH_SIZE = 128
_RATE = 0.02
_PRIOR_PRECISION = 8.0  # of the Gaussian prior on each weight
_RUN = UpdateBudget(40, 1500, 30_000)
_LEAST_GAIN = 0.01  # over the unigram model, in nats a word
_FEW_UPDATES = 300
_LOW_RATE, _HIGH_RATE = 1e-3, 0.05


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
    machine = one_word_machine(run.backend, start)
    monitor = TopicMonitor(machine, data, validation, run.key)
    scorer = WordScorer(data)

    def result(snapshot: Snapshot[Parameters]) -> FittedTopics:
        word_scores = scorer.scores(snapshot.parameters.weights)
        return FittedTopics(snapshot.parameters, snapshot.history, config.resolved(), word_scores)

    task = Task(
        TopicLearner(machine, config, corpus, run.progress.learner, run.group),
        monitor,
        Batches(data, config.batch_size, run.backend, drawn=False),
        _RUN.n_epochs(settings.n_iter, len(data), config.batch_size),
        result,
        partial(_check_against_unigram, corpus, monitor, config, run),
        settings.early_stopping,
    )
    train(task, run)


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


def _check_against_unigram(
    corpus: Corpus,
    monitor: TopicMonitor,
    config: OptimizerConfig,
    run: Run[FittedTopics],
    fitted: FittedTopics,
) -> Iterator[str]:
    # Cheap beside the run. A short AIS errs low, which flatters the model: few false alarms.
    n_updates = run.progress.step
    partition = fitted.partition(run.device, int(np.clip(n_updates // 10, 20, 500)), 32)
    for prefix, sample in monitor.samples.items():
        ours, unigram = (
            np.average(values, weights=sample.weights)
            for values in (
                fitted.log_probabilities(run.device, sample.whole, partition),
                sample.whole.read(slice(None), np.float64) @ np.log(corpus.unigram),
            )
        )
        if ours < unigram + _LEAST_GAIN:
            where, cause = "The model", _likely_cause(config.learning_rate, n_updates)
            if prefix:
                where = "On validation documents the model"
                cause = "It has overfitted: raise weight_decay, or use fewer words or hidden units."
            yield (
                f"{where} is no better than word frequencies alone (about {ours:.4g} nats a word, "
                f"against {unigram:.4g} for the unigram model). {cause}"
            )
            return


def _likely_cause(rate: float, n_updates: int) -> str:
    if rate > _HIGH_RATE:
        return f"learning_rate={rate:g} is probably too high: leave it at 'auto'."
    if n_updates < _FEW_UPDATES:
        return f"It had only {n_updates} updates: raise n_iter, or leave it at 'auto'."
    if rate < _LOW_RATE:
        return f"learning_rate={rate:g} is probably too low: leave it at 'auto'."
    return "The documents may be too few, too short or too alike, or weight_decay too strong."
