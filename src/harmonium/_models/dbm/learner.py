"""One update: infer the even hidden layers, draw them, and take the joint RBM's own step."""

from dataclasses import replace

import numpy as np

from harmonium._backends.protocol import Backend
from harmonium._common.keys import Key, fold
from harmonium._common.process_group import ProcessGroup
from harmonium._machine import Machine, Parameters
from harmonium._models.dbm.fitted import FittedDBM
from harmonium._models.dbm.mean_field import MeanField
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._training.batches import Batch
from harmonium._training.optimizers import StateDict

# Mean field is too sure of itself, which alone would drive spare units into saturation. A Gibbs
# step after it undoes that, and lets it be brief.
_N_ITERATIONS, _N_GIBBS_STEPS = 2, 1
_MEAN_DECAY = 0.99


class BoltzmannLearner:
    """Trains a copy of the model. See `Learner`."""

    def __init__(self, model: FittedDBM, backend: Backend, group: ProcessGroup) -> None:
        joint, state, self._group = model.joint, model.joint.trained, group
        self.machine = Machine.on(backend, joint.parameters, joint.layouts, to_train=True)
        given = state.config, state.means, state.base(joint.layouts[0]), state.learner, group
        self._joint = ContrastiveLearner(self.machine, *given, model.layers.connections())
        self.config = self._joint.config
        # A view, so that the steps stay centred on these means as they move.
        self._even_means = self._joint.visible_means[model.visible.width :]

    @property
    def mean_field(self) -> MeanField:
        rough = replace(self.machine, backend=self.machine.backend.rough())
        return MeanField(rough, self._even_means, _N_ITERATIONS)

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        backend, mean_field = self.machine.backend, self.mean_field
        even = mean_field.draw(batch.states, _N_GIBBS_STEPS, fold(key, "posterior"))
        latest = backend.weighted_sum(even, backend.array(batch.weights))
        self._group.all_reduce([latest])
        self._even_means += (1 - _MEAN_DECAY) * (latest - self._even_means)
        values = mean_field.beside(batch.states, even)
        states = self.machine.visible.layout.binarize(backend, values, fold(key, "even"))
        self._joint.step(batch._replace(states=states), rate_factor, key)

    def parameters(self) -> Parameters:
        return self._joint.parameters()

    def state_dict(self) -> StateDict:
        return self._joint.state_dict() | {"means": np.array(self._joint.visible_means)}
