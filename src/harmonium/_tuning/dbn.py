"""Training a stack as a deep belief network."""

from collections.abc import Iterator
from dataclasses import replace

from harmonium._common.keys import fold
from harmonium._common.notices import warn
from harmonium._likelihood.pseudo import sampled_pseudo_log_likelihood, spread_columns
from harmonium._models.deep.belief_network import BeliefNetwork, BeliefParameters
from harmonium._models.deep.link import pass_draws
from harmonium._models.deep.stack import FittedDBN, Stack
from harmonium._models.deep.wake_sleep import WakeSleepLearner, part_of
from harmonium._models.examples import Examples
from harmonium._models.rbm.config import TrainingConfig
from harmonium._models.rbm.fitted import ModelCache
from harmonium._models.rbm.labelled import Objective
from harmonium._models.rbm.labels import count_classes
from harmonium._training.batches import Batches
from harmonium._training.config import UpdateBudget, resolve
from harmonium._training.loop import Snapshot, Task, train
from harmonium._training.monitor import LossMonitor, Metrics, MonitoredRows
from harmonium._training.run import Run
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
        train(_wake_sleep(settings, examples, pretrained, start, stage), stage)
    elif len(stack.rbms) == 1 and (
        settings.n_iter not in ("auto", 0)
        or settings.learning_rate != "auto"
        or settings.early_stopping
    ):
        warn("One layer needs no wake-sleep, so its settings have no effect. Set those of rbm.")


def _wake_sleep(
    settings: DeepSettings,
    examples: Examples,
    pretrained: FittedDBN,
    start: FittedDBN,
    run: Run[FittedDBN],
) -> Task[BeliefParameters, FittedDBN]:
    data, backend, state = examples.partly_labelled(), run.backend, run.progress.learner
    config = _config(settings, start, len(data))
    top_state = part_of(state, "top") or start.top.trained.learner
    top = replace(start.top, training=replace(start.top.trained, config=config, learner=top_state))
    # Hidden states drawn with a label give it away, so a Gibbs chain never changes its label and
    # errors leave no trace in the gradient. So log p(label | features), which is exact, is split
    # from log p(features). Their sum is still the joint likelihood.
    joint = Objective(1, 1 + settings.label_emphasis, is_marginal=True)
    top_learner = top.learner(backend, run.group, joint if start.target else None)
    learner = WakeSleepLearner(start.below(top_learner.machine), top_learner, state, run.group)
    metrics = _class_metrics if start.target else _density_metrics
    rows, key = (examples.labelled(), examples.held_out()), fold(run.progress.key, "monitor")
    monitor = LossMonitor(learner.model, metrics, *rows, config, key)

    def result(snapshot: Snapshot[BeliefParameters]) -> FittedDBN:
        parameters, history, *_ = snapshot
        return replace(
            pretrained,
            parameters=parameters,
            history=history,
            resolved=config.resolved(),
            cache=ModelCache(),
        )

    def check(fitted: FittedDBN) -> Iterator[str]:
        old, new = (monitor.measure_on(dbn.on(backend))["loss"] for dbn in (pretrained, fitted))
        if new > old + _MOST_RISE * abs(old) + 1:
            yield (
                f"Wake-sleep raised the loss from {old:.3g} to {new:.3g}, so the model is worse "
                f"than its pre-trained layers. Lower learning_rate from {config.learning_rate:g}."
            )
        if fitted.target:
            yield from check_against_constant(monitor, fitted.on(backend), fitted.target, config)

    batches = Batches(data, config.batch_size, backend, drawn=False)
    budget = _LABELLED_RUN if start.target else _RUN
    n_epochs = budget.n_epochs(settings.n_iter, len(data), config.batch_size)
    return Task(
        learner, monitor, batches, n_epochs, result, check, settings.early_stopping, "fine-tuning"
    )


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


def _class_metrics(network: BeliefNetwork, rows: MonitoredRows) -> Metrics:
    features = network.backend.states(rows.values[:, : -count_classes(network.top)])
    return rows.class_metrics(network.log_posteriors(features))


def _density_metrics(network: BeliefNetwork, rows: MonitoredRows) -> Metrics:
    """The loss is the negative bound, with the top's pseudo-likelihood, which needs no Z."""
    top, layers = network.top, pass_draws(network.up, rows.states, 0)
    log_p, log_q = network.directed_terms(layers)
    columns = spread_columns(top.visible.layout, len(log_p), 8, 0)
    states = top.visible.dense(layers[-1])
    log_top = sampled_pseudo_log_likelihood(top, top.parameters().weights, states, columns)
    return {
        "loss": rows.average(log_q - log_p - log_top),
        "reconstruction_error": rows.squared_error(network.reconstruct(rows.values)),
    }
