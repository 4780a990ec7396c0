"""Trajectory tempering: training that keeps each cluster of the data at its true weight.

After Béreux, Decelle, Furtlehner, Rosset and Seoane (2025), the model is frozen whenever it has
moved some way, and a reservoir of samples follows from each frozen model to the next. Here the
samples are annealed and weighted, which tracks log Z and shows how to correct the modes' weights.

A step is whitened by each layer's 32 principal directions, and changes the chains' free energy by
at most half a nat. After 3 nats the model is frozen and the reservoir annealed to it; if too few
samples follow, training goes back and takes shorter steps.
"""

import numpy as np

from harmonium._backends.protocol import States
from harmonium._common.keys import Key, fold
from harmonium._common.linalg import blas_threads
from harmonium._machine import Machine, Parameters
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._models.rbm.reservoir import Reservoir
from harmonium._models.rbm.whitening import WhitenedOptimizer
from harmonium._sampling.gibbs import gibbs
from harmonium._sampling.missing import fill_quickly
from harmonium._sampling.trajectory import offer_jumps
from harmonium._training.batches import Batch
from harmonium._training.config import refuse_overflow
from harmonium._training.dataset import Dataset
from harmonium._training.monitor import Metrics, MonitoredRows
from harmonium._training.optimizers import StateDict
from harmonium._training.run import Run

_POOL = 4  # sets of chains, which take turns
_FREEZE_AT = 3.0  # the spread of the change in free energy since the last frozen model, in nats
_FEWEST_FREEZES = 16
# If fewer of the samples could follow, training goes back and halves its stride, down to a limit.
_LEAST_SHARE, _SHORTEST_STRIDE = 0.25, 1 / 16
_LONGEST_JUMP_INTERVAL, _N_LANDMARKS = 64, 128
_MOST_ROWS = 10_000  # whose means the frozen models match


