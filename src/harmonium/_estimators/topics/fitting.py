"""Setting up `fit`, and tying the engine's learner to the estimator's attributes."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from harmonium._engine.keys import Key, fold
from harmonium._engine.machine import Parameters
from harmonium._engine.topics.documents import Corpus, documents_of
from harmonium._engine.topics.learner import TopicLearner, initial_parameters
from harmonium._engine.topics.model import one_word_machine
from harmonium._engine.topics.monitor import Halves
from harmonium._engine.training.batches import Batch, Batches, Dataset
from harmonium._engine.training.loop import Position
from harmonium._engine.training.recipe import Recipe
from harmonium._engine.training.schedules import rate_factor
from harmonium._estimators.checkpoint import Checkpoint, digest_of_arrays
from harmonium._estimators.rbm.fitting import hold_out
from harmonium._estimators.rbm.health import refuse_overflow
from harmonium._estimators.runtime import backend_for, key_from
from harmonium._estimators.supervisor import History, Run, Supervisor
from harmonium._estimators.topics import defaults, health
from harmonium._io.model_file import Record

RESOLVED = ("learning_rate", "weight_decay", "batch_size")
_MOST_VALIDATED = 2000


@dataclass
class TopicJob:
    """See `Job`."""

    model: Any
    learner: TopicLearner
    recipe: Recipe
    n_steps: int
    samples: dict[str, Halves]  # by the prefix of their metric
    shown: str = "completion_perplexity"

    def step(self, batch: Batch, number: int, key: Key, ends_epoch: bool) -> None:
        self.learner.step(batch, rate_factor(self.recipe.schedule, number, self.n_steps), key)

    def parameters(self) -> Parameters:
        parameters = self.learner.machine.parameters()
        refuse_overflow(parameters, self.recipe)
        return parameters

    def measure(self) -> dict[str, float]:
        machine = self.learner.machine
        return {prefix + self.shown: x.perplexity(machine) for prefix, x in self.samples.items()}

    def merit(self, metrics: dict[str, float]) -> float:
        return -metrics[f"val_{self.shown}"]

    def publish(self, parameters: Any, history: History) -> None:
        self.model._set_parameters(Parameters(*parameters))
        self.model._set_progress(history, {name: getattr(self.recipe, name) for name in RESOLVED})


def fit(
    model: Any,
    data: Dataset,
    validation: Dataset | None,
    callback: Callable[[Any], Any] | None,
    checkpoint_path: str | os.PathLike[str] | None,
) -> None:
    checkpoint = record = None
    if checkpoint_path is not None:
        checkpoint = Checkpoint(checkpoint_path, model, _digests(data, validation))
        record = checkpoint.read()
    run = Run(Position(key_from(model.random_state)))
    if record:
        model._set_state(record["state"])
        run = Run.from_record(record["run"]["progress"])
    key = run.position.key
    if model.early_stopping and validation is None:
        data, validation = hold_out(data, fold(key, "hold out"))

    corpus = Corpus(data)
    recipe = defaults.resolve_recipe(model, corpus, len(data))
    samples = {"": Halves(data, int(np.clip(len(data) // 8, 100, 1000)), fold(key, "train"))}
    if validation is not None:
        samples["val_"] = Halves(validation, _MOST_VALIDATED, fold(key, "validation"))
    if record:
        start, saved, history = model._parameters(), record["run"]["learner"], model.history_
    else:
        start = initial_parameters(corpus, model.n_components, fold(key, "weights"))
        saved, history = {}, {}

    with backend_for(model) as backend:
        learner = TopicLearner(one_word_machine(backend, start), recipe, corpus, saved)
        batches = Batches(data, recipe.batch_size, backend, drawn=False)
        n_epochs = defaults.resolve_epochs(model, len(data), batches.per_epoch)
        Supervisor(
            TopicJob(model, learner, recipe, n_epochs * batches.per_epoch, samples),
            batches,
            n_epochs,
            run,
            history,
            early_stopping=model.early_stopping,
            callback=callback and partial(callback, model),
            verbose=model.verbose,
        ).train(partial(_write, checkpoint, learner) if checkpoint else None)
    health.warn_if_useless(model, corpus, samples, recipe, run.position.step)


def _write(checkpoint: Checkpoint, learner: TopicLearner, progress: Record) -> None:
    checkpoint.write({"progress": progress, "learner": learner.saved()})


def _digests(data: Dataset, validation: Dataset | None) -> dict[str, str]:
    return {
        "X": _digest(data),
        "sample_weight": digest_of_arrays(data.weights),
        "X_val": "" if validation is None else _digest(validation),
    }


def _digest(data: Dataset) -> str:
    counts = documents_of(data).counts
    places = (np.array(x, np.int64) for x in (counts.shape, counts.indptr, counts.indices))
    return digest_of_arrays(*places, counts.data)
