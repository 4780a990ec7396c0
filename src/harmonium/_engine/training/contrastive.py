"""One update of an RBM: the data's statistics less the model's.

Centring (Melchior, Fischer and Wiskott 2016) takes the step in the model
`E = -(v - μ)'W(h - λ) - b·v - c·h`, with μ and λ the layers' mean activities, and maps it back to
plain biases. States stay sparse, and there is one kind of model.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from harmonium._engine.backends.protocol import Array, FusedStep, Phases, Sides, States, Trained
from harmonium._engine.keys import Key, fold
from harmonium._engine.machine import Machine
from harmonium._engine.sampling.gaps import fill_quickly
from harmonium._engine.team import team
from harmonium._engine.training.batches import Batch
from harmonium._engine.training.coupling import CouplingLimit
from harmonium._engine.training.negative import (
    Persistent,
    negative_phase,
    of_all_members,
    of_this_member,
)
from harmonium._engine.training.optimizers import Optimizer, Saved
from harmonium._engine.training.recipe import Recipe

_ACTIVITY_MEMORY = 0.99
_SPARSITY_MEMORY = 0.9  # shorter, as a penalty on a stale activity oscillates
_SPARSITY_COST = 5.0
_MOST_FUSED = 4096  # rows or chains; with more, Python's share of the time is nothing
_MOST_LOPSIDED = 15  # rows to a chain, or chains to a row; beyond it, rounding loses the lighter


class ContrastiveLearner:
    """Trains `machine` in place. `saved` is what an earlier learner's `saved()` returned."""

    _stays_on_device = True  # whether `phases` of a batch without gaps does

    def __init__(
        self, machine: Machine, recipe: Recipe, means: np.ndarray, base: np.ndarray, saved: Saved
    ) -> None:
        self.machine = machine
        recipe = replace(recipe, n_chains=max(1, len(team().share(recipe.n_chains))))
        self._recipe, self._base = recipe, base
        self._backend = backend = machine.backend
        self._negative = negative_phase(machine, recipe, base, of_this_member(saved))
        self._means = backend.array(means)
        self._activity = backend.array(
            saved["activity"]
            if "activity" in saved
            else machine.mean_h_from_v(self._means[None])[0]
        )
        self._optimizer = Optimizer(backend, recipe, saved)
        both_continuous = all(layout.continuous for layout in machine.layouts)
        self._limit = CouplingLimit(machine, saved) if both_continuous else None
        self.fantasies: States = None  # the model's samples in the latest step
        self._repeated = self._fused = None
        if self._stays_on_device and not both_continuous and team().size == 1:
            self._repeated = backend.repeat(self._routine_step, self._changed_by_a_step)
            self._fused = self._fuse()

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        pace, is_routine = self._optimizer.begin(rate_factor), self._negative.begin()
        if self._fused and self._suits_fusing(batch):
            self._fused_step(self._fused, self._negative, batch, key)
        elif is_routine and self._repeated and not batch.has_gaps:
            (self.fantasies,) = self._repeated(batch.states, batch.weights, *pace, key)
        else:
            self._ascend(self.phases(batch, key))

    def _fuse(self) -> FusedStep | None:
        machine, recipe, moments_of = self.machine, self._recipe, self._optimizer.moments_of
        is_usual = isinstance(self._negative, Persistent) and recipe.sparsity_target is None
        is_binary = all(layout.only_bernoulli for layout in machine.layouts)
        if not (is_usual and is_binary):
            return None
        biases = Sides(machine.visible.bias, machine.hidden.bias)
        moments = (
            moments_of("weights", machine.weights.shape),
            moments_of("visible", biases.visible.shape),
            moments_of("hidden", biases.hidden.shape),
        )
        offsets = Sides(self._means, self._activity) if recipe.centered else None
        return self._backend.fuse(
            Trained(machine.weights, biases, offsets, _ACTIVITY_MEMORY, moments)
        )

    def _suits_fusing(self, batch: Batch) -> bool:
        fewer, more = sorted((len(batch.states), self._recipe.n_chains))
        return batch.is_plain and more <= _MOST_FUSED and more < _MOST_LOPSIDED * fewer

    def _fused_step(self, fused: FusedStep, negative: Any, batch: Batch, key: Key) -> None:
        chains = negative.current(batch.states, own := fold(key, 0))
        rule, keys = self._optimizer.penalised_rule(), [*negative.keys(own), fold(key, 1)]
        self.fantasies = fused(chains, batch.states, batch.weights, rule, keys)

    def _routine_step(
        self, states: States, weights: Array, rate: Any, epsilon: Any, key: Key
    ) -> tuple[States]:
        self._optimizer.set_pace(rate, epsilon)
        self._ascend(self.phases(Batch(states, weights), key))
        return (self.fantasies,)

    def _changed_by_a_step(self) -> list[Any]:
        visible, hidden = self.machine.visible, self.machine.hidden
        parameters = self.machine.weights.up, visible.bias, visible.precision, hidden.bias
        return [*parameters, self._activity, self._negative.states, *self._optimizer.moments()]

    def _ascend(self, phases: Phases) -> None:
        machine, optimizer, squares = self.machine, self._optimizer, None
        if machine.visible.precision is not None:
            squares = self._backend.weighted_sum(phases.visible**2, phases.row_weights)
            optimizer.pooled(squares)
        offsets = Sides(self._means, self._activity) if self._recipe.centered else None
        sums, shifts = optimizer.move_weights("weights", machine.weights, phases, offsets)
        visible_bias, hidden_bias = machine.visible.bias, machine.hidden.bias
        optimizer.move("visible", visible_bias, sums.visible)
        optimizer.move("hidden", hidden_bias, sums.hidden)
        if offsets:
            visible_bias -= shifts.visible
            hidden_bias -= shifts.hidden
        if squares is not None:
            optimizer.move_precision("precision", machine.visible, squares)
        if self._limit is not None:
            self._limit.enforce()

    def phases(self, batch: Batch, key: Key) -> Phases:
        """The batch and the model's samples, weighted so that their sum is the gradient."""
        machine, backend, recipe = self.machine, self._backend, self._recipe
        n_data = len(batch.states)
        if batch.has_gaps:
            # The gradient for the observed cells is the mean of that for rows completed by draws.
            values = fill_quickly(machine, self._base, batch.states, fold(key, "gaps"))
            states = machine.visible.layout.settle(backend, values, fold(key, "settle"))
            batch = batch._replace(states=states)
        self.fantasies = self._negative.draw(batch.states, fold(key, 0))
        visible = backend.stack([batch.states, self.fantasies])
        hidden, drawn = machine.mean_and_sample_h_from_v(visible, fold(key, 1))
        self._negative.keep(drawn[n_data:])

        mass, row_weights = batch.weights.sum(), backend.empty(len(visible))
        row_weights[:n_data] = batch.weights
        # A chain that starts at a row stands in for that row, and so shares its weight.
        paired = recipe.algorithm == "cd"
        row_weights[n_data:] = -batch.weights if paired else -mass / recipe.n_chains

        if recipe.centered or recipe.sparsity_target is not None:
            self._track_activity(hidden[:n_data], batch.weights / mass)
        if recipe.sparsity_target is not None:
            hidden[:n_data] += _SPARSITY_COST * (recipe.sparsity_target - self._activity)
        return Phases(visible, hidden, row_weights)

    def _track_activity(self, hidden: Array, shares: np.ndarray) -> None:
        memory = _ACTIVITY_MEMORY if self._recipe.sparsity_target is None else _SPARSITY_MEMORY
        latest = self._backend.weighted_sum(hidden, self._backend.array(shares))
        self._optimizer.track(self._activity, latest, memory)

    def swap_rates(self) -> np.ndarray:
        return self._negative.saved()["swap_rates"]

    def saved(self) -> Saved:
        saved = of_all_members(self._negative.saved()) | self._optimizer.saved()
        saved["activity"] = np.array(self._activity)
        return saved | (self._limit.saved() if self._limit else {})
