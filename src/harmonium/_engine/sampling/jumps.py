"""Jumps between modes that Gibbs steps, and even tempering, cannot cross.

A jump is a Metropolis-Hastings step on the hidden layer. It proposes a state from `p(h | v)` at a
random *landmark* `v`, which is a row of data or a state in some mode. Any landmarks leave the
distribution as it is; good ones give each mode its true weight.
"""

import numpy as np

from harmonium._engine.backends.protocol import Array, States
from harmonium._engine.keys import Key, fold, uniforms
from harmonium._engine.machine import Machine
from harmonium._engine.sampling.gibbs import gibbs
from harmonium._engine.sampling.path import Path, Walkers

_STEPS_A_JUMP, _WARMEST_JUMP = 20, 0.3
_QUENCHED_STARTS, _QUENCH_STEPS = 64, 30


def jump(path: Path, hidden: States, beta: float, key: Key) -> tuple[States, np.ndarray]:
    """The hidden states after one offer each, and which of them moved."""
    machine, backend, n_rows = path.machine, path.machine.backend, len(hidden)
    assert path.landmarks is not None
    fields = path.hidden_field(path.landmarks, beta)
    choice, verdict = uniforms(fold(key, "choice"), n_rows, 2).T
    offers = machine.hidden.draw(fields[(choice * len(fields)).astype(int)], fold(key, "offer"))
    both = backend.stack([hidden, offers])

    # log p(h) and log q(h), each without the hidden self-energy, which cancels.
    target = machine.visible.tempered(beta).log_normalizer(path.visible_field(both, beta))
    inputs = backend.matrix((fields - path.hidden_bias(beta)).T)
    terms = backend.project(both, inputs, backend.array(-machine.hidden.log_normalizer(fields)))
    largest = terms.max(axis=1)
    # The floor keeps clear of denormal numbers.
    proposal = largest + np.log(np.exp(np.maximum(terms - largest[:, None], -60)).sum(axis=1))

    excess = target - proposal
    moved = np.log(verdict) < np.asarray(excess[n_rows:] - excess[:n_rows])
    return both[np.arange(n_rows) + n_rows * moved], moved


class Annealing:
    """Steps along a path: a sweep, now and then with a jump. Either is its own reverse."""

    def __init__(self, path: Path) -> None:
        self._path, self._repeated = path, path.repeat(self._sweep)

    def advance(
        self, walkers: Walkers, old: float, new: float, step: int, key: Key
    ) -> tuple[Array, Walkers]:
        """What each walker's log-weight gains from one beta to the next, and where it then goes."""
        path = self._path
        if path.landmarks is None or step % _STEPS_A_JUMP or new < _WARMEST_JUMP:
            gain, *moved = self._repeated(*walkers, old, new, key)
            return gain, Walkers(*moved)
        hidden, _ = jump(path, path.sample_h(walkers, new, fold(key, 0)), new, key)
        return path.log_ratio(walkers, old, new), path.sample_v(hidden, new, fold(key, 1))

    def _sweep(self, visible: States, field: Array, old: Array, new: Array, key: Key) -> tuple:
        walkers = Walkers(visible, field)
        return self._path.log_ratio(walkers, old, new), *self._path.sweep(walkers, new, key)


def jump_coldest(path: Path, hidden: States, n_cold: int, key: Key) -> tuple[States, np.ndarray]:
    """`jump` for the first rows of a ladder, which are at beta 1."""
    cold, moved = jump(path, hidden[:n_cold], 1.0, key)
    return path.machine.backend.stack([cold, hidden[n_cold:]]), moved


def find_landmarks(machine: Machine, chains: np.ndarray | None, key: Key) -> States:
    """States under the training chains, and where Gibbs steps lead from scattered starts."""
    backend = machine.backend
    tilts = np.linspace(-4, 4, _QUENCHED_STARTS)[:, None] + np.zeros(machine.n_hidden)
    starts = machine.hidden.draw(backend.array(tilts), fold(key, "starts"))
    found = [gibbs(machine, machine.sample_v_from_h(starts, fold(key, "down")), _QUENCH_STEPS, key)]
    if chains is not None:
        found.append(machine.sample_v_from_h(backend.states(chains[:128]), fold(key, "chains")))
    return backend.stack(found)
