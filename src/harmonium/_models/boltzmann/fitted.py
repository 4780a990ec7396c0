"""A fitted Boltzmann machine, which is scored and sampled by the RBM's code."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import ClassVar

import numpy as np

from harmonium._backends.device import Device
from harmonium._backends.protocol import Backend
from harmonium._likelihood.exact import MOST_UNITS
from harmonium._machine import Machine
from harmonium._models.boltzmann.machine import COUPLINGS, CoupledMachine
from harmonium._models.boltzmann.sampling import CoupledLadder, CoupledPowerSampler
from harmonium._models.inference import MissingValueModel
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._sampling.bent import BENDS
from harmonium._units.layout import Layout

_ANNEALING_WORK = 2e11  # see `sweep_cost`; about 20 seconds of one core


def sweep_cost(visible: Layout, n_hidden: int) -> float:
    """The terms that are added in a sweep of one chain. A category flips more often than a bit."""
    n_flips = np.where(visible.sizes > 1, 1, 1 / 3).sum()
    return visible.width * (n_flips + n_hidden / 2 + 100)


class FittedBoltzmann(FittedRBM):
    is_restricted: ClassVar = False
    power_sampler: ClassVar = CoupledPowerSampler

    @property
    def couplings(self) -> np.ndarray:
        return self.parameters.of_visible[COUPLINGS]

    @property
    def first_weights(self) -> np.ndarray:
        return self.parameters.weights if self.layouts[1].width else self.couplings

    @property
    def resolved(self) -> Mapping[str, object]:
        names = "l1", "weight_decay", "learning_rate", "n_gibbs_steps", "n_chains", "batch_size"
        chosen = {n: getattr(self.training.config, n) for n in names} if self.training else {}
        return {"n_components": self.layouts[1].width, **chosen}

    @property
    def enumeration_cost(self) -> float:
        cost = self.layouts[0].n_states * self.terms_a_state
        return cost if cost <= 2**MOST_UNITS * (4 * MOST_UNITS + self.layouts[1].width) else np.inf

    @property
    def terms_a_state(self) -> int:
        return 4 * self.layouts[0].width + self.layouts[1].width

    @property
    def n_patterns(self) -> int:
        return self.layouts[0].width

    @property
    def affordable_sweeps(self) -> float:
        """In one run of annealing, over all of its chains."""
        return _ANNEALING_WORK / sweep_cost(self.layouts[0], self.layouts[1].width)

    @property
    def ais_size(self) -> tuple[int, int]:
        usual = int(np.clip(round(3 * self.affordable_sweeps / 128, -3), 2000, 10_000)), 128
        return self.cache.valid_for(self.parameters).ais_size or usual

    def population(self, n_samples: int) -> tuple[int, int]:
        n_chains = int(np.clip(max(n_samples, min(self.affordable_sweeps / 600, 1024)), 512, 4096))
        return n_chains, int(np.clip(self.affordable_sweeps / n_chains, 200, 600))

    def on(self, backend: Backend) -> CoupledMachine:
        return CoupledMachine.on(backend, self.parameters, self.layouts)

    def given(self, held: np.ndarray) -> "FittedBoltzmann":
        """The held units add to the free ones' biases too."""
        free, rest = np.isnan(held), super().given(held)
        pull = np.einsum("u,uf->f", held[~free], self.couplings[np.ix_(~free, free)])
        parameters = rest.parameters._replace(
            visible_bias=rest.parameters.visible_bias + pull,
            of_visible={COUPLINGS: self.couplings[np.ix_(free, free)]},
        )
        state = rest.training
        if state:  # its chains are of all the units
            state = replace(state, learner={n: x for n, x in state.learner.items() if n == BENDS})
        return FittedBoltzmann(rest.layouts, parameters, training=state)

    def holding(self, held: np.ndarray) -> "FittedBoltzmann":
        return FittedBoltzmann(**vars(super().holding(held)))

    def base_field(self, device: Device) -> np.ndarray:
        """Without data it is zero. Rates from samples would favour one of two mirrored states."""
        if self.training:
            return self.training.base(self.layouts[0])
        given = self.cache.valid_for(self.parameters).base
        return np.zeros(self.layouts[0].width) if given is None else given

    @contextmanager
    def ladder(self, device: Device, *, by_temperature: bool = False) -> Iterator[CoupledLadder]:
        base, state = self.base_field(device), self.training.learner if self.training else {}
        with device.backend() as backend:
            yield CoupledLadder(self.on(backend), base, state.get(BENDS))

    def missing_value_model(self, device: Device) -> MissingValueModel:
        return _MissingValueModel(self.parameters, self.layouts, self.base_field(device))


class _MissingValueModel(MissingValueModel):
    def on(self, backend: Backend) -> Machine:
        return CoupledMachine.on(backend, self.parameters, self.layouts)
