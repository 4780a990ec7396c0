"""Learning by persistent chains: J's gradient is `<vv'>` in the data less that in the model."""

from dataclasses import replace

import numpy as np

from harmonium._backends.protocol import Array, Backend, Pairs, PerLayer, Phases, States
from harmonium._common.keys import Key, fold, generator
from harmonium._machine import Parameters
from harmonium._models.boltzmann.fitted import FittedBoltzmann
from harmonium._models.boltzmann.machine import COUPLINGS, CoupledMachine
from harmonium._models.rbm.fitted import TrainingState
from harmonium._sampling.gibbs import gibbs
from harmonium._sampling.missing import fill_quickly
from harmonium._training.batches import Batch, Batches
from harmonium._training.dataset import Dataset
from harmonium._training.loop import Snapshot, Task
from harmonium._training.monitor import LossMonitor, Metrics, MonitoredRows
from harmonium._training.optimizers import Optimizer, StateDict
from harmonium._training.run import Run
from harmonium._units.layout import Layout

_MEAN_DECAY = 0.99
_MOST_HASTE = 10.0  # the biases' rate over the couplings'
_LARGEST_KICK = 0.3  # nats
_PRIOR_COUNT = 3  # rows, so that a unit that is never on still has a penalty
_HIDDEN_L1 = 0.15  # of that on a coupling between two units of the mean variance


class BitCoding:
    """Each two-valued unit as a bit that is mostly off: `v = scale * bit + shift`.

    So spins and bits give the same model, and there are fewer weights to add up.
    """

    def __init__(self, layout: Layout, means: np.ndarray) -> None:
        families = layout.families.repeat(layout.sizes)
        off = np.where(families == "spin", -1, 0)
        is_flipped = (families != "categorical") & (means > (off + 1) / 2)
        self.shift = np.where(is_flipped, 1, off).astype(np.float32)
        self.scale = np.where(is_flipped, off - 1, 1 - off).astype(np.float32)
        self.layout = Layout(
            np.where(layout.families == "spin", "bernoulli", layout.families), layout.sizes.tolist()
        )

    def bits(self, values: Array) -> Array:
        return np.abs((values - self.shift) / self.scale)

    def of_bits(self, parameters: Parameters) -> Parameters:
        return _substituted(parameters, self.scale, self.shift)

    def of_values(self, parameters: Parameters) -> Parameters:
        return _substituted(parameters, 1 / self.scale, -self.shift / self.scale)


def _substituted(parameters: Parameters, scale: np.ndarray, shift: np.ndarray) -> Parameters:
    """The same model, of the units `x` in `v = scale * x + shift`."""
    weights, visible_bias, hidden_bias, of_visible, _ = parameters
    if (scale == 1).all():
        return parameters
    return Parameters(
        weights * scale[:, None],
        scale * (visible_bias + np.einsum("u,uv->v", shift, of_visible[COUPLINGS])),
        hidden_bias + np.einsum("u,uh->h", shift, weights),
        {COUPLINGS: of_visible[COUPLINGS] * scale * scale[:, None] + 0.0},
    )


