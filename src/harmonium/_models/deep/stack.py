"""A pre-trained stack of RBMs, and how it becomes a belief network or a feed-forward one."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from harmonium._backends.device import Device
from harmonium._backends.numpy import NumpyBackend
from harmonium._backends.protocol import Backend
from harmonium._common.digests import digest_of_arrays
from harmonium._common.keys import Key, fold, generator
from harmonium._common.limits import check_result
from harmonium._common.linalg import blas_threads, log_softmax
from harmonium._io.model_file import Record
from harmonium._machine import Machine
from harmonium._models.deep.belief_network import (
    BeliefNetwork,
    BeliefParameters,
    WakeSleepLearner,
    part_of,
)
from harmonium._models.deep.feed_forward import (
    BackpropLearner,
    Dropout,
    FeedForwardNetwork,
    NetworkParameters,
)
from harmonium._models.deep.link import Link, LinkParameters
from harmonium._models.deep.semi_supervised import SemiSupervisedLearner
from harmonium._models.examples import Examples
from harmonium._models.inference import MissingValueModel
from harmonium._models.rbm.config import TrainingConfig
from harmonium._models.rbm.drawing import draw_of_class
from harmonium._models.rbm.fitted import FittedRBM, ModelCache
from harmonium._models.rbm.labels import Objective
from harmonium._training.batches import Batches
from harmonium._training.config import OptimizerConfig
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Snapshot, Task
from harmonium._training.monitor import LossMonitor, Metrics, MonitoredRows
from harmonium._training.run import History, Run, history_from, history_record
from harmonium._units.gaussian import FULL
from harmonium._units.layer import Layer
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

    @property
    def network_layouts(self) -> list[Layout]:
        """The layers above the input of its feed-forward network."""
        return self.hidden + (
            [self.target] if self.target else [*self.hidden[-2::-1], self.visible]
        )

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
        """Errors can go back through the links from `lowest_reversed` on."""
        pairs = enumerate(zip(self.parameters.links, self.network_layouts, strict=True))
        links = [Link.on(backend, *x, both_ways=depth >= lowest_reversed) for depth, x in pairs]
        return FeedForwardNetwork(backend, links)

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

    def below(self, top: Machine, *, to_train: bool = False) -> BeliefNetwork:
        layouts = [rbm.layouts for rbm in self.rbms]
        return BeliefNetwork.below(top, self.parameters, layouts, to_train=to_train)

    def sample(self, device: Device, n_samples: int, label: int | None, key: Key) -> np.ndarray:
        check_result(n_samples, self.visible.width)
        units = draw_of_class(self.top, device, label, n_samples, key)
        with device.backend() as backend:
            rows = self.generate(backend, units, key)
        return np.ascontiguousarray(rows[:, : self.visible.width])

    def generate(self, backend: Backend, units: np.ndarray, key: Key) -> np.ndarray:
        """Rows, each with any label after it, from dense states of the top RBM's visible units."""
        below_top, labels = np.hsplit(units, [[self.visible, *self.hidden][-2].width])
        rows = np.asarray(self.on(backend).generate(backend.array(below_top), fold(key, "down")))
        return np.hstack([rows, labels]) if self.target else rows

    def record(self) -> Record:
        own = {"belief": self.parameters.record(), "log_partition": self.cache.record()}
        return super().record() | own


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


@dataclass(frozen=True)
class GivenLayers:
    """Those of a fitted model, which a deep model takes in place of pre-training.

    `up` and `down` are a DBN's directed links, which wake-sleep may have moved off its RBMs.
    """

    rbms: list[FittedRBM] = field(default_factory=list)
    up: list[LinkParameters] = field(default_factory=list)
    down: list[LinkParameters] = field(default_factory=list)

    @property
    def hidden(self) -> list[Layout]:
        return [rbm.layouts[1] for rbm in self.rbms]

    def untied(self, rbms: list[FittedRBM]) -> BeliefParameters:
        """The network of these RBMs, of which the first are the given ones."""
        up, down, top = BeliefParameters.untied([rbm.parameters for rbm in rbms])
        up[: len(self.up)], down[: len(self.down)] = self.up, self.down
        return BeliefParameters(up, down, top)

    def digest(self) -> str:
        if not self.rbms:
            return ""
        of_rbms = (array for rbm in self.rbms for array in rbm.parameters.arrays())
        return digest_of_arrays(*of_rbms, *(x for link in self.up + self.down for x in link[:2]))


