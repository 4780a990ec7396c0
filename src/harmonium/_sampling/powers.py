"""Draws from a power of the marginal: `p(v)**beta`, for any positive `beta`.

Scaling the weights would temper `p(v, h)`, whose marginal is another distribution. For a whole
`beta`, the power is the marginal of a machine with `beta` copies of the hidden layer (Tubiana,
Cocco and Monasson 2019). Here the hidden means stand in for what is left of `beta` after a few
copies, and a Metropolis-Hastings test makes that exact.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from harmonium._backends.protocol import Array
from harmonium._common.keys import Key, fold, generator
from harmonium._machine import Machine, Parameters
from harmonium._sampling.population import resample
from harmonium._units.layer import conditioned

N_STEPS = 100  # that `sample` reports
_LAST_ROUNDS = 30, 30, 60, 120, 240  # sweeps; another follows until the energies settle
_SWEEPS_A_STAGE, _MOST_STAGES_A_STEP = 2, 8
_MOST_COPIES = 8
_BETAS = 1e-6, 1e6  # float32 can tell nothing beyond them from its limit
_LONGEST_STAGE = 0.05  # in log(beta)
_WIDEST_GAINS = 0.25  # nats; the spread of the chains' log-weights in a stage
_FORGOTTEN = 0.8  # one less the correlation of a chain's energies before and after a round
_N_SCOUTS, _SCOUTING_SWEEPS = 128, 30
_ACCEPTANCE = 0.4, 0.8

Report = Callable[[int], object]


@dataclass
class PowerSampler:
    """Population annealing to `p(v)**beta`. Only the `free` columns change.

    The density is that of decoded rows, and `log_jacobians` gives each row's part in decoding.
    """

    machine: Machine
    free: np.ndarray
    log_jacobians: Callable[[np.ndarray], np.ndarray] | None = None
    n_groups: int = 1  # of columns; smaller ones are accepted more

    def sample(
        self, starts: np.ndarray, scale: float, beta: float, key: Key, report: Report = int
    ) -> np.ndarray:
        """A draw for each of `starts`, which are dense draws of the machine times `scale`.

        On the way the scale goes to 1 and the power from 1 to `beta`, both geometrically.
        """
        states, beta = self.machine.backend.array(starts), float(np.clip(beta, *_BETAS))
        n_steps, parameters = N_STEPS - _LAST_ROUNDS[0], self.machine.parameters()

        def at(done: float) -> PowerSampler:
            if scale == 1:
                return self
            scaled = parameters.times(scale ** (1 - done))
            machine = self.machine.on(self.machine.backend, scaled, self.machine.layouts)
            return replace(self, machine=machine)

        longest = _LONGEST_STAGE / (abs(np.log(beta)) + 1e-9)
        done, stage, sampler = 0.0, 0, at(0)  # done: the share of the way
        while done < 1:
            old, own = beta**done * sampler.energies(states), fold(key, stage)
            ahead = min(done + longest, 1)
            spread = np.std(old - beta**ahead * at(ahead).energies(states))
            share = (ahead - done) * _WIDEST_GAINS / (spread + 1e-9)
            share = max(min(share, longest), 1 / (n_steps * _MOST_STAGES_A_STEP))
            before, done, stage = done, min(done + share, 1), stage + 1
            sampler = at(done)
            gains = old - beta**done * sampler.energies(states)
            states = states[resample(softmax(gains), len(starts), own)]
            for sweep in range(_SWEEPS_A_STAGE):
                states = sampler.sweep(states, beta**done, fold(own, sweep))
            self.n_groups = sampler.n_groups
            report(int(done * n_steps) - int(before * n_steps))
        return np.asarray(self._settled(states, beta, fold(key, "settle"), report))

    def has_missed_a_peak(self, draws: np.ndarray, beta: float, key: Key) -> bool:
        """Whether chains from random hidden states reach far likelier rows than any of `draws`.

        A peak too rare to be among the starts matters once cooling has multiplied its weight by
        their number.
        """
        machine, beta = self.machine, min(beta, _BETAS[1])
        noise = machine.backend.array(np.zeros((_N_SCOUTS, machine.n_hidden)))
        field = machine.visible_field(machine.hidden.draw(noise, fold(key, "hidden")))
        starts = machine.visible.dense(machine.visible.draw(field, fold(key, "visible")))
        sizes = machine.visible.layout.sizes
        is_free = np.isin(range(len(sizes)), self.free).repeat(sizes)
        scouts = machine.backend.array(np.where(is_free, np.asarray(starts), draws[0]))
        for sweep in range(_SCOUTING_SWEEPS):
            scouts = self.sweep(scouts, beta, fold(key, sweep))
        # One scout may lead by chance, and any row by rounding.
        third = np.sort(self.energies(scouts))[2]
        lead = self.energies(machine.backend.array(draws)).min() - third - 1e-5 * abs(third)
        return bool((beta - 1) * lead > np.log(len(draws)))

    def sweep(self, states: Array, beta: float, key: Key) -> Array:
        """Draw the copies of the hidden layer, then offer each group of columns new values."""
        machine, backend, hidden = self.machine, self.machine.backend, self.machine.hidden
        states, n_copies = backend.array(states), min(round(beta), _MOST_COPIES)
        inputs, rest = machine.hidden_field(backend.states(states)), beta - n_copies
        copies = sum(hidden.dense(hidden.draw(inputs, fold(key, n))) for n in range(n_copies))
        means, log_mass = hidden.mean(inputs), hidden.log_normalizer(inputs)
        columns = generator(fold(key, "groups")).permutation(self.free)
        thresholds = np.log(backend.uniforms(fold(key, "test"), self.n_groups, len(states)))
        rate = 0.0
        for group, some in enumerate(np.array_split(columns, self.n_groups)):
            part, units = self._part(np.sort(some), states, beta)
            layer, old = part.visible, states.take(units, -1)
            forth = part.visible_field(copies + rest * means)
            new = layer.dense(layer.draw(forth, fold(fold(key, "offer"), group)))
            new_inputs = backend.project(new - old, part.weights.up, inputs)
            new_means, new_mass = hidden.mean(new_inputs), hidden.log_normalizer(new_inputs)
            back = part.visible_field(copies + rest * new_means)
            # The target is -beta U(v) + v'W copies + rest * log_mass, and the offers cancel U.
            fixed = part.visible_field(copies + 0 * means)
            gain = (old * (back - fixed) - new * (forth - fixed)).sum(axis=1, dtype=np.float64)
            gain += rest * (new_mass - log_mass)
            gain += layer.log_normalizer(forth) - layer.log_normalizer(back)
            if self.log_jacobians:
                moved = backend.array(states)
                moved[:, units] = new
                gain += (1 - beta) * backend.array(self._jacobians(moved) - self._jacobians(states))
            is_taken = thresholds[group] < gain
            states[:, units] = np.where(is_taken[:, None], new, old)
            inputs = np.where(is_taken[:, None], new_inputs, inputs)
            means = np.where(is_taken[:, None], new_means, means)
            log_mass = np.where(is_taken, new_mass, log_mass)
            rate += np.asarray(is_taken).mean() / self.n_groups
        if rate < _ACCEPTANCE[0]:
            self.n_groups = min(2 * self.n_groups, len(columns))
        elif rate > _ACCEPTANCE[1]:
            self.n_groups = max(self.n_groups // 2, 1)
        return states

    def _settled(self, states: Array, beta: float, key: Key, report: Report) -> Array:
        """Part the chains that resampling has copied, and let those that lag behind catch up."""
        energies = self.energies(states)
        for turn, n_sweeps in enumerate(_LAST_ROUNDS):
            for sweep in range(n_sweeps):
                states = self.sweep(states, beta, fold(fold(key, turn), sweep))
                report(int(turn == 0))
            before, energies = energies, self.energies(states)
            changes = energies - before
            drifts = abs(changes.mean()) > 2 * changes.std() / np.sqrt(len(changes))
            # A hotter model has states that the starts lack, and only the sweeps can find them.
            remembers = beta < 1 and changes.var() < _FORGOTTEN * (before.var() + energies.var())
            if not (drifts or remembers):
                break
        return states

    def energies(self, states: Array) -> np.ndarray:
        energies = self.machine.free_energy(self.machine.backend.states(states))
        return np.asarray(energies, np.float64) + self._jacobians(states)

    def _part(self, columns: np.ndarray, states: Array, beta: float) -> tuple[Machine, np.ndarray]:
        """The machine of some columns given the rest, with their own energy times `beta`.

        It comes with their units.
        """
        layer, (visible, hidden) = self.machine.visible, self.machine.layouts
        free = np.isin(range(len(visible.sizes)), columns).repeat(visible.sizes)
        layout, units = visible.take(columns), np.flatnonzero(free)
        bias, learnt = conditioned(
            visible, np.asarray(layer.bias), layer.learnt_values(), free, states
        )
        own = Parameters(
            np.asarray(self.machine.backend.copy_of(self.machine.weights))[units],
            beta * bias,
            np.zeros(hidden.width),
            {name: beta * x for name, x in learnt.items()},
        )
        return Machine.on(self.machine.backend, own, (layout, hidden)), units

    def _jacobians(self, states: Array) -> np.ndarray:
        return self.log_jacobians(np.asarray(states)) if self.log_jacobians else np.zeros(1)
