"""Trajectory tempering: training that keeps each cluster of the data at its true weight.

After Béreux, Decelle, Furtlehner, Rosset and Seoane (2025), the model is frozen whenever it has
moved some way, and a reservoir of samples follows from each frozen model to the next. Here the
samples are annealed and weighted, which tracks log Z and shows how to correct the modes' weights.

Between freezes, steps are whitened and kept within a trust region. On clustered data, plain steps
along the directions that part the clusters would change their weights by many nats at once.
"""

import numpy as np

from harmonium._backends.protocol import Array, States
from harmonium._common.keys import Key, fold, generator
from harmonium._common.linalg import Subspace, blas_threads
from harmonium._machine import Machine, Parameters
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._models.rbm.reservoir import Reservoir
from harmonium._sampling.gibbs import gibbs
from harmonium._sampling.missing import fill_quickly
from harmonium._sampling.trajectory import offer_jumps
from harmonium._training.batches import Batch
from harmonium._training.dataset import Dataset
from harmonium._training.divergence import refuse_overflow
from harmonium._training.monitor import Metrics, MonitoredRows
from harmonium._training.optimizers import StateDict
from harmonium._training.run import Run
from harmonium._units.family import FamilyParameters
from harmonium._units.layer import Layer

_RANK = 32  # of each layer's covariance
_POOL = 4  # sets of chains, which take turns
_LARGEST_STEP = 0.5  # the spread of an update's change in the chains' free energy, in nats
_DATA_SLACK = 4  # how much larger that may be with the data's rows among them
_FREEZE_AT = 3.0  # the same spread, since the last frozen model
_FEWEST_FREEZES = 16
_LONGEST_JUMP_INTERVAL, _N_LANDMARKS = 64, 128
_MOST_ROWS = 10_000  # whose means the frozen models match
_FEWEST_HELD_OUT = 50
_DECAY_CHANGE = 1.5  # at most, in one freeze


