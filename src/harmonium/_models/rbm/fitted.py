"""A fitted RBM: its parameters, what training needs to go on, and what is known of its log Z."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from harmonium._backends.device import Device
from harmonium._backends.numpy import NumpyBackend
from harmonium._backends.protocol import Backend
from harmonium._common.keys import fold
from harmonium._common.linalg import blas_threads
from harmonium._common.process_group import ProcessGroup
from harmonium._io.model_file import Record
from harmonium._likelihood.exact import enumeration_cost
from harmonium._likelihood.partition import LogPartition
from harmonium._machine import Machine, Parameters
from harmonium._models.inference import MissingValueModel
from harmonium._models.rbm.config import TrainingConfig
from harmonium._models.rbm.constraints import coupling_norm
from harmonium._models.rbm.labels import LabelledLearner, Objective
from harmonium._models.rbm.learner import ContrastiveLearner
from harmonium._models.rbm.reservoir import trajectory_in
from harmonium._sampling.bent import BENDS, BentLadder
from harmonium._sampling.equilibrium import FilledRungs
from harmonium._sampling.gibbs import find_landmarks
from harmonium._sampling.population import estimate_base
from harmonium._sampling.powers import PowerSampler
from harmonium._sampling.rounded import temperature_ladder
from harmonium._sampling.temperatures import TemperatureLadder
from harmonium._sampling.trajectory import TrajectoryLadder
from harmonium._training.loop import Snapshot
from harmonium._training.optimizers import StateDict
from harmonium._training.run import History, history_from, history_record
from harmonium._units.gaussian import FULL
from harmonium._units.layer import conditioned
from harmonium._units.layout import Layout

FIXED_KEY = 0  # so that a score is repeatable


@dataclass(frozen=True)
class TrainingState:
    key: int
    means: np.ndarray  # of the data seen
    n_observations: float
    config: TrainingConfig
    n_epochs: int | None  # planned for the latest run, where that is known
    n_updates: int = 0
    learner: StateDict = field(default_factory=dict)
    n_annealed: int = 0  # in a stream: the updates of the runs to an end that came before it

    def base(self, layout: Layout) -> np.ndarray:
        return layout.base_field(self.means, self.n_observations)

    def record(self) -> Record:
        return {
            "key": self.key,
            "means": self.means,
            "n_observations": self.n_observations,
            "config": self.config.record(),
            "n_epochs": self.n_epochs,
            "n_updates": self.n_updates,
            "learner": self.learner,
            "n_annealed": self.n_annealed,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        seen = record["key"], record["means"], record["n_observations"]
        config = TrainingConfig.from_record(record["config"])
        run = record["n_epochs"], record["n_updates"], record["learner"]
        return cls(*seen, config, *run, record["n_annealed"])


@dataclass
class ModelCache:
    """Costly facts about the weights with this digest."""

    digest: str = ""
    base: np.ndarray | None = None  # estimated, where the model has seen no data
    estimates: dict[str, LogPartition] = field(default_factory=dict)  # by method
    ais_size: tuple[int, int] | None = None  # of the kept estimate
    # What sampling has set up, which is neither saved nor pickled.
    rungs: dict[tuple[str, int], FilledRungs] = field(default_factory=dict)  # by device and size
    donors: np.ndarray | None = None
    cooling_key: int = FIXED_KEY
    of_conditionals: dict[bytes, "ModelCache"] = field(default_factory=dict)  # by the held cells

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"rungs": {}, "of_conditionals": {}}

    def valid_for(self, parameters: Parameters) -> Self:
        """Emptied first, if the user has changed the weights."""
        if self.digest != (digest := parameters.digest()):
            vars(self).update(vars(ModelCache(digest)))
        return self

    def record(self) -> Record:
        estimates = {
            method: {"value": value, "std_error": error, "effective_sample_size": size}
            for method, (value, error, _, size) in self.estimates.items()
        }
        size = self.ais_size
        return {"digest": self.digest, "base": self.base, "partitions": estimates, "ais_size": size}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        estimates = {
            method: LogPartition(z["value"], z["std_error"], method, z["effective_sample_size"])
            for method, z in record["partitions"].items()
        }
        return cls(
            record["digest"],
            record["base"],
            estimates,
            record["ais_size"] and tuple(record["ais_size"]),
        )


@dataclass(frozen=True)
class FittedRBM:
    """See `FittedOnColumns`."""

    is_restricted: ClassVar[bool] = True
    power_sampler: ClassVar[type[PowerSampler]] = PowerSampler

    layouts: tuple[Layout, Layout]
    parameters: Parameters
    history: History = field(default_factory=dict)
    training: TrainingState | None = None  # None if the parameters were given
    cache: ModelCache = field(default_factory=ModelCache)

    @property
    def resolved(self) -> Mapping[str, object]:
        reported = self.training.config.reported() if self.training else {}
        sizes = {"n_components": self.layouts[1].width}
        return sizes | {"covariance_type": self.covariance_type, **reported}

    @property
    def covariance_type(self) -> str:
        return "full" if self.is_full else "diag"

    @property
    def is_full(self) -> bool:
        """Whether its Gaussian units have a full covariance."""
        return FULL in self.parameters.of_visible

    @property
    def hidden(self) -> Sequence[Layout]:
        return self.layouts[1:]

    @property
    def first_weights(self) -> np.ndarray:
        return self.parameters.weights

    @property
    def trained(self) -> TrainingState:
        """`training`, of a model that is known to have had some."""
        assert self.training is not None
        return self.training

    @property
    def enumeration_cost(self) -> float:
        return enumeration_cost(*self.layouts)

    @property
    def terms_a_state(self) -> int:
        """The cost of one visible state's free energy."""
        return self.layouts[1].width

    @property
    def n_patterns(self) -> int:
        """The most directions in which it can make the columns vary together."""
        return self.layouts[1].width

    def population(self, n_samples: int) -> tuple[int, int]:
        """The chains and rungs with which population annealing draws so many samples."""
        return (int(np.clip(n_samples, 512, 4096)), 200) if self.is_full else (2048, 600)

    def on(self, backend: Backend) -> Machine:
        return Machine.on(backend, self.parameters, self.layouts)

    def learner(
        self, backend: Backend, group: ProcessGroup, objective: Objective | None = None
    ) -> ContrastiveLearner:
        """One that trains a copy of this model."""
        state, machine = (
            self.trained,
            Machine.on(backend, self.parameters, self.layouts, to_train=True),
        )
        given = (
            machine,
            state.config,
            state.means,
            state.base(self.layouts[0]),
            state.learner,
            group,
        )
        return (
            LabelledLearner(*given, objective=objective)
            if objective
            else ContrastiveLearner(*given)
        )

    def after(self, snapshot: Snapshot[Parameters]) -> "FittedRBM":
        """Once its learner has got so far."""
        n_updates = self.trained.n_updates + snapshot.n_updates
        state = replace(self.trained, n_updates=n_updates, learner=snapshot.learner)
        return FittedRBM(self.layouts, snapshot.parameters, snapshot.history, state)

    @property
    def has_trajectory(self) -> bool:
        return self.training is not None and len(self.training.learner.get("trajectory", ())) > 0

    @property
    def is_bent(self) -> bool:
        return self.training is not None and BENDS in self.training.learner

    @property
    def ais_size(self) -> tuple[int, int]:
        """Rungs and chains: the usual numbers, or those of the larger run that is kept."""
        # Along a trajectory each step is easy, but it takes many chains to weigh the modes.
        usual = (1000, 1024) if self.has_trajectory else (10_000, 128)
        usual = (1000, 128) if self.is_full else usual  # whose steps go further
        return self.cache.valid_for(self.parameters).ais_size or usual

    def with_another_ladder(self) -> "FittedRBM":
        """The same model, whose samples owe nothing to the rungs that this one keeps."""
        kept = self.cache.valid_for(self.parameters)
        return replace(self, cache=ModelCache(kept.digest, kept.base, cooling_key=FIXED_KEY + 1))

    def given(self, held: np.ndarray) -> "FittedRBM":
        """The RBM of the units that are NaN in `held`. The others add to its hidden bias."""
        free, (layout, hidden), state = np.isnan(held), self.layouts, self.training
        visible = layout.take(free[layout.edges[:-1]])

        def part(whole: Parameters) -> Parameters:
            bias, learnt = conditioned(layout, whole.visible_bias, whole.of_visible, free, held)
            inputs = np.einsum("u,uh->h", held[~free], whole.weights[~free])
            hidden_bias = whole.hidden_bias + inputs
            return Parameters(whole.weights[free], bias, hidden_bias, learnt, whole.of_hidden)

        if state and (whole := trajectory_in(state.learner, self.parameters)):
            earlier = np.array([part(model).to_vector() for model in whole.models[:-1]])
            own = {"trajectory": earlier, "reservoir": whole.landmarks[:, free]}
            state = replace(state, learner=state.learner | own)
        if state and self.is_bent:
            state = replace(state, learner=state.learner | {BENDS: state.learner[BENDS][:, free]})
        state = state and replace(state, means=state.means[free])
        return FittedRBM((visible, hidden), part(self.parameters), training=state)

    def holding(self, held: np.ndarray) -> "FittedRBM":
        """The RBM of the hidden units that are NaN in `held`. Others add to its visible bias."""
        free, (visible, hidden), state = np.isnan(held), self.layouts, self.training
        # A layer cannot be empty, so one unit may have to stay, without its weights.
        kept = np.flatnonzero(free) if free.any() else np.array([0])

        def part(whole: Parameters) -> Parameters:
            return whole._replace(
                weights=whole.weights[:, kept] * free[kept],
                visible_bias=whole.visible_bias + whole.weights[:, ~free] @ held[~free],
                hidden_bias=whole.hidden_bias[kept],
                of_hidden={name: x[kept] for name, x in whole.of_hidden.items()},
            )

        if state and "chains" in state.learner:
            own = {"chains": state.learner["chains"][:, kept]}
            state = replace(state, learner=state.learner | own)
        if state and (whole := trajectory_in(state.learner, self.parameters)):
            own = {"trajectory": np.array([part(x).to_vector() for x in whole.models[:-1]])}
            state = replace(state, learner=state.learner | own)
        return FittedRBM((visible, hidden.take(kept)), part(self.parameters), training=state)

    def base_field(self, device: Device) -> np.ndarray:
        """Where annealing starts. A model in which chains would run away is refused."""
        if (norm := coupling_norm(self.parameters, self.layouts)) >= 1:
            raise ValueError(
                "With continuous units on both sides, these weights are too large for Z to be "
                f"finite (their norm is {norm:.3g}, and must be below 1). Train again with a lower "
                "learning_rate, or with hidden='bernoulli'."
            )
        if self.training:
            return self.training.base(self.layouts[0])
        cache = self.cache.valid_for(self.parameters)
        if cache.base is None:
            with device.backend() as backend:
                cache.base = estimate_base(self.on(backend), fold(FIXED_KEY, "base rates"))
        return cache.base

    @contextmanager
    def ladder(
        self, device: Device, *, by_temperature: bool = False
    ) -> Iterator[TemperatureLadder]:
        """From independent units to this model: along its training or its bends, if it has them."""
        base, state = self.base_field(device), self.training.learner if self.training else {}
        with (device.host() if self.is_full else device).backend() as backend:
            machine = self.on(backend)
            if not by_temperature and (trajectory := trajectory_in(state, self.parameters)):
                yield TrajectoryLadder(machine, trajectory)
                return
            landmarks = find_landmarks(machine, state.get("chains"), fold(FIXED_KEY, "landmarks"))
            if self.is_bent and not by_temperature:
                yield BentLadder(machine, base, landmarks, state[BENDS])
            else:
                yield temperature_ladder(machine, base, landmarks)

    def missing_value_model(self, device: Device) -> MissingValueModel:
        base = self._donors() if self.is_full else self.base_field(device)
        return MissingValueModel(self.parameters, self.layouts, base)

    def _donors(self) -> np.ndarray:
        """See `CorrelatedGaps`."""
        cache = self.cache.valid_for(self.parameters)
        if cache.donors is None:
            machine, key = self.on(NumpyBackend()), fold(FIXED_KEY, "donors")
            chains = self.training.learner.get("chains") if self.training else None
            with blas_threads(1):
                hidden = machine.sample_h_from_v(find_landmarks(machine, chains, key), key)
                cache.donors = machine.visible_field(hidden)
        return cache.donors

    def record(self) -> Record:
        return {
            "parameters": self.parameters.record(),
            "hidden": self.layouts[1].family,
            "history": history_record(self.history),
            "training": self.training and self.training.record(),
            "log_partition": self.cache.valid_for(self.parameters).record(),
        }

    @classmethod
    def from_record(cls, record: Record, visible: Layout) -> Self:
        parameters = Parameters.from_record(record["parameters"])
        return cls(
            (visible, Layout.uniform(record["hidden"], len(parameters.hidden_bias))),
            parameters,
            history_from(record["history"]),
            record["training"] and TrainingState.from_record(record["training"]),
            ModelCache.from_record(record["log_partition"]),
        )
