"""Negative phases: three ways to get the model's own samples during training.

Persistent chains are kept as hidden states, drawn from the field that the gradient needed anyway.
"""

import math

import numpy as np

from harmonium._backends.protocol import Array, States
from harmonium._common.keys import Key, fold, fold_each, generator
from harmonium._common.limits import check_memory
from harmonium._machine import Machine
from harmonium._models.rbm.config import TrainingConfig
from harmonium._sampling.gibbs import gibbs
from harmonium._sampling.temperatures import TemperatureLadder
from harmonium._sampling.tempering import offered_pairs, respaced, swap
from harmonium._training.batches import Batch
from harmonium._training.monitor import Metrics
from harmonium._training.optimizers import StateDict

_RESPACE_EVERY = 100  # turns
_SWAP_RATE_MEMORY = 0.95
_JUMP_INTERVALS = (2, 16)  # updates
_MOST_LANDMARKS, _MOST_SCANNED = 256, 4096  # rows
_DEEP = 2.0  # standard deviations of the chains' free energy


class NegativePhase:
    states: States = None  # the chains, if any; they change in place

    def begin(self) -> bool:
        """Start an update. Gives whether its draw is routine, and so can be replayed."""
        return True

    def review(self) -> None:
        """Between blocks of updates: read from the device what steers those to come."""

    def visit_deepest(self, data: Batch, key: Key) -> None:
        """Start a chain at the likeliest row, if that is far likelier than every chain."""

    def changed(self) -> list[object]:
        """The arrays that a routine draw changes in place."""
        return [self.states]

    def draw(self, data: Batch, key: Key) -> States:
        """Visible states from the model."""
        raise NotImplementedError

    def keep(self, hidden: States) -> None:
        """Take note of hidden states drawn from those."""

    def metrics(self) -> Metrics:
        return {}

    def state_dict(self) -> StateDict:
        return {}


def negative_phase(
    machine: Machine, config: TrainingConfig, base: np.ndarray, state: StateDict
) -> NegativePhase:
    if config.algorithm == "cd":
        return _FromData(machine, config)
    if config.algorithm == "pcd":
        return Persistent(machine, config, base, config.n_chains, state)
    return _Tempered(machine, config, base, state)


class _FromData(NegativePhase):
    """Contrastive divergence: chains start afresh at the batch."""

    def __init__(self, machine: Machine, config: TrainingConfig) -> None:
        self._machine, self._n_steps = machine, config.n_gibbs_steps

    def draw(self, data: Batch, key: Key) -> States:
        return gibbs(self._machine, data.states, self._n_steps, key)


class _Chains(NegativePhase):
    """Hidden states that outlive a step. Without stored ones, they start at the first batch.

    Chains that cannot cross between clusters keep the wrong shares, and the gradient then pushes
    the clusters' weights apart without end. So those at beta 1 are offered jumps to the batch:
    often while some are taken, and ever more rarely while none is. The host learns how often after
    each jump, or where that would mean waiting for a device, at each `review`.
    """

    def __init__(
        self,
        machine: Machine,
        config: TrainingConfig,
        base: np.ndarray,
        n_rows: int,
        state: StateDict,
    ) -> None:
        n_bytes = n_rows * (machine.n_visible + 4 * machine.n_hidden)  # states, and hidden means
        check_memory(n_bytes, f"Running {n_rows:,} chains", "Lower n_chains.")
        self._machine, self._config, self._base, self._n_rows = machine, config, base, n_rows
        self._lifetime = config.chain_lifetime or math.inf
        self._interval, self._wait = state.get(
            "jump_timer", np.array([_JUMP_INTERVALS[0]] * 2)
        ).tolist()
        self._due_interval = machine.backend.array(
            state.get("jump_interval", np.array([self._interval]))
        )
        self._repeated_jump = machine.backend.repeat(
            self._jump, lambda: [self.states, self._due_interval]
        )
        if np.shape(state.get("chains", ())) == (n_rows, machine.n_hidden):
            self.states = machine.hidden.layout.pack(machine.backend, state["chains"].copy())

    def begin(self) -> bool:
        self._wait -= self._config.jumps
        return self.states is not None and self._wait > 0

    def current(self, data: Batch, key: Key) -> States:
        if self.states is None:
            starts = data.states[np.arange(self._n_rows) % len(data.states)]
            self.states = self._machine.sample_h_from_v(starts, fold(key, "start"))
        if self._wait <= 0:
            is_old = self._machine.backend.array(self._restart_some(data, fold(key, "restart")))
            self._repeated_jump(data.states[:_MOST_LANDMARKS], is_old, [fold(key, "jump")])
            if self._machine.backend.is_on_host:
                self.review()
            self._wait = self._interval
        return self.states

    def review(self) -> None:
        if self._config.jumps:
            self._interval = int(self._due_interval[0])
            self._wait = min(self._wait, self._interval)

    def _restart_some(self, data: Batch, key: Key) -> np.ndarray:
        """Gives 1 for each chain that goes on, and 0 for the others.

        A mode that has rows but no chains gets only the data's pull, and would grow without end.
        A few chains that start again at rows put a limit on that. The jump that follows moves them
        on to likelier rows, so a mode that is too heavy gets more than its share.
        """
        random, weights = generator(key), np.asarray(data.weights, np.float64)
        is_old = random.random(self._config.n_chains) * self._lifetime >= self._interval
        if len(chains := np.flatnonzero(~is_old)):
            rows = random.choice(len(weights), len(chains), p=weights / weights.sum())
            self.states[chains] = self._machine.sample_h_from_v(data.states[rows], key)
        return is_old.astype(np.float32)

    def _jump(self, landmarks: States, is_old: Array, keys: list[Key]) -> tuple[()]:
        ladder = TemperatureLadder(self._machine, self._base, landmarks)
        self.states[:], moved = ladder.jump_coldest(self.states, self._config.n_chains, keys[0])
        longer = np.minimum(2 * self._due_interval, _JUMP_INTERVALS[1])
        # A chain that starts at a landmark leaves it readily, which says nothing of the others.
        is_taken = (moved * is_old).sum() > 0
        self._due_interval[:] = np.where(is_taken, _JUMP_INTERVALS[0], longer)
        return ()

    def state_dict(self) -> StateDict:
        if self.states is None:
            return {}
        return {
            "chains": self._machine.hidden.stored(self.states),
            "jump_timer": np.array([self._interval, self._wait]),
            "jump_interval": np.array(self._due_interval),
        }


