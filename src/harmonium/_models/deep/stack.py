"""A deep model's fitted forms: a pre-trained stack, then a whole network."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from harmonium._backends.device import Device
from harmonium._backends.protocol import Backend
from harmonium._common.keys import Key, fold
from harmonium._io.limits import check_result
from harmonium._io.model_file import Record
from harmonium._machine import Machine
from harmonium._models.deep.belief_network import BeliefNetwork, BeliefParameters
from harmonium._models.deep.feed_forward import FeedForwardNetwork, NetworkParameters
from harmonium._models.inference import MissingValueModel
from harmonium._models.rbm.drawing import draw_of_class
from harmonium._models.rbm.fitted import FittedRBM, ModelCache
from harmonium._training.run import History, history_from, history_record
from harmonium._units.layout import Layout


@dataclass(frozen=True)
class Stack:
    """The layers, with the RBMs that have been pre-trained so far. It is no whole model yet."""

    visible: Layout
    hidden: list[Layout]
    target: Layout | None
    rbms: list[FittedRBM] = field(default_factory=list)
    column_base: np.ndarray | None = None  # without pre-training: the biases of the columns alone
    history: History = field(default_factory=dict)  # of fine-tuning, like `resolved`
    resolved: Mapping[str, object] = field(default_factory=dict)

    @property
    def is_classifier(self) -> bool:
        return self.target is not None and not self.target.continuous

    def missing_value_model(self, device: Device) -> MissingValueModel:
        if self.column_base is None:
            return self.rbms[0].missing_value_model(device)
        return MissingValueModel.of_independent_columns(self.visible, self.column_base)

    def record(self) -> Record:
        """Without the RBMs, which are stored as models of their own."""
        return {
            "hidden": [(layout.family, layout.width) for layout in self.hidden],
            "column_base": self.column_base,
            "history": history_record(self.history),
            "resolved": self.resolved,
        }


@dataclass(frozen=True, kw_only=True)
class FittedNetwork(Stack):
    """Fine-tuned by back-propagation. Without a target, it is an autoencoder."""

    parameters: NetworkParameters

    @property
    def first_weights(self) -> np.ndarray:
        return self.parameters.links[0].weights

    def on(self, backend: Backend, *, lowest_reversed: float = math.inf) -> FeedForwardNetwork:
        layouts = network_layouts(self)
        return FeedForwardNetwork.on(
            backend, self.parameters, layouts, lowest_reversed=lowest_reversed
        )

    def record(self) -> Record:
        return super().record() | {"network": self.parameters.record()}


@dataclass(frozen=True, kw_only=True)
class FittedDBN(Stack):
    """Fine-tuned by wake-sleep. With a target, its top RBM has label units."""

    parameters: BeliefParameters
    cache: ModelCache = field(default_factory=ModelCache)  # the top RBM's

    @property
    def first_weights(self) -> np.ndarray:
        up, _, top = self.parameters
        return up[0].weights if up else top.weights[: self.visible.width]

    @property
    def top(self) -> FittedRBM:
        """The top RBM as it now stands."""
        return replace(self.rbms[-1], parameters=self.parameters.top, cache=self.cache)

    def on(self, backend: Backend) -> BeliefNetwork:
        return self.below(self.top.on(backend))

    def below(self, top: Machine) -> BeliefNetwork:
        return BeliefNetwork.below(top, self.parameters, [rbm.layouts for rbm in self.rbms])

    def sample(self, device: Device, n_samples: int, label: int | None, key: Key) -> np.ndarray:
        check_result(n_samples, self.visible.width)
        units = draw_of_class(self.top, device, label, n_samples, key)
        width = [self.visible, *self.hidden][-2].width
        with device.backend() as backend:
            rows = self.on(backend).generate(backend.array(units[:, :width]), fold(key, "down"))
        return np.asarray(rows)

    def record(self) -> Record:
        own = {"belief": self.parameters.record(), "log_partition": self.cache.record()}
        return super().record() | own


def network_layouts(stack: Stack) -> list[Layout]:
    """The layers above the input of its feed-forward network."""
    return stack.hidden + (
        [stack.target] if stack.target else [*stack.hidden[-2::-1], stack.visible]
    )


def stack_from(
    record: Record, visible: Layout, target: Layout | None, rbms: list[FittedRBM]
) -> Stack:
    hidden = [Layout.uniform(*layout) for layout in record["hidden"]]
    progress = history_from(record["history"]), record["resolved"]
    shared = visible, hidden, target, rbms, record["column_base"], *progress
    if "network" in record:
        return FittedNetwork(*shared, parameters=NetworkParameters.from_record(record["network"]))
    if "belief" in record:
        cache = ModelCache.from_record(record["log_partition"])
        return FittedDBN(
            *shared, parameters=BeliefParameters.from_record(record["belief"]), cache=cache
        )
    return Stack(*shared)