class TrajectoryLearner:
    """See `Learner`. Its `parameters` are those of the last frozen model."""

    def __init__(self, start: FittedRBM, data: Dataset, run: Run[FittedRBM], n_steps: int) -> None:
        self.config, self.machine = start.trained.config, start.on(run.backend)
        self._data, self._base, self._key = data, data.base_field, fold(run.key, "ptt")
        self._step, self._n_steps = run.progress.step, n_steps
        self._rows = rows = MonitoredRows(
            data.unweighted(_MOST_ROWS, self._key), _MOST_ROWS, fold(self._key, "rows")
        )
        self._stride, self._frozen_at, self._jump_interval, self._next_jump = 1.0, 0, 1, 0

        is_untrained = not start.trained.n_updates and np.abs(start.parameters.weights).max() < 0.1
        means = data.means.astype(np.float32)
        self._move_to(self._centred(start.parameters, means) if is_untrained else start.parameters)
        with blas_threads(1):
            self._optimizer = WhitenedOptimizer.of(
                self.machine, self.config, rows.values, means, self._key
            )
            if run.progress.learner:
                self._load_state_dict(run.progress.learner)
            elif "reservoir" in start.trained.learner:
                self.reservoir = Reservoir.from_state(self.machine, start.trained.learner)
                self._freeze(fold(self._key, "first"))
            else:
                key = fold(self._key, "base")
                self.reservoir = Reservoir.at_independent_units(self.machine, self._base, key)
                self._freeze(fold(self._key, "first"), is_far=not is_untrained)

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        """Every rank makes the same update from the whole batch, so `key` is of no use."""
        self._step += 1
        key, since = fold(self._key, self._step), self._step - self._frozen_at
        is_due = self._step == self._n_steps or since * _FEWEST_FREEZES >= self._n_steps
        with blas_threads(1):
            rows = self._whole_batch(batch, key)
            states = self.machine.backend.stack([rows, self._negative_phase(rows, key)])
            rate = min(2 * rate_factor, self._stride)
            self._move_to(
                self._optimizer.step(self.machine, self._working, states, rate, self._step)
            )
            some, frozen = states[::4], self.reservoir.machine
            change = np.asarray(self.machine.free_energy(some) - frozen.free_energy(some))
            is_due |= change.std() > _FREEZE_AT * self._stride**0.5
            if is_due:
                self._freeze(fold(key, "freeze"))

    def parameters(self) -> Parameters:
        return _in_float32(self.reservoir.parameters)

    def metrics(self) -> Metrics:
        return {}

    def state_dict(self) -> StateDict:
        return {
            **self.reservoir.state_dict(),
            **self._optimizer.state_dict(),
            "working": self._working.to_vector(),
            "pool": self.machine.visible.stored(self._chains),
            "stride": np.array(self._stride),
            "timers": np.array([self._frozen_at, self._jump_interval, self._next_jump]),
        }

    def _load_state_dict(self, state: StateDict) -> None:
        self.reservoir = Reservoir.from_state(self.machine, state)
        self._optimizer.load_state_dict(state)
        self._move_to(self._working.from_vector(state["working"]))
        pool = state["pool"].astype(np.float32)
        self._chains = self.machine.visible.layout.pack(self.machine.backend, pool)
        self._stride = float(state["stride"])
        self._frozen_at, self._jump_interval, self._next_jump = state["timers"].tolist()

    def _centred(self, start: Parameters, means: np.ndarray) -> Parameters:
        """With biases that keep the small first weights from moving either layer's means."""
        layer = self.machine.hidden
        activity = np.asarray(layer.mean(layer.bias[None]))[0]
        return start._replace(
            visible_bias=start.visible_bias - np.einsum("vh,h->v", start.weights, activity),
            hidden_bias=start.hidden_bias - np.einsum("v,vh->h", means, start.weights),
        )

    def _move_to(self, parameters: Parameters) -> None:
        self._working, machine = _in_float32(parameters), self.machine
        self.machine = Machine.on(machine.backend, self._working, machine.layouts, to_train=True)

    def _whole_batch(self, batch: Batch, key: Key) -> States:
        machine, layer, data = self.machine, self.machine.visible, self._data
        if data.weights is None:
            values = np.concatenate(data.group.all_gather(np.asarray(layer.dense(batch.states))))
        else:  # drawn by weight, as the trust region would cut short the step of a heavy row
            n_rows = self.config.batch_size
            positions = data.unweighted(n_rows, fold(key, "rows")).positions(np.arange(n_rows))
            values = data.read_sample(positions)
        values = np.asarray(fill_quickly(machine, self._base, values, fold(key, "missing")))
        return layer.layout.binarize(machine.backend, values, fold(key, "draw"))

    def _negative_phase(self, rows: States, key: Key) -> States:
        machine, n_chains = self.machine, self.config.n_chains
        turn = slice(first := self._step % _POOL * n_chains, first + n_chains)
        hidden = machine.sample_h_from_v(self._chains[turn], fold(key, "up"))
        if self._step >= self._next_jump:  # often while jumps are taken, and else ever more rarely
            hidden, moved = offer_jumps(machine, hidden, rows[:_N_LANDMARKS], fold(key, "jump"))
            longer = min(2 * self._jump_interval, _LONGEST_JUMP_INTERVAL)
            self._jump_interval = 1 if moved.any() else longer
            self._next_jump = self._step + self._jump_interval
        visible = machine.sample_v_from_h(hidden, fold(key, "down"))
        self._chains[turn] = visible = gibbs(machine, visible, self.config.n_gibbs_steps - 1, key)
        return visible

    def _freeze(self, key: Key, *, is_far: bool = False) -> None:
        refuse_overflow(self._working.arrays(), self.config)
        sample, reservoir, optimizer = self._rows, self.reservoir, self._optimizer
        sample.fill(self.machine)
        least = _LEAST_SHARE if self._step and self._stride > _SHORTEST_STRIDE else 0.0
        given = self._working, sample.states, (optimizer.visible, optimizer.hidden), key
        has_followed = reservoir.freeze(*given, least_share=least, is_far=is_far)
        self._stride = min(self._stride * (1.1 if has_followed else 0.5), 1)
        self._move_to(reservoir.parameters)
        self._chains = reservoir.draw(_POOL * self.config.n_chains, fold(key, "chains"))
        self._frozen_at = self._step


def _in_float32(parameters: Parameters) -> Parameters:
    """A copy."""
    return parameters.from_vector(parameters.to_vector())