class Persistent(_Chains):
    """Persistent contrastive divergence (Tieleman 2008)."""

    def draw(self, data: Batch, key: Key) -> States:
        visible = self._machine.sample_v_from_h(self.current(data, key), fold(key, "down"))
        return gibbs(self._machine, visible, self._config.n_gibbs_steps - 1, key)

    def visit_deepest(self, data: Batch, key: Key) -> None:
        machine, rows = self._machine, data.states[:_MOST_SCANNED]
        if data.has_missing:
            rows = rows[np.flatnonzero(~np.isnan(np.asarray(rows)).any(axis=1))]
        if self.states is None or not len(rows):
            return
        of_rows = -machine.free_energy(rows)[None]
        of_chains = -machine.free_energy(machine.sample_v_from_h(self.states, key))
        spread = np.sqrt(((of_chains - of_chains.mean()) ** 2).mean())
        # Chosen by `where`, so that the host need not wait for a device.
        is_deep = of_rows.max(axis=1) > of_chains.max() + _DEEP * spread
        chain = generator(key).integers(self._n_rows, size=1)
        started = machine.sample_h_from_v(rows[of_rows.argmax(axis=1)], key)
        self.states[chain] = np.where(is_deep[:, None], started, self.states[chain])

    def begin_routine(self, most: int) -> int:
        """Start as many updates as come before the next jump, up to `most`. Gives their number."""
        n_routine = min(most, self._wait - 1) if self._config.jumps else most
        self._wait -= n_routine * self._config.jumps
        return n_routine

    def keys(self, keys: np.ndarray) -> np.ndarray:
        """For each key, a row of those that `draw` gives to its half-steps."""
        later = fold_each(keys, range(2 * self._config.n_gibbs_steps - 2))
        return np.column_stack([fold(keys, "down"), later])

    def keep(self, hidden: States) -> None:
        self.states[:] = hidden


class _Tempered(_Chains):
    """Parallel tempering (Desjardins et al. 2010), on a ladder that evens out its swap rates."""

    def __init__(
        self, machine: Machine, config: TrainingConfig, base: np.ndarray, state: StateDict
    ) -> None:
        # The distance from the base to a trained model grows as the root of the width.
        n_rungs = int(np.clip(1.2 * np.sqrt(machine.n_visible), 8, 40))
        self._betas = state.get("betas", np.linspace(1, 0, n_rungs))
        self._turn, backend = int(state.get("turn", 0)), machine.backend
        super().__init__(machine, config, base, config.n_chains * len(self._betas), state)
        self._swap_rates = backend.array(state.get("swap_rates", np.ones(n_rungs - 1)))
        self._rungs = backend.array(self._betas.repeat(config.n_chains))
        self._parity = backend.array(np.array([self._turn % 2]))

    def begin(self) -> bool:
        if self._turn and self._turn % _RESPACE_EVERY < self._config.n_gibbs_steps:
            self._betas = (self._betas + respaced(self._betas, np.asarray(self._swap_rates))) / 2
            self._rungs[:] = self._betas.repeat(self._config.n_chains)
        self._turn += self._config.n_gibbs_steps
        return super().begin()

    def changed(self) -> list[object]:
        return [self.states, self._swap_rates, self._parity]

    def draw(self, data: Batch, key: Key) -> States:
        ladder, rungs = TemperatureLadder(self._machine, self._base), self._rungs
        hidden, n_chains = self.current(data, key), self._config.n_chains
        for step in range(self._config.n_gibbs_steps):
            chains = ladder.sample_v(hidden, rungs, fold(key, 3 * step))
            chains, rates = swap(
                ladder, chains, rungs, n_chains, self._parity, fold(key, 3 * step + 1)
            )
            hidden = ladder.sample_h(chains, rungs, fold(key, 3 * step + 2))
            before = self._swap_rates * offered_pairs(len(self._betas), self._parity)
            self._swap_rates += (1 - _SWAP_RATE_MEMORY) * (rates - before)
            self._parity[:] = 1 - self._parity
        self.states[:] = hidden
        return chains.visible[:n_chains]

    def metrics(self) -> Metrics:
        return {"swap_rate": float(self._swap_rates.mean())}

    def state_dict(self) -> StateDict:
        ladder = {"betas": self._betas, "swap_rates": np.array(self._swap_rates)}
        return {**super().state_dict(), **ladder, "turn": np.array(self._turn)}