class CouplingLearner:
    """Trains a copy, by the centred update. `state` is an earlier one's `state_dict()`."""

    def __init__(self, start: FittedBoltzmann, backend: Backend, state: StateDict) -> None:
        (visible, hidden), seen, self.config = start.layouts, start.trained, start.trained.config
        self._coding = coding = BitCoding(visible, seen.means)
        self._means = means = backend.array(coding.bits(seen.means))
        self._base = coding.layout.base_field(means, seen.n_observations)
        self._variances = means * (1 - means) + _PRIOR_COUNT / seen.n_observations
        parameters = coding.of_bits(start.parameters)
        self._machine = CoupledMachine.on(backend, parameters, (coding.layout, hidden))
        if "biases" in state:  # without the rounding of a trip to the user's coding and back
            layers = self._machine.visible, self._machine.hidden
            layers[0].bias[:], layers[1].bias[:] = np.split(state["biases"], [visible.width])
        # Each value gets one more count, or the bias of one that no row has would fall without end.
        smoothed = self._machine.visible.mean(backend.array(self._base)[None])[0]
        self._smoothing = (smoothed - means) * bool(self.config.weight_decay)
        self._pull = self._pull_of_means()
        self._hidden_means = backend.array(state.get("hidden_means", np.full(hidden.width, 0.5)))
        self._epsilon = self._steady_epsilon()
        self._optimizer = Optimizer(backend, replace(self.config, epsilon=self._epsilon), state)
        self._chains = None
        if len(state.get("sites", ())) == self.config.n_chains:
            self._chains = backend.array(coding.bits(state["sites"]))

    def _steady_epsilon(self) -> float:
        """RMSprop lets one row move all of a rare unit's couplings by a full step, and so its field
        by many nats. Epsilon bounds that kick, as far as units are rare.
        """
        config, n_rows = self.config, self.config.n_chains
        kick = config.learning_rate * (self._means * (1 - self._means)).sum() / n_rows
        share_of_rare = np.mean(self._means < 2 / n_rows)
        return config.epsilon + float(share_of_rare * kick / _LARGEST_KICK)

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        machine, backend, optimizer = self._machine, self._machine.backend, self._optimizer
        rows, n_chains = self._whole_bits(batch, fold(key, "gaps")), self.config.n_chains
        starts = self._starts(rows, batch.weights, fold(key, "starts"))
        self._chains = gibbs(machine, starts, self.config.n_gibbs_steps, key)

        both = np.concatenate([rows, self._chains])
        signed = backend.array(
            np.append(batch.weights, [-batch.weights.sum() / n_chains] * n_chains)
        )
        states, sums = machine.couplings.packed(both), backend.weighted_sum(both, signed)
        rate, epsilon = optimizer.begin(rate_factor)
        if machine.n_hidden:
            self._move_hidden(states, signed, len(rows))
        pairs = Pairs(states, signed, self._means, sums, np.sqrt(self.config.l1 * self._variances))
        moments = optimizer.moments_of(COUPLINGS, machine.couplings.weights.shape)
        machine.couplings.ascend(moments, optimizer.penalised_rule()._replace(l1=0), pairs)
        # The biases must keep up with the couplings, though a category has few rows to go by.
        haste = min(float(machine.visible.layout.sizes.mean()), _MOST_HASTE)
        optimizer.set_step_size(haste * rate, epsilon * self.config.epsilon / self._epsilon)
        optimizer.move("visible", machine.visible.bias, sums + self._smoothing)
        before, self._pull = self._pull, self._pull_of_means()
        machine.visible.bias[:] -= self._pull - before

    def _starts(self, rows: Array, weights: np.ndarray, key: Key) -> Array:
        """A narrow mode that has rows but no chains would grow without end, so some start again.

        The hidden units of two clusters can combine into a false mode, which no chain from a row
        would find and flatten. So with hidden units, a chain starts at a cross of two rows.
        """
        random, n_chains, shares = generator(key), self.config.n_chains, weights / weights.sum()
        fresh = rows[random.choice(len(rows), n_chains, p=shares)]
        if self._chains is None:
            return fresh
        due = np.flatnonzero(random.random(n_chains) * (self.config.chain_lifetime or np.inf) < 1)
        self._chains[due] = fresh[due]
        if self._machine.n_hidden and len(due):
            sizes = self._coding.layout.sizes
            others = rows[random.choice(len(rows), len(due), p=shares)]
            is_swapped = random.random((len(due), len(sizes))) < 0.5
            self._chains[due] = np.where(is_swapped.repeat(sizes, axis=1), others, fresh[due])
        return self._chains

    def _move_hidden(self, states: States, row_weights: Array, n_rows: int) -> None:
        machine, optimizer = self._machine, self._optimizer
        l1 = _HIDDEN_L1 * self.config.l1 * float(self._variances.mean())
        hidden = machine.mean_h_from_v(states)
        sums, shifts = machine.backend.ascend(
            machine.weights,
            optimizer.moments_of("weights", machine.weights.shape),
            optimizer.penalised_rule()._replace(l1=l1),
            Phases(states, hidden, row_weights),
            PerLayer(self._means, self._hidden_means),
        )
        optimizer.move("hidden", machine.hidden.bias, sums.hidden)
        machine.hidden.bias[:] -= shifts.hidden
        machine.visible.bias[:] -= shifts.visible
        optimizer.track(self._hidden_means, hidden[:n_rows].mean(axis=0), _MEAN_DECAY)

    def _whole_bits(self, batch: Batch, key: Key) -> Array:
        """Dense, with missing cells and grey values drawn."""
        machine = self._machine
        bits = self._coding.bits(machine.visible.dense(batch.states))
        if not batch.has_missing:
            return bits
        bits = fill_quickly(machine, self._base, bits, key)
        return machine.visible.dense(machine.visible.layout.binarize(machine.backend, bits, key))

    def _pull_of_means(self) -> Array:
        return self._machine.sites_at(self._means[None]).lateral[0]

    def metrics(self, rows: MonitoredRows) -> Metrics:
        """The loss is the squared error of each column's mean, given the others."""
        means = self._machine.reconstruct(self._coding.bits(rows.values))
        return {"loss": rows.squared_error(self._coding.scale * means + self._coding.shift)}

    def parameters(self) -> Parameters:
        return self._coding.of_values(self._machine.parameters())

    def state_dict(self) -> StateDict:
        machine, coding = self._machine, self._coding
        own = {
            "biases": np.append(machine.visible.bias, machine.hidden.bias),
            "hidden_means": np.array(self._hidden_means),
        }
        if self._chains is not None:
            own["sites"] = (coding.scale * self._chains + coding.shift).astype(np.int8)
        return own | self._optimizer.state_dict()


def starting_point(visible: Layout, n_hidden: int, state: TrainingState) -> FittedBoltzmann:
    """Independent columns at the data's rates."""
    coding, random = BitCoding(visible, state.means), generator(fold(state.key, "weights"))
    parameters = Parameters(
        0.01 * random.standard_normal((visible.width, n_hidden), np.float32),
        coding.layout.base_field(coding.bits(state.means), state.n_observations),
        np.zeros(n_hidden),
        {COUPLINGS: np.zeros((visible.width,) * 2, np.float32)},
    )
    layouts = visible, Layout.uniform("bernoulli", n_hidden)
    return FittedBoltzmann(layouts, coding.of_values(parameters), training=state)


def boltzmann_task(
    start: FittedBoltzmann, data: Dataset, validation: Dataset | None, run: Run[FittedBoltzmann]
) -> Task[Parameters, FittedBoltzmann]:
    state = start.trained
    # The moments are as large as the model, so only a stream keeps them outside a checkpoint.
    kept = ("sites", "hidden_means") + (() if state.n_epochs else ("optimizer",))

    def result(now: Snapshot[Parameters]) -> FittedBoltzmann:
        own = {name: x for name, x in now.learner.items() if name.startswith(kept)}
        trained = replace(state, n_updates=state.n_updates + now.n_updates, learner=own)
        return FittedBoltzmann(start.layouts, now.parameters, now.history, trained)

    learner = CouplingLearner(start, run.backend, run.progress.learner or state.learner)
    key = fold(run.key, "monitor")
    monitor = LossMonitor(learner, CouplingLearner.metrics, data, validation, state.config, key)
    batches = Batches(data, state.config.batch_size, run.backend)
    return Task(learner, monitor, batches, state.n_epochs or 1, result)
