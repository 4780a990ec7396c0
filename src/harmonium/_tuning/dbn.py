"""The defaults and the check of wake-sleep."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import cast

from harmonium._common.notices import warn
from harmonium._models.deep.belief_network import BeliefNetwork
from harmonium._models.deep.stack import FittedDBN, Stack, wake_sleep_task
from harmonium._models.examples import Examples
from harmonium._models.rbm.config import TrainingConfig
from harmonium._training.config import rate_too_high
from harmonium._training.loop import train
from harmonium._training.monitor import LossMonitor
from harmonium._training.run import Run
from harmonium._tuning import rbm_checks
from harmonium._tuning.auto import UpdateBudget, resolve
from harmonium._tuning.pretraining import DeepSettings, pretrain
from harmonium._tuning.targets import check_against_constant

_RUN, _LABELLED_RUN = UpdateBudget(45, 2000, 25_000), UpdateBudget(90, 2000, 50_000)
_MANY_ROWS = 10_000
_MOST_RISE = 0.2  # as a share of the loss, beyond one nat


def fit_dbn(settings: DeepSettings, examples: Examples, run: Run[Stack]) -> None:
    stack, examples = pretrain(settings, examples, run, generative=True)
    untied = settings.given.untied(stack.rbms)
    pretrained = FittedDBN(stack.visible, stack.hidden, stack.target, stack.rbms, parameters=untied)
    start = stack if isinstance(stack, FittedDBN) else pretrained
    run.publish(start)
    if len(stack.rbms) > 1 and settings.n_iter != 0:
        stage = run.stage(len(stack.rbms), start, run.publish)
        start = _fine_tune(settings, examples, pretrained, start, stage)
    elif len(stack.rbms) == 1 and (
        settings.n_iter not in ("auto", 0)
        or settings.learning_rate != "auto"
        or settings.early_stopping
    ):
        warn("One layer needs no wake-sleep, so its settings have no effect. Set those of rbm.")
    to_rows = partial(start.generate, run.backend)
    comparison = rbm_checks.compare_roughly(start.top, examples.labelled(), run, to_rows)
    for problem in rbm_checks.check_samples(comparison, start.top.trained):
        run.warn(problem)


def _fine_tune(
    settings: DeepSettings,
    examples: Examples,
    pretrained: FittedDBN,
    start: FittedDBN,
    run: Run[FittedDBN],
) -> FittedDBN:
    n_rows = len(examples.partly_labelled())
    config = _config(settings, start, n_rows)
    length = _LABELLED_RUN if start.target else _RUN
    n_epochs = length.n_epochs(settings.n_iter, n_rows, config.batch_size)
    start = replace(start, resolved=config.resolved())
    task = wake_sleep_task(start, examples, config, settings.label_emphasis, n_epochs, run)
    monitor = cast(LossMonitor[BeliefNetwork], task.monitor)

    def check(fitted: FittedDBN) -> Iterable[str]:
        before, after = pretrained.on(run.backend), fitted.on(run.backend)
        old, new = (monitor.metrics_of(x, monitor.train)["loss"] for x in (before, after))
        # Sound layers leave little to gain, so only a clear loss is a problem.
        if new > old + _MOST_RISE * abs(old) + 1:
            return [
                f"Wake-sleep raised the loss from {old:.3g} to {new:.3g}. {rate_too_high(config)}"
            ]
        if fitted.target:
            return check_against_constant(monitor, after, fitted.target, config, run.progress.step)
        return []

    return train(replace(task, check=check, early_stopping=settings.early_stopping), run)


def _config(settings: DeepSettings, start: FittedDBN, n_rows: int) -> TrainingConfig:
    """The top RBM's own, at a tenth of its rate; or with labels, a tenth of its weight decay.

    Its chains stay persistent. The paper's, which start at the up-pass, classify slightly better,
    but they never visit the states far from the data, and a wide model's samples end up there.
    """
    top = start.top.trained.config
    rate, decay = top.learning_rate / 10, top.weight_decay
    if start.target:
        # With many rows, the noise of the steps limits the accuracy more than their size does.
        rate = top.learning_rate * min(1, _MANY_ROWS / n_rows) ** 0.5
        decay = top.weight_decay / 10
    return replace(
        top,
        learning_rate=float(resolve(settings.learning_rate, rate)),
        weight_decay=float(resolve(settings.weight_decay, decay)),
        batch_size=int(min(resolve(settings.batch_size, top.batch_size), n_rows)),
        schedule="linear",
    )
