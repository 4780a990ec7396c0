"""Negative phases: three ways to get the model's own samples during training.

Persistent chains are kept as hidden states, drawn from the field that the gradient needed anyway.
"""

from typing import Protocol

import numpy as np

from harmonium._engine.backends.protocol import States
from harmonium._engine.keys import Key, fold
from harmonium._engine.machine import Machine
from harmonium._engine.sampling.gibbs import gibbs
from harmonium._engine.sampling.jumps import jump_coldest
from harmonium._engine.sampling.path import Path
from harmonium._engine.sampling.tempering import respaced, row_betas, swap
from harmonium._engine.team import team
from harmonium._engine.training.optimizers import Saved
from harmonium._engine.training.recipe import Recipe

_RESPACE_EVERY = 100  # turns
_SWAP_RATE_MEMORY = 0.95
_JUMP_GAPS = (2, 64)  # updates
_MOST_LANDMARKS = 256


class NegativePhase(Protocol):
    states: States  # the chains, if any; they change in place

    def begin(self) -> bool:
        """Start an update. Gives whether its draw is routine, and so can be replayed."""

    def draw(self, data: States, key: Key) -> States:
        """Visible states from the model."""

    def keep(self, hidden: States) -> None:
        """Take note of hidden states drawn from those."""

    def saved(self) -> Saved:
        """All that is needed to go on."""


def negative_phase(
    machine: Machine, recipe: Recipe, base: np.ndarray, saved: Saved
) -> NegativePhase:
    if recipe.algorithm == "cd":
        return _FromData(machine, recipe)
    if recipe.algorithm == "pcd":
        return Persistent(machine, recipe, base, recipe.n_chains, saved)
    return _Tempered(machine, recipe, base, saved)


def of_all_members(own: Saved) -> Saved:
    """What each process's negative phase saved; the first one's under the plain names."""
    first, *others = team().gather(own)
    return first | {
        f"{n}@{rank}": x for rank, each in enumerate(others, 1) for n, x in each.items()
    }


def of_this_member(saved: Saved) -> Saved:
    ending = f"@{team().rank}"
    return saved | {n.removesuffix(ending): x for n, x in saved.items() if n.endswith(ending)}


class _FromData:
    """Contrastive divergence: chains start afresh at the batch."""

    states = None

    def __init__(self, machine: Machine, recipe: Recipe) -> None:
        self._machine, self._n_steps = machine, recipe.n_gibbs_steps

    def begin(self) -> bool:
        return True

    def draw(self, data: States, key: Key) -> States:
        return gibbs(self._machine, data, self._n_steps, key)

    def keep(self, hidden: States) -> None:
        pass

    def saved(self) -> Saved:
        return {}


class _Chains:
    """Hidden states that outlive a step. Without saved ones, they start at the first batch.

    Chains that cannot cross between clusters keep the wrong shares, and the gradient then pushes
    the clusters' weights apart without end. So those at beta 1 are offered jumps to the batch:
    often while some are taken, and ever more rarely while none is.
    """

    def __init__(
        self, machine: Machine, recipe: Recipe, base: np.ndarray, n_rows: int, saved: Saved
    ) -> None:
        self._machine, self._recipe, self._base, self._n_rows = machine, recipe, base, n_rows
        self._gap, self._wait = saved.get("jump_timer", np.array([_JUMP_GAPS[0]] * 2)).tolist()
        self.states: States = None
        if np.shape(saved.get("chains", ())) == (n_rows, machine.n_hidden):
            self.states = machine.hidden.layout.pack(machine.backend, saved["chains"].copy())

    def begin(self) -> bool:
        self._wait -= self._recipe.jumps
        return self.states is not None and self._wait > 0

    def current(self, data: States, key: Key) -> States:
        if self.states is None:
            starts = data[np.arange(self._n_rows) % len(data)]
            self.states = self._machine.sample_h_from_v(starts, fold(key, "start"))
        if self._wait <= 0:
            path = Path(self._machine, self._base, landmarks=data[:_MOST_LANDMARKS])
            self.states[:], moved = jump_coldest(
                path, self.states, self._recipe.n_chains, fold(key, "jump")
            )
            self._gap = _JUMP_GAPS[0] if moved.any() else min(2 * self._gap, _JUMP_GAPS[1])
            self._wait = self._gap
        return self.states

    def saved(self) -> Saved:
        if self.states is None:
            return {}
        hidden = self._machine.hidden
        values = np.array(hidden.dense(self.states), "uint8" if hidden.layout.binary else "float32")
        return {"chains": values, "jump_timer": np.array([self._gap, self._wait])}


class Persistent(_Chains):
    """Persistent contrastive divergence (Tieleman 2008)."""

    def draw(self, data: States, key: Key) -> States:
        visible = self._machine.sample_v_from_h(self.current(data, key), fold(key, "down"))
        return gibbs(self._machine, visible, self._recipe.n_gibbs_steps - 1, key)

    def keys(self, key: Key) -> list[Key]:
        """Those of each half-step of `draw`."""
        later = range(2 * self._recipe.n_gibbs_steps - 2)
        return [fold(key, "down"), *[fold(key, half_step) for half_step in later]]

    def keep(self, hidden: States) -> None:
        self.states[:] = hidden


class _Tempered(_Chains):
    """Parallel tempering (Desjardins et al. 2010), on a ladder that evens out its swap rates."""

    def __init__(self, machine: Machine, recipe: Recipe, base: np.ndarray, saved: Saved) -> None:
        # The distance from the base to a trained model grows as the root of the width.
        n_rungs = int(np.clip(1.2 * np.sqrt(machine.n_visible), 8, 40))
        self._betas = saved.get("betas", np.linspace(1, 0, n_rungs))
        self._swap_rates = saved.get("swap_rates", np.ones(n_rungs - 1)).copy()
        self._turn = int(saved.get("turn", 0))
        super().__init__(machine, recipe, base, recipe.n_chains * len(self._betas), saved)

    def begin(self) -> bool:
        super().begin()
        return False  # swaps are decided on the host

    def draw(self, data: States, key: Key) -> States:
        path = Path(self._machine, self._base)
        hidden = self.current(data, key)
        for step in range(self._recipe.n_gibbs_steps):
            own = row_betas(self._betas, len(hidden))
            walkers = path.sample_v(hidden, own, fold(key, 3 * step))
            walkers, chances = swap(path, walkers, self._betas, self._turn, fold(key, 3 * step + 1))
            hidden = path.sample_h(walkers, own, fold(key, 3 * step + 2))
            self._adapt(chances)
        self.states = hidden
        return walkers.visible[: self._recipe.n_chains]

    def _adapt(self, chances: np.ndarray) -> None:
        offered = self._swap_rates[self._turn % 2 :: 2]
        offered += (1 - _SWAP_RATE_MEMORY) * (chances - offered)
        self._turn += 1
        if self._turn % _RESPACE_EVERY == 0:
            self._betas = (self._betas + respaced(self._betas, self._swap_rates)) / 2

    def keep(self, hidden: States) -> None:
        pass

    def saved(self) -> Saved:
        ladder = {"betas": self._betas, "swap_rates": self._swap_rates.copy()}
        return {**super().saved(), **ladder, "turn": np.array(self._turn)}
