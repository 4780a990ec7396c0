"""The last frozen model of trajectory tempering, with weighted samples of it and its log Z."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import logsumexp, softmax

from harmonium._backends.protocol import States
from harmonium._common.keys import Key, fold, generator
from harmonium._common.linalg import Subspace
from harmonium._likelihood.ais import anneal
from harmonium._machine import Machine, Parameters
from harmonium._sampling.population import resample
from harmonium._sampling.temperatures import TemperatureLadder
from harmonium._sampling.trajectory import Trajectory, TrajectoryLadder
from harmonium._training.optimizers import StateDict

_SIZES = 2048, 6144  # a small model can afford more samples
_BRIDGE_STEPS = 16
_RESAMPLE_BELOW = 0.7  # effective share of the samples
_MOST_SEGMENTS = 12  # of the kept trajectory
_N_LANDMARKS = 512
_LARGEST_TILT = 4.0  # the change in a row's log-probability, in nats
_VISIBLE_RIDGE = 0.02


@dataclass
class Reservoir:
    machine: Machine
    parameters: Parameters
    states: States
    log_weights: np.ndarray  # the weights' mean is 1
    log_z: float
    earlier: np.ndarray  # the models before this one, as rows of 16-bit numbers
    lengths: np.ndarray  # from each of those to the next

    @classmethod
    def at_independent_units(cls, rbm: Machine, base: np.ndarray, key: Key) -> Self:
        """Where samples and log Z are exact. `rbm` gives the shape."""
        visible, hidden = rbm.layouts
        zeros = np.zeros(rbm.weights.shape), base, np.zeros(hidden.width)
        form = Parameters(
            *zeros, visible.initial_parameters(), hidden.initial_parameters(scales=False)
        )
        parameters = form.from_vector(vector := form.to_vector())
        ladder = TemperatureLadder(Machine.on(rbm.backend, parameters, rbm.layouts), base)
        size = int(np.clip(1e8 / form.weights.size, *_SIZES))
        samples = (
            ladder.draw_base(size, key).visible,
            np.zeros(size),
            float(ladder.log_base_partition()),
        )
        return cls(
            ladder.machine, parameters, *samples, np.empty((0, len(vector)), "f2"), np.empty(0)
        )

    @property
    def effective_share(self) -> float:
        return 1 / float(np.exp(2 * self.log_weights).mean())

    def freeze(
        self,
        model: Parameters,
        rows: np.ndarray,
        subspaces: tuple[Subspace, Subspace],
        key: Key,
        *,
        least_share: float = 0.0,
        is_far: bool = False,
    ) -> bool:
        """Move on to `model`, with biases that make its modes weigh what those of `rows` do.

        Gives False, and stays as it is, if under `least_share` of the samples would count there.
        """
        before, n_steps = replace(self), _BRIDGE_STEPS * (40 if is_far else 1)
        gain = self._anneal_to(model, n_steps, rows, fold(key, "bridge"))
        if self.effective_share < least_share:
            vars(self).update(vars(before))
            return False
        self.earlier = np.vstack([self.earlier, before.parameters.to_vector().astype("f2")])
        tilted = self._tilted(rows, *subspaces)
        gain += self._anneal_to(tilted, _BRIDGE_STEPS // 2, rows, fold(key, "tilt"))
        self.lengths = np.append(
            self.lengths, max(gain.std(), 1e-3) * (n_steps / _BRIDGE_STEPS) ** 0.5
        )
        if len(self.lengths) > _MOST_SEGMENTS:
            first = int(np.argmin(self.lengths[:-1] + self.lengths[1:]))
            self.lengths[first] += self.lengths[first + 1]
            self.earlier, self.lengths = (
                np.delete(x, first + 1, 0) for x in (self.earlier, self.lengths)
            )
        if self.effective_share < _RESAMPLE_BELOW:
            self.states = self.draw(len(self.states), fold(key, "resample"))
            self.log_weights = np.zeros(len(self.states))
        return True

    def draw(self, n_samples: int, key: Key) -> States:
        """Of equal weight, in random order."""
        chosen = resample(softmax(self.log_weights), n_samples, key)
        return self.states[generator(fold(key, "order")).permutation(chosen)]

    def _anneal_to(self, model: Parameters, n_steps: int, rows: np.ndarray, key: Key) -> np.ndarray:
        """Gives what each sample's log-weight gained."""
        machine = Machine.on(self.machine.backend, model, self.machine.layouts)
        landmarks = rows[generator(key).integers(len(rows), size=_N_LANDMARKS)]
        ladder = TrajectoryLadder(
            machine, Trajectory([self.parameters, model], np.ones(1), landmarks)
        )
        start = ladder.chains_on(self.states, 0.0)
        gain, chains = anneal(ladder, start, ladder.rungs(n_steps + 1), key)
        log_ratio = float(logsumexp(self.log_weights + gain) - np.log(len(gain)))
        self.machine, self.parameters, self.states = machine, model, chains.visible
        self.log_weights, self.log_z = self.log_weights + gain - log_ratio, self.log_z + log_ratio
        return gain

    def _tilted(self, rows: np.ndarray, visible: Subspace, hidden: Subspace) -> Parameters:
        """The biases under which the samples have the rows' means in the principal directions.

        Chains that cannot cross between modes give the gradient no hint of the modes' weights. The
        samples' importance weights do.
        """
        machine, backend, rank = self.machine, self.machine.backend, len(visible.variances)

        def scores(states: States) -> np.ndarray:
            sides = (states, visible.basis), (machine.mean_h_from_v(states), hidden.basis)
            parts = (
                backend.project(x, backend.matrix(u), backend.array(0 * u[0])) for x, u in sides
            )
            return np.hstack(list(map(np.asarray, parts))).astype(np.float64)

        of_rows = scores(backend.states(rows))
        excess = scores(self.states) - of_rows.mean(axis=0)
        # A hidden bias also moves the hidden means, by at most the units' greatest variance.
        off, on = machine.hidden.layout.blocks[0].family.support
        ridge = np.where(
            np.arange(excess.shape[1]) < rank, _VISIBLE_RIDGE, min((on - off) ** 2 / 4, 1)
        )
        tilt = _fit_tilt(excess, self.log_weights, ridge)
        # A rare mode that the samples lack would otherwise be raised without limit.
        largest = np.abs((of_rows - of_rows.mean(axis=0)) @ tilt).max()
        tilt = (tilt * _LARGEST_TILT / max(largest, _LARGEST_TILT)).astype(np.float32)
        return self.parameters._replace(
            visible_bias=self.parameters.visible_bias + visible.basis @ tilt[:rank],
            hidden_bias=self.parameters.hidden_bias + hidden.basis @ tilt[rank:],
        )

    def state_dict(self) -> StateDict:
        return {
            "frozen": self.parameters.to_vector(),
            "reservoir": self.machine.visible.stored(self.states),
            "log_weights": self.log_weights,
            "log_z": np.array(self.log_z),
            "trajectory": self.earlier,
            "trajectory_lengths": self.lengths.copy(),
        }

    @classmethod
    def from_state(cls, rbm: Machine, state: StateDict) -> Self:
        parameters = rbm.parameters().from_vector(state["frozen"])
        machine = Machine.on(rbm.backend, parameters, rbm.layouts)
        states = machine.visible.layout.pack(rbm.backend, state["reservoir"].astype(np.float32))
        samples = states, state["log_weights"], float(state["log_z"])
        return cls(machine, parameters, *samples, state["trajectory"], state["trajectory_lengths"])


def trajectory_in(state: StateDict, model: Parameters) -> Trajectory | None:
    """The way to `model`, if a reservoir's state is part of `state`."""
    if not len(state.get("trajectory", ())):
        return None
    earlier = [model.from_vector(row.astype(np.float32)) for row in state["trajectory"]]
    # Samples, and not rows of the data, which a model file should not give away.
    landmarks = state["reservoir"].astype(np.float32)
    return Trajectory([*earlier, model], state["trajectory_lengths"], landmarks)


def _fit_tilt(excess: np.ndarray, log_weights: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """The `a` for which the weights times `exp(excess @ a)` make the mean excess 0, by Newton."""

    def loss(tilt: np.ndarray) -> float:
        return float(logsumexp(log_weights + excess @ tilt) + (ridge * tilt) @ tilt / 2)

    tilt = np.zeros(excess.shape[1])
    for _ in range(20):
        weights = softmax(log_weights + excess @ tilt)
        mean = weights @ excess
        curvature = ((excess - mean).T * weights) @ (excess - mean) + np.diag(ridge)
        step, least = -np.linalg.solve(curvature, mean + ridge * tilt), loss(tilt)
        while loss(tilt + step) > least + 1e-9:
            step /= 2
        tilt += step
    return tilt
