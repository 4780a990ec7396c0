"""One update, by contrastive divergence: each frame's chain needs that frame's own biases."""

import numpy as np

from harmonium._backends.protocol import PerLayer, Phases
from harmonium._common.keys import Key, fold
from harmonium._common.process_group import ProcessGroup
from harmonium._models.conditional.model import ConditionalMachine, ConditionalParameters
from harmonium._models.deep.link import LinkOptimizer
from harmonium._sampling.gibbs import gibbs
from harmonium._training.batches import Batch
from harmonium._training.config import OptimizerConfig
from harmonium._training.optimizers import StateDict

_MEAN_DECAY = 0.95


class ConditionalLearner:
    """Trains `model` in place, on dense rows of a frame and its past. See `Learner`."""

    def __init__(
        self,
        model: ConditionalMachine,
        config: OptimizerConfig,
        n_gibbs_steps: int,
        past_noise: np.ndarray,
        state: StateDict,
        group: ProcessGroup,
    ) -> None:
        """`past_noise` is the standard deviation of what is added to each unit of the past."""
        self.model, self.config, self._n_gibbs_steps = model, config, n_gibbs_steps
        backend, link = model.machine.backend, model.biases
        self._noise = backend.array(12**0.5 * past_noise) if past_noise.any() else None
        self._optimizer = LinkOptimizer(backend, config, state, group)
        self._means = backend.array(state.get("means", link.layer.mean(link.layer.bias[None])[0]))

    def step(self, batch: Batch, rate_factor: float, key: Key) -> None:
        optimizer, backend = self._optimizer, self.model.machine.backend
        width = self.model.machine.n_visible
        past, shares = backend.array(batch.states[:, width:]), backend.array(batch.weights)
        if self._noise is not None:
            past += self._noise * (backend.uniforms(fold(key, "noise"), *past.shape) - 0.5)
        machine, frames = self.model.given(past), backend.array(batch.states[:, :width])
        visible = machine.visible
        data = visible.layout.binarize(backend, frames, fold(key, "settle"))
        fantasies = gibbs(machine, data, self._n_gibbs_steps, key)
        seen, dreamt = map(machine.mean_h_from_v, (data, fantasies))

        optimizer.begin(rate_factor)
        real = np.hstack([visible.dense(data), seen])
        errors = real - np.hstack([visible.dense(fantasies), dreamt])
        optimizer.track(self._means, backend.weighted_sum(real, shares / shares.sum()), _MEAN_DECAY)
        both, signed = backend.stack([data, fantasies]), np.concatenate([shares, -shares])
        by_row = visible.statistics(both) if visible.learnt else {}
        gradients = optimizer.family_gradients(visible, by_row, signed)
        phases = Phases(both, backend.stack([seen, dreamt]), signed)
        offsets = (
            PerLayer(self._means[:width], self._means[width:]) if self.config.centered else None
        )
        _, shifts = optimizer.move_weights("weights", machine.weights, phases, offsets)
        optimizer.move_link("past", self.model.biases, Phases(past, errors, shares))
        if offsets:
            self.model.biases.layer.bias[:] -= np.concatenate(shifts)
        optimizer.move_family_parameters("visible", visible, gradients)

    def parameters(self) -> ConditionalParameters:
        return self.model.parameters()

    def state_dict(self) -> StateDict:
        return self._optimizer.state_dict() | {"means": np.array(self._means)}
