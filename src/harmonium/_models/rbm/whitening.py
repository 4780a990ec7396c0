"""Gradient steps that are whitened by each layer's covariance, and kept within a trust region.

On clustered data, plain steps along the directions that part the clusters would change the
clusters' weights by many nats at once.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from harmonium._backends.protocol import Array, States
from harmonium._common.keys import Key
from harmonium._common.linalg import Subspace
from harmonium._machine import Machine, Parameters
from harmonium._models.rbm.config import TrainingConfig
from harmonium._models.rbm.constraints import pulls_to_unit_variance
from harmonium._training.optimizers import StateDict
from harmonium._units.family import FamilyParameters
from harmonium._units.layer import Layer

_RANK = 32  # of each layer's covariance
_LARGEST_STEP = 0.5  # the spread of an update's change in the chains' free energy, in nats
_DATA_SLACK = 4  # how much larger that may be with the data's rows among them
_ACTIVITY_DECAY = 0.9


@dataclass
class WhitenedOptimizer:
    """Steps are centred on the visible `means` and the hidden `activity`."""

    config: TrainingConfig
    means: np.ndarray
    visible: Subspace
    activity: np.ndarray
    hidden: Subspace

    @classmethod
    def of(
        cls, machine: Machine, config: TrainingConfig, rows: np.ndarray, means: np.ndarray, key: Key
    ) -> Self:
        hidden = np.asarray(machine.mean_h_from_v(machine.backend.states(rows)))
        activity = hidden.mean(axis=0)
        of_visible = means, Subspace.of(rows - means, _RANK, key)
        return cls(
            config,
            *of_visible,
            activity,
            Subspace.of(hidden - activity, _RANK, key, 2),
        )

    def step(
        self,
        machine: Machine,
        old: Parameters,
        states: States,
        rate_factor: float,
        number: int,
    ) -> Parameters:
        """`states` are rows of equal weight, then the chains. `old` is `machine`'s."""
        config, n_rows = self.config, len(states) - self.config.n_chains
        signs = np.repeat([1 / n_rows, -1 / config.n_chains], [n_rows, config.n_chains]).astype(
            np.float32
        )
        field = machine.hidden_field(states)
        h = np.asarray(means := machine.hidden.mean(field))
        latest = signs[:n_rows] @ h[:n_rows]
        self.activity = self.activity + (1 - _ACTIVITY_DECAY) * (latest - self.activity)
        v, h = np.asarray(machine.visible.dense(states)) - self.means, h - self.activity
        if number % 5 == 1:
            self.hidden = self.hidden.refined(h)

        pulls = signs[:, None] * h
        if config.sparsity_target is not None:
            pulls[:n_rows] += signs[:n_rows, None] * (config.sparsity_target - self.activity)
        gradient = v.T @ pulls - config.weight_decay * old.weights
        if config.l1 or config.l1_squared:
            shrinkage = config.l1 + config.l1_squared * np.abs(old.weights).mean(axis=0)
            gradient -= shrinkage * np.sign(old.weights)
        weights = self.hidden.whiten(self.visible.whiten(gradient).T).T
        visible_bias = self.visible.whiten(signs @ v)
        hidden_bias = self.hidden.whiten(pulls.sum(axis=0))

        # To first order, what a whole step takes from the free energy of every fourth state.
        change = ((v[::4] @ weights + hidden_bias) * h[::4]).sum(axis=1) + v[::4] @ visible_bias
        spread = max(change[n_rows // 4 :].std(), change.std() / _DATA_SLACK, 1e-9)
        rate = np.float32(min(config.learning_rate, _LARGEST_STEP / spread) * rate_factor)
        weights *= rate
        of_visible = machine.visible.statistics(states) if machine.visible.learnt else {}
        of_hidden = machine.hidden.mean_statistics(field) if machine.hidden.learnt else {}
        held = pulls_to_unit_variance(
            machine.hidden, means, of_hidden, machine.backend.array(signs)
        )
        return Parameters(
            old.weights + weights,
            old.visible_bias + rate * visible_bias - weights @ self.activity,
            old.hidden_bias + rate * hidden_bias - self.means @ weights,
            _moved(machine.visible, of_visible, {}, signs, rate),
            _moved(machine.hidden, of_hidden, held, signs, rate),
        )

    def state_dict(self) -> StateDict:
        return {
            "mean_hidden": self.activity,
            "hidden_basis": self.hidden.basis,
            "hidden_variances": self.hidden.variances,
        }

    def load_state_dict(self, state: StateDict) -> None:
        self.activity = state["mean_hidden"]
        self.hidden = Subspace(state["hidden_basis"], state["hidden_variances"])


def _moved(
    layer: Layer,
    statistics: dict[str, Array],
    pulls: dict[str, Array],
    signs: np.ndarray,
    rate: np.float32,
) -> FamilyParameters:
    """The family's parameters after a step, which is scaled by each one's own curvature."""
    values = layer.learnt_values()
    for name, old in values.items():
        seen, limits = np.asarray(statistics[name]), layer.layout.parameters[name].limits
        unit = old if limits else 1
        gradient = signs @ seen + np.asarray(pulls.get(name, 0), seen.dtype)
        step = rate * unit * gradient / (1 + unit**2 * seen.var(axis=0))
        values[name] = (old * np.exp(step)).clip(*limits) * (old > 0) if limits else old + step
    return values
