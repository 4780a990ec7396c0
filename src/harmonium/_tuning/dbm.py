"""The defaults and the check of a deep Boltzmann machine."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from harmonium._common.keys import fold
from harmonium._models.dbm.model import FittedDBM
from harmonium._models.dbm.training import joined, joint_task
from harmonium._models.deep.stack import Stack
from harmonium._models.examples import Examples
from harmonium._models.rbm.config import TrainingConfig
from harmonium._training.dataset import Dataset
from harmonium._training.loop import train
from harmonium._training.monitor import LossMonitor
from harmonium._training.run import Run
from harmonium._tuning import rbm_checks, rbm_defaults
from harmonium._tuning.auto import resolve
from harmonium._tuning.checks import check_baseline
from harmonium._tuning.pretraining import DeepSettings, pretrain


def fit_dbm(settings: DeepSettings, examples: Examples, run: Run[Stack]) -> None:
    stack, examples = pretrain(settings, examples, run, generative=False, is_sparse=True)
    if not isinstance(stack, FittedDBM):
        data, config = examples.train, _config(settings, examples.train)
        n_epochs = rbm_defaults.FULL_RUN.n_epochs(settings.n_iter, len(data), config.batch_size)
        stack = joined(stack, data, config, n_epochs, run)
    stage = run.stage(len(stack.rbms), stack, run.publish)
    task = joint_task(stack, examples, stage)
    monitor = cast(LossMonitor, task.monitor)

    def check(dbm: FittedDBM) -> Iterator[str]:
        yield from rbm_checks.check_divergence(dbm.joint)
        model, state = dbm.on(run.backend), dbm.joint.trained
        log_z = rbm_checks.rough_log_partition(dbm.joint, model.joint, fold(run.key, "check"))
        baseline = rbm_checks.independent_columns(
            dbm.visible,
            state.base(dbm.joint.layouts[0])[: dbm.visible.width],
            lambda states: np.asarray(model.bound(states, 0)) - log_z,
        )
        rows = monitor.train, monitor.validation
        if problems := list(check_baseline(baseline, *rows, state.config, state.n_updates)):
            yield from problems
            return
        comparison = rbm_checks.compare_roughly(
            dbm.joint, examples.train, run, lambda units, _: units[:, dbm.layers.span(0)]
        )
        yield from rbm_checks.check_samples(comparison, state)

    train(replace(task, check=check), stage)


def _config(settings: DeepSettings, data: Dataset) -> TrainingConfig:
    """That of an RBM on the data, with persistent chains."""
    template = settings.template
    first = replace(
        template,
        n_components=settings.hidden[0].width,
        algorithm="pt" if template.algorithm == "pt" else "pcd",
        n_gibbs_steps="auto" if template.algorithm == "cd" else template.n_gibbs_steps,
        sparsity_target=None,
        batch_size=resolve(settings.batch_size, template.batch_size),
    )
    usual = rbm_defaults.resolve_config(first, data, data.n_observations, streaming=False)
    return replace(
        usual,
        learning_rate=float(resolve(settings.learning_rate, usual.learning_rate)),
        weight_decay=float(resolve(settings.weight_decay, usual.weight_decay)),
    )
