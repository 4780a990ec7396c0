"""Choosing how to draw from an RBM."""

import numpy as np

from harmonium._backends.device import Device
from harmonium._common.keys import Key
from harmonium._common.notices import warn
from harmonium._io.limits import check_result
from harmonium._likelihood.exact import enumeration_cost, sample_exactly
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._sampling.equilibrium import sample_by_tempering
from harmonium._sampling.population import sample_by_annealing

_MOST_TERMS_TO_SAMPLE_EXACTLY = 2**30
_LEAST_SWAP_RATE = 0.05
_POPULATION = 2048, 600  # chains, and rungs of a trajectory


def draw_units(
    rbm: FittedRBM, device: Device, n_samples: int, key: Key, method: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Dense visible states, and the swap rates if they came from tempering."""
    check_result(n_samples, rbm.layouts[0].width)
    if method == "auto" and enumeration_cost(*rbm.layouts) <= _MOST_TERMS_TO_SAMPLE_EXACTLY:
        with device.backend() as backend:
            machine = rbm.on(backend)
            states, rates = sample_exactly(machine, n_samples, key), np.empty(0)
    elif method == "auto" and rbm.has_trajectory:
        with rbm.ladder(device) as ladder:
            machine, rates = ladder.machine, np.empty(0)
            states = sample_by_annealing(ladder, n_samples, *_POPULATION, key)
    else:
        with rbm.ladder(device, by_temperature=True) as ladder:
            machine, (states, rates) = ladder.machine, sample_by_tempering(ladder, n_samples, key)
    if (rates < _LEAST_SWAP_RATE).any():
        warn(
            f"Tempering mixed poorly (lowest swap rate {rates.min():.2g}), so modes may have "
            "the wrong weights. A model trained with more weight_decay mixes better."
        )
    return np.asarray(machine.visible.dense(states)), rates


def draw_given(
    rbm: FittedRBM, device: Device, held: np.ndarray, n_samples: int, key: Key, method: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """`draw_units`, with the units that are not NaN in `held` kept at those values."""
    check_result(n_samples, len(held))
    units, free = np.tile(held, (n_samples, 1)), np.isnan(held)
    if not free.any():
        return units, np.empty(0)
    rest = rbm if free.all() else rbm.given(held)
    units[:, free], rates = draw_units(rest, device, n_samples, key, method)
    return units, rates


def draw_of_class(
    rbm: FittedRBM, device: Device, label: int | None, n_samples: int, key: Key
) -> np.ndarray:
    """Dense visible states. With a `label`, the last column is held at that category."""
    visible = rbm.layouts[0]
    held = np.full(visible.width, np.nan, np.float32)
    if label is not None:
        held[visible.edges[-2] :] = np.arange(visible.sizes[-1]) == label
    return draw_given(rbm, device, held, n_samples, key)[0]
