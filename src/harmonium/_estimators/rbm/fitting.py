"""Setting up `fit` and `partial_fit`: data, recipe, starting point and checkpoint."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from harmonium._engine.keys import Key, fold
from harmonium._engine.machine import Parameters
from harmonium._engine.training.batches import Batches, Dataset
from harmonium._engine.training.labelled import Objective
from harmonium._engine.training.loop import Position
from harmonium._engine.training.monitor import LossMonitor, Monitor, label_metrics
from harmonium._engine.training.recipe import Recipe
from harmonium._engine.units.layout import Layout
from harmonium._estimators import inputs
from harmonium._estimators.checkpoint import Checkpoint, digest_of_arrays, digest_of_rows
from harmonium._estimators.rbm import defaults, health
from harmonium._estimators.rbm.job import Memory, RBMJob, initial_parameters
from harmonium._estimators.runtime import backend_for, key_from
from harmonium._estimators.supervisor import Run, Supervisor
from harmonium._estimators.table import table_for
from harmonium._io.limits import check_weights
from harmonium._io.model_file import Record

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 2000


def training_data(model: Any, X: Any, sample_weight: Any, *, afresh: bool) -> Dataset:
    """Check `X`, and in a fresh model record its columns and range."""
    if afresh:
        rows = model._learn_columns(X, model.visible, model.input_range)
        check_weights(rows.width * int(model.n_components))
        model._hidden_layout = Layout.uniform(model.hidden, model.n_components)
        return inputs.weighted(rows, sample_weight)
    for name, had in ("n_components", len(model.components_)), ("hidden", model._hidden_family):
        if getattr(model, name) != had:
            raise ValueError(
                f"{name}={getattr(model, name)!r}, but the model being continued has {had!r}. "
                "Set it back, or start afresh with fit and warm_start=False."
            )
    table = table_for(model, X, model._encoding.categories)
    return inputs.weighted(inputs.rows_to_learn(table, model._encoding), sample_weight)


@dataclass(frozen=True)
class Plan:
    """A run of an RBM, alone or as a stage of a deep model."""

    data: Dataset
    validation: Dataset | None = None
    callback: Callable[[], Any] | None = None
    write_checkpoint: Callable[[Record], None] | None = None
    title: str | None = None
    needs_likelihood: bool = True  # whether a poor one deserves a warning
    # Only for rows that end in a label:
    objective: Objective | None = None
    labelled: Dataset | None = None


def fit(
    model: Any,
    data: Dataset,
    validation: Dataset | None,
    callback: Callable[[Any], Any] | None,
    checkpoint_path: str | os.PathLike[str] | None,
    *,
    afresh: bool,
) -> None:
    run, write_checkpoint = None, None
    if checkpoint_path is not None:
        run, write_checkpoint = _open_checkpoint(checkpoint_path, model, data, validation, afresh)
        afresh = afresh and run is None
    if run is None:
        run = Run(Position(fold(key_from(model.random_state), 0 if afresh else model.n_iter_)))
    plan = Plan(data, validation, callback and partial(callback, model), write_checkpoint)
    train(model, plan, run, afresh=afresh)


def train(model: Any, plan: Plan, run: Run, *, afresh: bool) -> None:
    data, validation, key = plan.data, plan.validation, run.position.key
    if model.early_stopping and validation is None:
        data, validation = hold_out(data, fold(key, "hold out"))

    memory = Memory(key, data.means, data.n_observations)
    if not afresh and (earlier := model._memory):
        memory = replace(memory, n_updates=earlier.n_updates, learner=earlier.learner)
    recipe = defaults.resolve_recipe(model, data, data.n_observations, streaming=False)
    monitor = (
        LossMonitor(label_metrics, plan.labelled, validation, fold(key, "monitor"))
        if plan.labelled
        else Monitor(data, validation, fold(key, "monitor"))
    )
    with backend_for(model) as backend:
        batches = Batches(data, recipe.batch_size, backend, drawn=plan.objective is None)
        n_epochs = defaults.resolve_epochs(model, data, batches.per_epoch)
        start, n_steps = _start(model, memory, recipe, afresh), n_epochs * batches.per_epoch
        Supervisor(
            RBMJob(model, backend, start, memory, recipe, monitor, n_steps, 1.0, plan.objective),
            batches,
            n_epochs,
            run,
            history={} if afresh else model.history_,
            early_stopping=model.early_stopping,
            callback=plan.callback,
            verbose=model.verbose,
            title=plan.title,
        ).train(plan.write_checkpoint)
        diverged = health.warn_if_diverged(model._parameters(), recipe)
        if plan.needs_likelihood and isinstance(monitor, Monitor) and not diverged:
            base, n_updates = memory.base(data.rows.layout), model._memory.n_updates
            machine = model._on(backend)
            health.warn_if_useless(machine, base, monitor, recipe, n_updates, fold(key, "check"))


def partial_fit(model: Any, chunk: Dataset, *, afresh: bool) -> None:
    memory = earlier = None if afresh else model._memory
    if memory is None:
        memory = Memory(key_from(model.random_state), chunk.means, chunk.n_observations)
    else:
        n_seen = memory.n_observations + chunk.n_observations
        means = memory.means + (chunk.means - memory.means) * chunk.n_observations / n_seen
        memory = replace(memory, means=means, n_observations=n_seen)
    key = fold(fold(memory.key, "chunk"), memory.n_updates)
    recipe = defaults.resolve_recipe(model, chunk, memory.n_observations, streaming=True)
    monitor = Monitor(chunk, None, fold(key, "monitor"))
    with backend_for(model) as backend:
        batches = Batches(chunk, recipe.batch_size, backend)
        fullness = len(chunk) / batches.per_epoch / recipe.batch_size
        scale = defaults.rate_scale(recipe.optimizer, fullness)
        start = _start(model, memory, recipe, afresh)
        if earlier is not None:  # the first chunk may have given a poor idea of the base rates
            change = memory.base(chunk.rows.layout) - earlier.base(chunk.rows.layout)
            start = start._replace(visible_bias=start.visible_bias + change)
        job = RBMJob(model, backend, start, memory, recipe, monitor, None, scale)
        history = {} if afresh else model.history_
        Supervisor(job, batches, 1, Run(Position(key)), history, verbose=model.verbose).train()
    health.warn_if_diverged(model._parameters(), recipe)


def _start(model: Any, memory: Memory, recipe: Recipe, afresh: bool) -> Parameters:
    if afresh:
        return initial_parameters(memory, model._layouts, recipe, fold(memory.key, "weights"))
    return model._parameters()


def hold_out(data: Dataset, key: Key) -> tuple[Dataset, Dataset]:
    if len(data) < 2:
        raise ValueError("early_stopping cannot hold rows out of 1 sample. Give X_val as well.")
    return data.split(int(np.clip(_HELD_OUT_SHARE * len(data), 1, _MOST_HELD_OUT)), key)


def _open_checkpoint(
    path: str | os.PathLike[str],
    model: Any,
    data: Dataset,
    validation: Dataset | None,
    afresh: bool,
) -> tuple[Run | None, Callable[[Record], None]]:
    """The run to resume, if any, with `model` set to its state; and the function that saves."""
    digests = {
        "X": digest_of_rows(data),
        "sample_weight": digest_of_arrays(data.weights),
        "X_val": digest_of_rows(validation),
    }
    checkpoint = Checkpoint(path, model, digests)
    origin = None if afresh else digest_of_arrays(*model._parameters())
    run = None
    if record := checkpoint.read():
        # An interrupted warm start has moved on from its origin, to where the checkpoint stands.
        standing = digest_of_arrays(*type(model)._from_record(record)._parameters())
        unfinished = not record["run"]["progress"]["finished"]
        if origin != record["run"]["origin"] and not (unfinished and origin == standing):
            raise checkpoint.refusal("it started from other weights")
        origin = record["run"]["origin"]
        model._set_state(record["state"])
        run = Run.from_record(record["run"]["progress"])

    def write(progress: Record) -> None:
        checkpoint.write({"origin": origin, "progress": progress})

    return run, write
