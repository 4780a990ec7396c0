"""One update of an RBM: the data's statistics less the model's."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import cast

import numpy as np

from harmonium._backends.protocol import (
    Array,
    FusedState,
    FusedSteps,
    PerLayer,
    Phases,
    States,
    Step,
    Updates,
)
from harmonium._common.keys import Key, fold
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup
from harmonium._machine import Machine, Parameters
from harmonium._models.rbm.config import TrainingConfig
from harmonium._models.rbm.constraints import CouplingLimit, pulls_to_unit_variance
from harmonium._models.rbm.negative_phase import Persistent, negative_phase
from harmonium._sampling.missing import fill_quickly
from harmonium._training.batches import Batch, Block
from harmonium._training.monitor import Metrics
from harmonium._training.optimizers import Optimizer, StateDict, gather_state, own_state

_ACTIVITY_DECAY = 0.99
_SPARSITY_DECAY = 0.9  # shorter, as a penalty on a stale activity oscillates
_SPARSITY_COST = 5.0
_UPDATES_A_SCAN = 32  # on average
_MOST_FUSED = 4096  # rows or chains; with more, Python's share of the time is nothing
_MOST_LOPSIDED = 15  # rows to a chain, or chains to a row; beyond it, rounding loses the lighter


class ContrastiveLearner:
    """Trains `machine` in place. See `Learner`."""

    _is_replayable = True  # whether `phases` of a batch of whole rows is; see `Backend.repeat`

    def __init__(
        self,
        machine: Machine,
        config: TrainingConfig,
        means: np.ndarray,
        base: np.ndarray,
        state: StateDict,
        group: ProcessGroup = SINGLE_PROCESS,
        connections: np.ndarray | None = None,
    ) -> None:
        """Weights that are 0 in `connections` stay as they are."""
        self.machine, self._group = machine, group
        config = replace(config, n_chains=max(1, len(group.shard(config.n_chains))))
        self.config, self._base = config, base
        self._backend = backend = machine.backend
        self.negative_phase = negative_phase(machine, config, base, own_state(state, group))
        self.visible_means = backend.array(means)
        self._activity = backend.array(
            state["activity"]
            if "activity" in state
            else machine.mean_h_from_v(self.visible_means[None])[0]
        )
        self._optimizer = Optimizer(backend, config, state, group, connections)
        both_continuous = all(layout.continuous for layout in machine.layouts)
        self._limit = CouplingLimit(machine, state) if both_continuous else None
        self.negative_states: States = None  # the model's samples in the latest step
        self._repeated: Step | None = None
        self._fused: FusedSteps | None = None
        if self._is_replayable and not both_continuous and group.size == 1 and connections is None:
            self._repeated = backend.repeat(self._routine_step, self._changed_by_a_step)
            self._fused = self._fuse()

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        self.steps(Block(batch, [0, len(batch.states)]), [rate_factor], np.array([key], np.uint64))

    def steps(self, block: Block, rate_factors: list[float], keys: np.ndarray) -> None:
        sizes = {stop - start for start, stop in pairwise(block.edges)}
        if self._fused and all(self._suits_fusing(block.rows.is_plain, n) for n in sizes):
            self._fused_steps(self._fused, block, rate_factors, keys)
            return
        # Jumps fail with continuous hidden units, and one rare row can then grow a dominant mode.
        scans = self.config.chain_lifetime and self.machine.hidden.layout.continuous
        for index, key in enumerate(keys.tolist()):
            if scans and key % _UPDATES_A_SCAN == 0:
                self.negative_phase.visit_deepest(block.rows, fold(key, "deepest"))
            if self._fused and len(sizes) > 1:  # so that no result depends on the block's length
                self.step(block[index], rate_factors[index], key)
            else:
                self._composed_step(block[index], rate_factors[index], key)

    def review(self) -> None:
        self.negative_phase.review()

    def recentre(self, units: slice, values: Array, shares: Array) -> None:
        """Follow the means of visible units that are hidden ones of a deeper model, and so drift.

        Steps that were centred on their old means would push every hidden unit one way.
        """
        latest = self._backend.weighted_sum(values, shares / shares.sum())
        self._optimizer.track(self.visible_means[units], latest, _ACTIVITY_DECAY)

    def _composed_step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        step_size, is_routine = self._optimizer.begin(rate_factor), self.negative_phase.begin()
        if is_routine and self._repeated and not batch.has_missing:
            (self.negative_states,) = self._repeated(batch.states, batch.weights, *step_size, [key])
        else:
            self._ascend(self.phases(batch, key))

    def _fuse(self) -> FusedSteps | None:
        machine, config, moments_of = self.machine, self.config, self._optimizer.moments_of
        visible, hidden = machine.layouts
        biases = PerLayer(machine.visible.bias, machine.hidden.bias)
        moments = (
            moments_of("weights", machine.weights.shape),
            moments_of("visible", biases.visible.shape),
            moments_of("hidden", biases.hidden.shape),
        )
        is_sparse = config.sparsity_target is not None or config.l1_squared
        is_usual = isinstance(self.negative_phase, Persistent) and not is_sparse
        if not (
            is_usual and hidden.two_valued and (visible.two_valued or visible.only_categorical)
        ):
            return None
        offsets = PerLayer(self.visible_means, self._activity) if config.centered else None
        groups = None if visible.two_valued else visible.edges
        offs = visible.off, hidden.off
        return self._backend.fuse(
            FusedState(machine.weights, biases, offsets, _ACTIVITY_DECAY, moments, groups, offs)
        )

    def _suits_fusing(self, is_plain: bool, n_rows: int) -> bool:
        fewer, more = sorted((n_rows, self.config.n_chains))
        return is_plain and more <= _MOST_FUSED and more < _MOST_LOPSIDED * fewer

    def _fused_steps(
        self, fused: FusedSteps, block: Block, rate_factors: list[float], keys: np.ndarray
    ) -> None:
        negative, own_keys = cast(Persistent, self.negative_phase), fold(keys, 0)
        half_steps = np.column_stack([negative.keys(own_keys), fold(keys, 1)]).astype(np.int64, "C")
        rules, edges = self._optimizer.begin_each(rate_factors), np.array(block.edges)
        start = 0
        while start < len(block):
            negative.begin()
            chains = negative.current(block[start], int(own_keys[start]))
            stop = start + 1 + negative.begin_routine(len(block) - start - 1)
            own = edges[start : stop + 1], rules[start:stop], half_steps[start:stop]
            self.negative_states = fused(
                chains, Updates(block.rows.states, block.rows.weights, *own)
            )
            start = stop

    def _routine_step(
        self, states: States, weights: Array, rate: float, epsilon: float, keys: list[Key]
    ) -> tuple[States]:
        self._optimizer.set_step_size(rate, epsilon)
        self._ascend(self.phases(Batch(states, weights), keys[0]))
        return (self.negative_states,)

    def _changed_by_a_step(self) -> list[object]:
        layers = self.machine.visible, self.machine.hidden
        parameters = [x for layer in layers for x in (layer.bias, *layer.values.values())]
        state = self._activity, self.negative_phase.changed(), *self._optimizer.moments()
        return [self.machine.weights.up, *parameters, *state]

    def _ascend(self, phases: Phases) -> None:
        machine, optimizer = self.machine, self._optimizer
        of_visible, of_hidden = self._family_gradients(phases)
        biases = machine.visible.bias, machine.hidden.bias
        means = PerLayer(self.visible_means, self._activity)
        optimizer.ascend(machine.weights, biases, phases, means)
        optimizer.move_family_parameters("visible", machine.visible, of_visible)
        optimizer.move_family_parameters("hidden", machine.hidden, of_hidden)
        if self._limit is not None:
            self._limit.enforce()

    def _family_gradients(self, phases: Phases) -> Iterator[dict[str, Array]]:
        visible, hidden, states = self.machine.visible, self.machine.hidden, phases.visible
        seen = visible.statistics(states) if visible.learnt else {}
        yield self._optimizer.family_gradients(visible, seen, phases.row_weights)
        seen = hidden.mean_statistics(self.machine.hidden_field(states)) if hidden.learnt else {}
        gradients = self._optimizer.family_gradients(hidden, seen, phases.row_weights)
        for name, pull in pulls_to_unit_variance(
            hidden, phases.hidden, seen, phases.row_weights
        ).items():
            gradients[name] += pull / self._group.size
        yield gradients

    def phases(self, batch: Batch, key: Key) -> Phases:
        """The batch and the model's samples, weighted so that their sum is the gradient."""
        machine, backend, config = self.machine, self._backend, self.config
        n_data = len(batch.states)
        if batch.has_missing:
            # The gradient for the observed cells is the mean of that for rows completed by draws.
            values = fill_quickly(machine, self._base, batch.states, fold(key, "gaps"))
            states = machine.visible.layout.binarize(backend, values, fold(key, "settle"))
            batch = batch._replace(states=states)
        self.negative_states = self.negative_phase.draw(batch, fold(key, 0))
        visible = backend.stack([batch.states, self.negative_states])
        hidden, drawn = machine.mean_and_sample_h_from_v(visible, fold(key, 1))
        self.negative_phase.keep(drawn[n_data:])

        mass, row_weights = batch.weights.sum(), backend.empty(len(visible))
        row_weights[:n_data] = batch.weights
        # A chain that starts at a row stands in for that row, and so shares its weight.
        paired = config.algorithm == "cd"
        row_weights[n_data:] = -batch.weights if paired else -mass / config.n_chains

        if config.centered or config.sparsity_target is not None:
            self._track_activity(hidden[:n_data], batch.weights / mass)
        if config.sparsity_target is not None:
            hidden[:n_data] += _SPARSITY_COST * (config.sparsity_target - self._activity)
        return Phases(visible, hidden, row_weights)

    def _track_activity(self, hidden: Array, shares: np.ndarray) -> None:
        decay = _ACTIVITY_DECAY if self.config.sparsity_target is None else _SPARSITY_DECAY
        latest = self._backend.weighted_sum(hidden, self._backend.array(shares))
        self._optimizer.track(self._activity, latest, decay)

    def metrics(self) -> Metrics:
        return self.negative_phase.metrics()

    def parameters(self) -> Parameters:
        return self.machine.parameters()

    def state_dict(self) -> StateDict:
        state = gather_state(self.negative_phase.state_dict(), self._group)
        state |= self._optimizer.state_dict() | {"activity": np.array(self._activity)}
        return state | (self._limit.state_dict() if self._limit else {})
