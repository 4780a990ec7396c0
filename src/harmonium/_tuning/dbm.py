"""Pre-training a stack, joining its layers, and training them together."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harmonium._common.keys import fold
from harmonium._machine import Parameters
from harmonium._models.dbm.fitted import FittedDBM
from harmonium._models.dbm.layers import Layers
from harmonium._models.dbm.learner import BoltzmannLearner
from harmonium._models.deep.link import Link, LinkParameters
from harmonium._models.deep.stack import Stack
from harmonium._models.examples import Examples
from harmonium._models.rbm.config import TrainingConfig
from harmonium._models.rbm.fitted import FittedRBM, TrainingState
from harmonium._training.batches import Batches
from harmonium._training.config import resolve
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Snapshot, Task, train
from harmonium._training.monitor import LossMonitor, Metrics, MonitoredRows
from harmonium._training.run import Run
from harmonium._tuning import rbm_checks, rbm_defaults
from harmonium._tuning.checks import check_baseline
from harmonium._tuning.pretraining import DeepSettings, pretrain

_UPPER_SHARE = 0.5


def fit_dbm(settings: DeepSettings, examples: Examples, run: Run[Stack]) -> None:
    stack, examples = pretrain(settings, examples, run, generative=False, is_sparse=True)
    data, key = examples.train, fold(run.key, "monitor")
    start = stack if isinstance(stack, FittedDBM) else _joined(settings, stack, data, run)
    state = start.joint.trained
    learner = BoltzmannLearner(start, run.backend, run.group)
    monitor = LossMonitor(learner, _metrics, data, examples.validation, state.config, key)

    def result(snapshot: Snapshot[Parameters]) -> FittedDBM:
        joint = start.joint.after(snapshot)
        joint = replace(joint, training=replace(joint.trained, means=snapshot.learner["means"]))
        return replace(start, joint=joint, history=snapshot.history)

    def check(fitted: FittedDBM) -> Iterator[str]:
        yield from rbm_checks.check_divergence(fitted.joint)
        yield from _check_bound(fitted, monitor, run)

    batches = Batches(data, state.config.batch_size, run.backend)
    task = Task(learner, monitor, batches, state.n_epochs or 0, result, check)
    train(replace(task, title="joint training"), run.stage(len(stack.rbms), start, run.publish))


def _joined(settings: DeepSettings, stack: Stack, data: Dataset, run: Run[Stack]) -> FittedDBM:
    """A middle layer would now hear of the data twice, from below and from above.

    So the upper weights are halved, and the biases give back each layer's usual input.
    """
    layers, rbms = Layers([stack.visible, *stack.hidden]), [x.parameters for x in stack.rbms]
    values, means = run.backend.states(MonitoredRows(data, 2000, 0).values), [data.means]
    for rbm, layout in zip(rbms, stack.hidden, strict=True):
        values = Link.on(run.backend, LinkParameters.upward(rbm), layout).mean(values)
        means.append(np.asarray(values).mean(axis=0))
    matrices = [rbms[0].weights, *(_UPPER_SHARE * rbm.weights for rbm in rbms[1:])]
    biases = [rbms[0].visible_bias, *(np.array(rbm.hidden_bias) for rbm in rbms)]
    for depth, matrix in enumerate(matrices[1:], 1):
        biases[depth] -= np.einsum("lu,u->l", matrix, means[depth + 1])
        biases[depth + 1] += np.einsum("l,lu->u", means[depth], rbms[depth].weights - matrix)
    even, odd = (np.concatenate(biases[side::2]) for side in (0, 1))
    padding = 0, len(even) - stack.visible.width
    of_data = {name: np.pad(x, padding) for name, x in rbms[0].of_visible.items()}

    config = _config(settings, data)
    n_epochs = rbm_defaults.FULL_RUN.n_epochs(settings.n_iter, len(data), config.batch_size)
    state = TrainingState(
        run.key, np.concatenate(means[::2]), data.n_observations, config, n_epochs
    )
    parameters = Parameters(layers.joined(matrices), even, odd, of_data)
    joint = FittedRBM(layers.joint_layouts, parameters, training=state)
    return FittedDBM(**vars(replace(stack, resolved=config.resolved())), joint=joint)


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


def _metrics(learner: BoltzmannLearner, rows: MonitoredRows) -> Metrics:
    """The loss is the squared error of a reconstruction, as the bound would need log Z."""
    values = learner.machine.backend.states(rows.values)
    return {"loss": rows.squared_error(learner.mean_field.reconstruct(values))}


def _check_bound(dbm: FittedDBM, monitor: LossMonitor, run: Run[Stack]) -> Iterator[str]:
    model, state = dbm.on(run.backend), dbm.joint.trained
    log_z = rbm_checks.rough_log_partition(dbm.joint, model.joint, fold(run.key, "check"))
    baseline = rbm_checks.independent_columns(
        dbm.visible,
        state.base(dbm.joint.layouts[0])[: dbm.visible.width],
        lambda states: np.asarray(model.bound(states, 0)) - log_z,
    )
    rows = monitor.train, monitor.validation
    return check_baseline(baseline, *rows, state.config, state.n_updates)