class TrajectoryLearner:
    """See `Learner`. Its `parameters` are those of the last frozen model.

    If it `steers_decay`, a tenth of the rows sets the decay for half of the run, and then joins in.
    """

    def __init__(
        self,
        start: FittedRBM,
        data: Dataset,
        run: Run[FittedRBM],
        n_steps: int,
        *,
        steers_decay: bool,
    ) -> None:
        training, state = start.trained, start.trained.learner
        self.config, self._key, self._base = training.config, fold(run.key, "ptt"), data.base_field
        self._data, self._step, self._n_steps = data, run.progress.step, n_steps
        self._means = data.means.astype(np.float32)
        self._rows = MonitoredRows(data, _MOST_ROWS, fold(self._key, "rows"))
        n_held_out = min(len(self._rows.values) // 10, 2000) * steers_decay
        held_out = generator(self._key).permutation(self._rows.positions)[:n_held_out]
        self._held_out = held_out if n_held_out >= _FEWEST_HELD_OUT else held_out[:0]
        self.machine = start.on(run.backend)
        with blas_threads(1):
            centred = self._rows.values[self._rows.by_weight(self._key)] - self._means
            self._visible = Subspace.of(centred, _RANK, self._key)
            if self._step:
                self._resume(state)
            else:
                self._begin(start)

    def _begin(self, start: FittedRBM) -> None:
        machine, parameters = self.machine, start.parameters
        self._decay, self._timers = self.config.weight_decay, np.array([0, 1, 0])
        if not start.trained.n_updates and not start.history:
            # So that the small first weights do not move either layer's means.
            weights, middle = (
                parameters.weights,
                np.asarray(machine.hidden.mean(machine.hidden.bias[None]))[0],
            )
            biases = (
                parameters.visible_bias - weights @ middle,
                parameters.hidden_bias - self._means @ weights,
            )
            parameters = Parameters(weights, *biases, *parameters[3:])
        self._set_working(parameters.from_vector(parameters.to_vector()))
        hidden = np.asarray(
            self.machine.mean_h_from_v(machine.backend.states(self._rows.values[:1000]))
        )
        self._activity = hidden.mean(axis=0)
        self._hidden = Subspace.of(hidden - self._activity, _RANK, self._key, 2)
        if "reservoir" in start.trained.learner:
            self.reservoir = Reservoir.from_state(machine, start.trained.learner)
        else:
            self.reservoir = Reservoir.at_independent_units(
                machine, self._base, fold(self._key, "base")
            )
        self._freeze(
            fold(self._key, "first"),
            is_far=np.abs(parameters.weights).max() > 0.1
            and "reservoir" not in start.trained.learner,
        )

    def _resume(self, state: StateDict) -> None:
        self.reservoir = Reservoir.from_state(self.machine, state)
        self._set_working(self.reservoir.parameters.from_vector(state["working"]))
        self._chains = self.machine.visible.layout.pack(
            self.machine.backend, state["pool"].astype(np.float32)
        )
        self._activity, self._timers = state["mean_hidden"], state["timers"].copy()
        self._hidden = Subspace(state["hidden_basis"], state["hidden_variances"])
        self._decay = float(state["weight_decay"])

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        """Every rank makes the same update from the whole batch, so `key` is of no use."""
        self._step += 1
        key, machine = fold(self._key, self._step), self.machine
        with blas_threads(1):
            rows, weights = self._whole_batch(batch, key)
            if len(rows):
                states = machine.backend.stack([rows, self._negative_phase(rows, key)])
                self._ascend(states, weights, min(1, 2 * rate_factor))
                some = states[::4]
                moved = self.machine.free_energy(some) - self.reservoir.machine.free_energy(some)
            self._timers[0] += 1
            is_due = (
                self._step == self._n_steps or self._timers[0] * _FEWEST_FREEZES >= self._n_steps
            )
            if is_due or (len(rows) and np.asarray(moved).std() > _FREEZE_AT):
                self._freeze(fold(key, "freeze"))

    def _whole_batch(self, batch: Batch, key: Key) -> tuple[States, np.ndarray]:
        machine, layer = self.machine, self.machine.visible
        own = np.asarray(layer.dense(batch.states)), batch.weights, batch.positions
        values, weights, positions = map(
            np.concatenate, zip(*self._data.group.all_gather(own), strict=True)
        )
        kept = ~np.isin(positions, self._held_out) if self._is_steering else slice(None)
        values = np.asarray(fill_quickly(machine, self._base, values[kept], fold(key, "missing")))
        return layer.layout.binarize(machine.backend, values, fold(key, "draw")), weights[kept]

    @property
    def _is_steering(self) -> bool:
        return len(self._held_out) > 0 and 2 * self._step <= self._n_steps

    def _negative_phase(self, rows: States, key: Key) -> States:
        machine, n_chains = self.machine, self.config.n_chains
        turn = slice(first := self._step % _POOL * n_chains, first + n_chains)
        hidden = machine.sample_h_from_v(self._chains[turn], fold(key, "up"))
        self._timers[2] -= 1
        if self._timers[2] <= 0:  # often while jumps are taken, and ever more rarely while none is
            hidden, moved = offer_jumps(machine, hidden, rows[:_N_LANDMARKS], fold(key, "jump"))
            self._timers[1:] = (
                1 if moved.any() else min(2 * self._timers[1], _LONGEST_JUMP_INTERVAL)
            )
        visible = machine.sample_v_from_h(hidden, fold(key, "down"))
        self._chains[turn] = visible = gibbs(machine, visible, self.config.n_gibbs_steps - 1, key)
        return visible

    def _ascend(self, states: States, weights: np.ndarray, rate_factor: float) -> None:
        machine, config, old, n_rows = self.machine, self.config, self._working, len(weights)
        signs = np.append(
            weights / weights.sum(), np.full(config.n_chains, -1 / config.n_chains)
        ).astype(np.float32)
        field = machine.hidden_field(states)
        v, h = (
            np.asarray(machine.visible.dense(states)) - self._means,
            np.asarray(machine.hidden.mean(field)),
        )
        self._activity = self._activity + np.float32(0.1) * (
            signs[:n_rows] @ h[:n_rows] - self._activity
        )
        h = h - self._activity
        if self._step % 5 == 1:
            self._hidden = self._hidden.refined(h)

        pulls = signs[:, None] * h
        if config.sparsity_target is not None:
            pulls[:n_rows] += signs[:n_rows, None] * (config.sparsity_target - self._activity)
        gradient = v.T @ pulls - np.float32(self._decay) * old.weights
        if config.l1:
            gradient -= np.float32(config.l1) * np.sign(old.weights)
        of_weights = self._hidden.whiten(self._visible.whiten(gradient).T).T
        of_visible, of_hidden = (
            self._visible.whiten(signs @ v),
            self._hidden.whiten(pulls.sum(axis=0)),
        )
        # To first order, what a whole step takes from the free energy of every fourth row.
        change = ((v[::4] @ of_weights + of_hidden) * h[::4]).sum(axis=1) + v[::4] @ of_visible
        of_chains = change[-(-n_rows // 4) :]
        spread = max(of_chains.std() if len(of_chains) else 0, change.std() / _DATA_SLACK, 1e-9)
        rate = np.float32(min(config.learning_rate, _LARGEST_STEP / spread) * rate_factor)

        of_weights *= rate
        visible, hidden = machine.visible, machine.hidden
        seen = (
            visible.statistics(states) if visible.learnt else {},
            hidden.mean_statistics(field) if hidden.learnt else {},
        )
        self._set_working(
            Parameters(
                old.weights + of_weights,
                old.visible_bias + rate * of_visible - of_weights @ self._activity,
                old.hidden_bias + rate * of_hidden - self._means @ of_weights,
                *(
                    _moved(layer, x, signs, rate)
                    for layer, x in zip((visible, hidden), seen, strict=True)
                ),
            )
        )

    def _set_working(self, parameters: Parameters) -> None:
        self._working = parameters
        self.machine = Machine.on(
            self.machine.backend, parameters, self.machine.layouts, to_train=True
        )

    def _freeze(self, key: Key, *, is_far: bool = False) -> None:
        refuse_overflow(self._working.arrays(), self.config)
        sample, reservoir = self._rows, self.reservoir
        sample.fill(self.machine)
        chosen = sample.by_weight(key)
        is_held_out = np.isin(sample.positions[chosen], self._held_out) & self._is_steering
        seen, unseen = sample.states[chosen[~is_held_out]], sample.states[chosen[is_held_out]]
        reservoir.freeze(self._working, seen, (self._visible, self._hidden), key, is_far=is_far)
        self._set_working(reservoir.parameters)
        self._chains = reservoir.draw(_POOL * self.config.n_chains, fold(key, "chains"))
        self._timers[0] = 0
        if len(unseen) and self._step * _FEWEST_FREEZES >= self._n_steps:
            wanted = _balancing_decay(reservoir, seen, unseen, fold(key, "decay"))
            self._decay = float(
                np.clip(wanted, self._decay / _DECAY_CHANGE, self._decay * _DECAY_CHANGE)
            )

    def parameters(self) -> Parameters:
        return self.reservoir.parameters.from_vector(self.reservoir.parameters.to_vector())

    def metrics(self) -> Metrics:
        return {}

    def state_dict(self) -> StateDict:
        return self.reservoir.state_dict() | {
            "working": self._working.to_vector(),
            "pool": self.machine.visible.stored(self._chains),
            "mean_hidden": self._activity,
            "timers": self._timers.copy(),  # since the last freeze; between jumps; until the next
            "hidden_basis": self._hidden.basis,
            "hidden_variances": self._hidden.variances,
            "weight_decay": np.array(self._decay),
        }


def _moved(
    layer: Layer, statistics: dict[str, Array], signs: np.ndarray, rate: np.float32
) -> FamilyParameters:
    """The family's parameters after a step, which is scaled by each one's own curvature."""
    values = layer.learnt_values()
    for name, old in values.items():
        seen, limits = np.asarray(statistics[name]), layer.layout.parameters[name].limits
        unit = old if limits else 1
        step = rate * unit * (signs @ seen) / (1 + unit**2 * seen.var(axis=0))
        values[name] = (old * np.exp(step)).clip(*limits) * (old > 0) if limits else old + step
    return values


def _balancing_decay(reservoir: Reservoir, seen: np.ndarray, unseen: np.ndarray, key: Key) -> float:
    """The decay under which scaling all weights would neither help nor harm the unseen rows."""
    machine = reservoir.machine

    def coupling(states: States) -> float:
        field = machine.hidden_field(states)
        inputs = (field - machine.hidden.bias) * machine.hidden.mean(field)
        return float(np.asarray(inputs.sum(axis=1)).mean())

    def slope(rows: np.ndarray) -> float:
        """Of their log-likelihood in the log of that scale, by contrastive divergence."""
        states = machine.visible.layout.pack(
            machine.backend, rows[np.arange(2000) * len(rows) // 2000]
        )
        return coupling(states) - coupling(gibbs(machine, states, 3, key))

    return (slope(seen) - slope(unseen)) / float(np.square(reservoir.parameters.weights).sum())
