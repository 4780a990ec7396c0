"""Joining a pre-trained stack into one machine, and training its layers together."""

from dataclasses import replace

import numpy as np

from harmonium._backends.protocol import Backend
from harmonium._common.keys import Key, fold
from harmonium._common.process_group import ProcessGroup
from harmonium._machine import Machine, Parameters
from harmonium._models.dbm.model import FittedDBM, Layers, MeanField
from harmonium._models.deep.link import Link, LinkParameters
from harmonium._models.deep.stack import Stack
from harmonium._models.examples import Examples
from harmonium._models.rbm.config import TrainingConfig
from harmonium._models.rbm.fitted import FittedRBM, TrainingState
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._training.batches import Batch, Batches
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Snapshot, Task
from harmonium._training.monitor import LossMonitor, Metrics, MonitoredRows
from harmonium._training.optimizers import StateDict
from harmonium._training.run import Run
from harmonium._units.gaussian import FULL

_N_ITERATIONS = 2  # of mean field


class DBMLearner:
    """Draws the even hidden layers, and takes the joint RBM's own step. Trains a copy."""

    def __init__(self, model: FittedDBM, backend: Backend, group: ProcessGroup) -> None:
        joint, state = model.joint, model.joint.trained
        self.machine = Machine.on(backend, joint.parameters, joint.layouts, to_train=True)
        given = state.config, state.means, state.base(joint.layouts[0]), state.learner, group
        self._joint = ContrastiveLearner(self.machine, *given, model.layers.connections())
        self.config = self._joint.config
        self._even = slice(model.visible.width, None)

    @property
    def mean_field(self) -> MeanField:
        rough = replace(self.machine, backend=self.machine.backend.rough())
        return MeanField(rough, self._joint.visible_means[self._even], _N_ITERATIONS)

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        backend, mean_field = self.machine.backend, self.mean_field
        even = mean_field.draw(batch.states, fold(key, "posterior"))
        self._joint.recentre(self._even, even, backend.array(batch.weights))
        values = mean_field.beside(batch.states, even)
        states = self.machine.visible.layout.binarize(backend, values, fold(key, "even"))
        self._joint.step(batch._replace(states=states), rate_factor, key)

    def metrics(self, rows: MonitoredRows) -> Metrics:
        """The loss is the squared error of a reconstruction, as the bound would need log Z."""
        values = self.machine.backend.states(rows.values)
        return {"loss": rows.squared_error(self.mean_field.reconstruct(values))}

    def parameters(self) -> Parameters:
        return self._joint.parameters()

    def state_dict(self) -> StateDict:
        return self._joint.state_dict() | {"means": np.array(self._joint.visible_means)}


def joined(
    stack: Stack, data: Dataset, config: TrainingConfig, n_epochs: int, run: Run[Stack]
) -> FittedDBM:
    """Join the RBMs into one machine.

    A middle layer would count the data twice, from below and from above. So the upper weights are
    halved, and the biases restore each layer's usual input.
    """
    layers, rbms = Layers([stack.visible, *stack.hidden]), [x.parameters for x in stack.rbms]
    values, means = run.backend.states(MonitoredRows(data, 2000, 0).values), [data.means]
    for rbm, layout in zip(rbms, stack.hidden, strict=True):
        values = Link.on(run.backend, LinkParameters.upward(rbm), layout).mean(values)
        means.append(np.asarray(values).mean(axis=0))
    matrices = [rbms[0].weights, *(rbm.weights / 2 for rbm in rbms[1:])]
    biases = [rbms[0].visible_bias, *(np.array(rbm.hidden_bias) for rbm in rbms)]
    for depth, matrix in enumerate(matrices[1:], 1):
        biases[depth] -= np.einsum("lu,u->l", matrix, means[depth + 1])
        biases[depth + 1] += np.einsum("l,lu->u", means[depth], rbms[depth].weights - matrix)
    even, odd = (np.concatenate(biases[side::2]) for side in (0, 1))
    padding = 0, len(even) - stack.visible.width
    of_data = {n: x if n == FULL else np.pad(x, padding) for n, x in rbms[0].of_visible.items()}

    state = TrainingState(
        run.key, np.concatenate(means[::2]), data.n_observations, config, n_epochs
    )
    parameters = Parameters(layers.joined(matrices), even, odd, of_data)
    joint = FittedRBM(layers.joint_layouts, parameters, training=state)
    return FittedDBM(**vars(replace(stack, resolved=config.resolved())), joint=joint)


def joint_task(
    start: FittedDBM, examples: Examples, run: Run[FittedDBM]
) -> Task[Parameters, FittedDBM]:
    def result(now: Snapshot[Parameters]) -> FittedDBM:
        joint = start.joint.after(now)
        joint = replace(joint, training=replace(joint.trained, means=now.learner["means"]))
        return replace(start, joint=joint, history=now.history)

    state, learner = start.joint.trained, DBMLearner(start, run.backend, run.group)
    rows, key = (examples.train, examples.validation), fold(run.progress.key, "monitor")
    monitor = LossMonitor(learner, DBMLearner.metrics, *rows, state.config, key)
    batches = Batches(examples.train, state.config.batch_size, run.backend)
    return Task(learner, monitor, batches, state.n_epochs or 0, result, title="joint training")
