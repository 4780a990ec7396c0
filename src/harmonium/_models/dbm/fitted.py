"""A fitted deep Boltzmann machine."""

from dataclasses import dataclass, replace

import numpy as np

from harmonium._backends.protocol import Backend
from harmonium._io.model_file import Record
from harmonium._models.dbm.layers import Layers
from harmonium._models.dbm.mean_field import MeanField
from harmonium._models.deep.stack import Stack
from harmonium._models.rbm.fitted import FittedRBM

_N_ITERATIONS = 20  # of mean field


@dataclass(frozen=True, kw_only=True)
class FittedDBM(Stack):
    joint: FittedRBM

    @property
    def layers(self) -> Layers:
        return Layers([self.visible, *self.hidden])

    @property
    def first_weights(self) -> np.ndarray:
        return self.layers.matrices(self.joint.parameters.weights)[0]

    def on(self, backend: Backend) -> MeanField:
        start = backend.array(self.joint.trained.means[self.visible.width :])
        return MeanField(self.joint.on(backend), start, _N_ITERATIONS)

    def as_rbms(self) -> list[FittedRBM]:
        """A stack whose upward pass is near this model's first step of mean field."""
        state = self.joint.trained
        means = self.layers.split(state.means, state.learner["activity"])
        pairs = zip(self.rbms, self.layers.as_rbms(self.joint.parameters, means), strict=True)
        return [replace(rbm, parameters=parameters) for rbm, parameters in pairs]

    def record(self) -> Record:
        return super().record() | {"joint": self.joint.record()}


def with_joint(stack: Stack, record: Record) -> Stack:
    """The whole model, if the record's pre-training has ended."""
    if "joint" not in record:
        return stack
    layout = Layers([stack.visible, *stack.hidden]).joint_layouts[0]
    return FittedDBM(**vars(stack), joint=FittedRBM.from_record(record["joint"], layout))
