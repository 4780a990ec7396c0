"""The classification RBM of Larochelle and Bengio (2008): one RBM of the columns and the label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from harmonium._backends.device import Device
from harmonium._backends.protocol import Backend
from harmonium._common.keys import Key
from harmonium._io.model_file import Record
from harmonium._machine import Machine
from harmonium._models.inference import MissingValueModel
from harmonium._models.rbm.drawing import draw_of_class
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._training.run import History
from harmonium._units.layout import Layout


@dataclass(frozen=True)
class FittedClassifier:
    """See `FittedOnColumns`."""

    rbm: FittedRBM
    generative_weight: float | None  # None for the generative objective
    column_base: np.ndarray | None  # if the RBM is no model of the columns: their own biases

    @property
    def history(self) -> History:
        return self.rbm.history

    @property
    def resolved(self) -> Mapping[str, object]:
        own = {"generative_weight": self.generative_weight} if self.generative_weight else {}
        return own | self.rbm.trained.config.resolved()

    @property
    def hidden(self) -> Sequence[Layout]:
        return self.rbm.hidden

    @property
    def first_weights(self) -> np.ndarray:
        return self.rbm.parameters.weights[: self.rbm.layouts[0].edges[-2]]

    def on(self, backend: Backend) -> Machine:
        return self.rbm.on(backend)

    def sample(self, device: Device, n_samples: int, label: int | None, key: Key) -> np.ndarray:
        return draw_of_class(self.rbm, device, label, n_samples, key)[
            :, : len(self.first_weights)
        ].copy()

    def missing_value_model(self, device: Device) -> MissingValueModel:
        if self.column_base is None:
            return self.rbm.missing_value_model(device)
        columns = self.rbm.layouts[0].take(slice(-1))
        return MissingValueModel.of_independent_columns(columns, self.column_base)

    def record(self) -> Record:
        """Without the RBM, which is stored as a model of its own."""
        return {"generative_weight": self.generative_weight, "column_base": self.column_base}

    @classmethod
    def from_record(cls, record: Record, rbm: FittedRBM) -> Self:
        return cls(rbm, record["generative_weight"], record["column_base"])
