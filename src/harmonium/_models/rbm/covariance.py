"""Learning a full covariance: `E(v, h) = x'Λx / 2 - a · v - b · h - v'Wh`, for the numbers x in v.

With `Λ = LL'`, this is an RBM of `z = xL` whose Gaussian units have variance 1. That RBM is trained
by persistent chains. Its Z does not depend on L, so the gradient of L needs none.

L alone would explain all that is linear, and could leave every hidden unit constant. So some units
keep a least weight on z. The distribution hardly changes, but they stay features of the rows.

Weight decay would erase the one long weight vector that parts two clusters, or share it among many
units, which chains cannot flip together. So it eases as a unit's weights grow: a Student's t prior.

A few outlying rows can grow a far mode that no chain has entered, until it outweighs all others.
So chains are also offered jumps to *scouts*: states that were found downhill from scattered starts.
Such a mode's weight still swings from step to step, so the result is a running average.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from harmonium._backends.protocol import (
    Array,
    Backend,
    Matrix,
    Moments,
    PerLayer,
    Phases,
    UpdateRule,
)
from harmonium._common.keys import Key, fold
from harmonium._common.process_group import ProcessGroup
from harmonium._machine import Machine, Parameters
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._models.rbm.negative_phase import Persistent
from harmonium._sampling.collapsed import CollapsedSweeps
from harmonium._sampling.gibbs import find_landmarks
from harmonium._sampling.missing import fill_quickly
from harmonium._training.batches import Batch
from harmonium._training.monitor import Metrics
from harmonium._training.optimizers import Optimizer, StateDict, gather_state, own_state
from harmonium._units.gaussian import FULL
from harmonium._units.layout import Layout

_RATE, _LARGEST_STEP = 0.1, 0.2  # of L, as shares of itself
_FULL_BATCH = 128  # rows; a smaller batch of more data takes smaller steps
_LEAST_VARIANCE = 1e-5  # of a standardised column, or a combination of them
_ACTIVITY_DECAY = 0.99
_AVERAGED_UPDATES, _AVERAGED_SHARE = 100, 0.05  # the latest ones; or if fewer, this share of all
_N_DONORS = 24
_N_SCOUTS, _SCOUTING_INTERVAL = 16, 40  # the second is in updates
_EASED_SQUARE, _LEAST_DECAY = 3.0, 0.06  # the squared length that halves the decay; a share of it
# Larger weights, or more such units, thin the tails, which costs likelihood on few rows.
_LEAST_WEIGHT, _MOST_LINEAR = 0.7, 8


def count_linear_units(visible: Layout, n_hidden: int) -> int:
    """How many of the first hidden units keep a least weight."""
    return min(len(visible.units_of("gaussian")), (n_hidden + 1) // 2, _MOST_LINEAR)


class CovarianceLearner:
    """Trains a copy of `start`, on the CPU and with one thread of BLAS. See `Learner`."""

    def __init__(self, start: FittedRBM, backend: Backend, group: ProcessGroup) -> None:
        self._start, self._backend, self._group = start, backend, group
        self._units, state = start.layouts[0].units_of("gaussian"), start.trained
        n_chains = max(1, len(group.shard(state.config.n_chains)))
        self.config = config = replace(state.config, n_chains=n_chains)
        kept = state.learner  # of no use if the parameters have since been changed
        if (
            "average" not in kept
            or self._unwhitened(kept["average"]).digest() != start.parameters.digest()
        ):
            kept = dict.fromkeys(("latest", "average"), self._whitened(start.parameters))
        self._average, self._age = kept["average"], int(kept.get("age", 0))
        self._factor, whitened = self._split(kept["latest"])
        self._rbm = Machine.on(backend, whitened, start.layouts)
        self._base, own = state.base(start.layouts[0]), own_state(state.learner, group)
        self._chains = Persistent(self._rbm, config, self._base, n_chains, own)
        self._scouts = own.get("scouts")  # their hidden means
        self._optimizer = Optimizer(backend, config, state.learner, group)
        self._activity = backend.array(state.learner.get("activity", expit(whitened.hidden_bias)))
        self._rate = _RATE * min(1, config.batch_size / min(state.n_observations, _FULL_BATCH))

    @cached_property
    def machine(self) -> Machine:
        """The latest model of x."""
        return Machine.on(self._backend, self._unwhitened(self._numbers()), self._start.layouts)

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        rows = self._filled(batch.states, fold(key, "gaps")) if batch.has_missing else batch.states
        rows = _times(rows, self._units, self._factor)
        hidden = self._rbm.mean_h_from_v(rows)
        of_rows = self._optimizer.all_reduced(self._factor_sums(rows, hidden, batch.weights))
        self._ascend(Batch(rows, batch.weights), hidden, rate_factor, key)
        self._raise_linear_units()
        change = self._rate * rate_factor * self._factor_gradient(of_rows)
        change /= max(1, float(np.linalg.norm(change)) / _LARGEST_STEP)
        self._factor = self._factor + self._factor @ change
        self._age += 1
        share = max(_AVERAGED_UPDATES**-1, 1 / (1 + _AVERAGED_SHARE * self._age))
        self._average = self._average + share * (self._numbers() - self._average)
        vars(self).pop("machine", None)

    def _ascend(self, batch: Batch, hidden: Array, rate_factor: float, key: Key) -> None:
        """The RBM of z. A chain is a hidden state, and counts with the visible means it gives."""
        rbm, optimizer, config = self._rbm, self._optimizer, self.config
        self._chains.begin()
        sweeps, chains = CollapsedSweeps(rbm), self._chains.current(self._scouted(batch, key), key)
        field = rbm.hidden_field(sweeps.visible(rbm.visible_field(chains), fold(key, "discrete")))
        keys = [fold(key, step) for step in range(config.n_gibbs_steps)]
        self._chains.keep(chains := sweeps.sweep(chains, field, 1.0, keys))

        mass = batch.weights.sum()
        row_weights = np.append(batch.weights, np.full(len(chains), -mass / len(chains)))
        visible = np.vstack([batch.states, rbm.mean_v_from_h(chains)])
        both = np.vstack([hidden, rbm.hidden.dense(chains)])
        optimizer.track(self._activity, batch.weights / mass @ hidden, _ACTIVITY_DECAY)
        means = _times(self._start.trained.means, self._units, self._factor), self._activity
        optimizer.begin(rate_factor)
        phases = Phases(visible, both, self._backend.array(row_weights))
        biases = rbm.visible.bias, rbm.hidden.bias
        optimizer.ascend(rbm.weights, biases, phases, PerLayer(*means), pull=self._eased_decay())

    def _scouted(self, batch: Batch, key: Key) -> Batch:
        """With the scouts' visible means as rows of no weight."""
        rbm = self._rbm
        if self._scouts is None or self._age % _SCOUTING_INTERVAL == 0:
            found = rbm.mean_h_from_v(find_landmarks(rbm, None, fold(key, "scouts")))
            self._scouts = found[np.linspace(0, len(found) - 1, _N_SCOUTS).astype(int)]
        states = np.vstack([rbm.mean_v_from_h(self._scouts), batch.states])
        return Batch(states, np.append(np.zeros(_N_SCOUTS), batch.weights))

    def _eased_decay(self) -> Matrix:
        """The part of the optimiser's weight decay that each unit is spared."""
        weights = self._backend.copy_of(self._rbm.weights)
        squares = np.square(weights).sum(axis=0)
        shares = (1 - _LEAST_DECAY) * squares / (squares + _EASED_SQUARE)
        return self._backend.matrix(self.config.weight_decay * shares * weights)

    def _raise_linear_units(self) -> None:
        """No singular value of their weights stays below the least."""
        rbm, backend = self._rbm, self._backend
        n_linear = count_linear_units(rbm.visible.layout, rbm.n_hidden)
        weights = backend.copy_of(rbm.weights)[self._units, :n_linear]
        left, values, right = np.linalg.svd(weights, full_matrices=False)
        if values.min() >= _LEAST_WEIGHT:
            return
        visible, hidden = (np.zeros((n_linear, n), np.float32) for n in rbm.weights.shape)
        visible[:, self._units], hidden[:, :n_linear] = left.T, right
        phases = Phases(visible, hidden, lacks := np.maximum(_LEAST_WEIGHT - values, 0))
        backend.ascend(rbm.weights, Moments(None, None), UpdateRule(1.0), phases, None)
        rbm.visible.bias[:] -= (hidden @ self._activity * lacks) @ visible  # keeps the means

    def _factor_sums(self, rows: Array, hidden: Array, weights: np.ndarray) -> np.ndarray:
        """The rows' part of `_factor_gradient`."""
        z = rows[:, self._units]
        errors = z - self._rbm.visible_field(hidden)[:, self._units]
        return weights.sum() * np.eye(len(self._units)) - (weights[:, None] * z).T @ errors

    def _factor_gradient(self, of_rows: np.ndarray) -> np.ndarray:
        """By E, where L becomes `L(I + E)`: the natural gradient (Amari 1998).

        The prior is on the partial correlations, and is worth a row for each column. So few rows
        cannot make a table seem flat, while many can show a relation however tight.
        """
        factor, identity = self._factor, np.eye(len(self._units))
        share = len(factor) / (len(factor) + self._start.trained.n_observations)
        variances = share / np.square(factor).sum(axis=1, keepdims=True) + _LEAST_VARIANCE
        return (1 - share) * of_rows + share * identity - factor.T @ (variances * factor)

    def _filled(self, values: np.ndarray, key: Key) -> np.ndarray:
        """The gradient for the observed cells is the mean of that for rows completed by draws."""
        machine, chains = self.machine, self._chains.states
        donors = self._base if chains is None else machine.visible_field(chains[:_N_DONORS])
        filled = fill_quickly(machine, donors, values, key)
        return machine.visible.layout.binarize(self._backend, filled, fold(key, "settle"))

    def _numbers(self) -> np.ndarray:
        """L and the RBM of z, as they stand."""
        return np.append(self._factor, self._rbm.parameters().to_vector())

    def _split(self, numbers: np.ndarray) -> tuple[np.ndarray, Parameters]:
        factor, rest = np.split(numbers, [len(self._units) ** 2])
        shapes = self._start.parameters._replace(of_visible={})
        return factor.reshape(len(self._units), -1), shapes.from_vector(rest.astype(np.float32))

    def _whitened(self, given: Parameters) -> np.ndarray:
        factor = np.linalg.cholesky(given.of_visible[FULL].astype(np.float64))
        own = _transformed(given._replace(of_visible={}), self._units, np.linalg.inv(factor))
        return np.append(factor, own.to_vector())

    def _unwhitened(self, numbers: np.ndarray) -> Parameters:
        factor, own = self._split(numbers)
        return _transformed(own, self._units, factor)._replace(of_visible={FULL: factor @ factor.T})

    def parameters(self) -> Parameters:
        return self._unwhitened(self._average)

    def metrics(self) -> Metrics:
        return {}

    def state_dict(self) -> StateDict:
        scouts = {} if self._scouts is None else {"scouts": self._scouts}
        state = gather_state(self._chains.state_dict() | scouts, self._group)
        state |= self._optimizer.state_dict()
        own = {"latest": self._numbers(), "average": self._average, "age": np.array(self._age)}
        return state | own | {"activity": np.array(self._activity)}


def _times(values: np.ndarray, units: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """A copy, with some units of the last axis multiplied by a matrix."""
    result = values.astype(np.float32)
    result[..., units] = values[..., units] @ matrix
    return result


def _transformed(own: Parameters, units: np.ndarray, matrix: np.ndarray) -> Parameters:
    weights, bias = (_times(x.T, units, matrix.T).T for x in own[:2])
    return own._replace(weights=np.ascontiguousarray(weights), visible_bias=bias)