def unrolled(stack: Stack, given: GivenLayers, key: Key) -> FittedNetwork:
    """Its links are pre-trained where there is an RBM to take them from, and otherwise random."""
    belief = given.untied(stack.rbms) if stack.rbms else None
    links = belief.recognition if belief else []
    if stack.target is None and belief:
        links += belief.generation
        links[-1] = _at_unit_precision(links[-1], stack.visible)
    layouts = [stack.visible, *stack.network_layouts]
    for depth, (source, target) in enumerate(pairwise(layouts)):
        spread = _random_spread(source, target, is_output=depth == len(layouts) - 2)
        if depth == len(links):
            zeros = np.zeros((source.width, target.width), np.float32)
            links.append(LinkParameters(zeros, zeros[0].copy()))
        mirrored = depth if stack.target else min(depth, len(layouts) - 2 - depth)
        if mirrored >= len(given.rbms):  # the user's own layers are taken as they are
            links[depth] = _with_noise(links[depth], spread, fold(key, depth))
    return FittedNetwork(**vars(stack), parameters=NetworkParameters(links))


def _at_unit_precision(link: LinkParameters, layout: Layout) -> LinkParameters:
    """The same means, under a loss that weighs all standardised columns alike."""
    if FULL in link.learnt:
        layer = Layer.on(NumpyBackend(), layout, link.bias, link.learnt)
        units, both = layout.units_of("gaussian"), np.vstack([link.weights, link.bias])
        with blas_threads(1):
            both[:, units] = layer.mean(both)[:, units]
        return LinkParameters(both[:-1], both[-1])
    if (precision := link.learnt.get("precision")) is None:
        return link
    divisor = np.where(precision > 0, precision, 1)
    return LinkParameters(link.weights / divisor, link.bias / divisor)


def _random_spread(source: Layout, target: Layout, *, is_output: bool) -> float:
    """After Glorot and Bengio (2010), with their gain of 4 for sigmoids."""
    gain = 0.1 if is_output else 4 if target.binary else 1
    return gain * math.sqrt(2 / (source.width + target.width))


def _with_noise(link: LinkParameters, spread: float, key: Key) -> LinkParameters:
    """With noise of this spread if the weights are zero, falling to none if they have half of it.

    Unrelated columns leave an RBM's weights near zero, from where a network learns only lines.
    """
    ample = float(np.square(link.weights).mean()) / (spread / 2) ** 2
    lacking = spread * math.sqrt(max(1 - ample, 0))
    noise = lacking * generator(key).standard_normal(link.weights.shape, np.float32)
    return link._replace(weights=link.weights + noise)


def backprop_task(
    start: FittedNetwork,
    data: Dataset,
    validation: Dataset | None,
    pool: Dataset | None,
    config: OptimizerConfig,
    dropout: Dropout,
    n_epochs: int,
    run: Run[FittedNetwork],
) -> Task[NetworkParameters, FittedNetwork]:
    """`pool` has a classifier's rows with and without a label, if it is to learn from both."""
    network = start.on(run.backend, lowest_reversed=0 if pool else 1)
    given = network, config, dropout, run.progress.learner
    learner = (
        SemiSupervisedLearner(*given, data, pool) if pool else BackpropLearner(*given, run.group)
    )

    def metrics(network: FeedForwardNetwork, rows: MonitoredRows) -> Metrics:
        log_likelihoods, field = network.log_likelihoods(rows.values)
        loss = {"loss": -rows.average(log_likelihoods)}
        if start.is_classifier:
            return loss | rows.class_metrics(log_softmax(np.asarray(field)))
        name = "squared_error" if start.target else "reconstruction_error"
        return loss | {name: rows.squared_error(network.links[-1].layer.mean(field))}

    def result(now: Snapshot[NetworkParameters]) -> FittedNetwork:
        return replace(start, parameters=now.parameters, history=now.history)

    key = fold(run.progress.key, "monitor")
    monitor = LossMonitor(network, metrics, data, validation, config, key)
    batches = Batches(data, config.batch_size, run.backend, drawn=False)
    return Task(learner, monitor, batches, n_epochs, result, title="fine-tuning")


def wake_sleep_task(
    start: FittedDBN,
    examples: Examples,
    config: TrainingConfig,
    label_emphasis: float,
    n_epochs: int,
    run: Run[FittedDBN],
) -> Task[BeliefParameters, FittedDBN]:
    state = run.progress.learner
    top_state = part_of(state, "top") or start.top.trained.learner
    top = replace(start.top, training=replace(start.top.trained, config=config, learner=top_state))
    objective = Objective(1, label_emphasis) if start.target else None
    top_learner = top.learner(run.backend, run.group, objective)
    network = start.below(top_learner.machine, to_train=True)
    learner = WakeSleepLearner(network, top_learner, state, run.group)

    def result(now: Snapshot[BeliefParameters]) -> FittedDBN:
        return replace(start, parameters=now.parameters, history=now.history, cache=ModelCache())

    metrics = BeliefNetwork.class_metrics if start.target else BeliefNetwork.metrics
    rows, key = (examples.labelled(), examples.held_out()), fold(run.progress.key, "monitor")
    monitor = LossMonitor(learner.model, metrics, *rows, config, key)
    batches = Batches(examples.partly_labelled(), config.batch_size, run.backend, drawn=False)
    return Task(learner, monitor, batches, n_epochs, result, title="fine-tuning")
