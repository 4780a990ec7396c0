"""Choosing how to get an RBM's log Z, and keeping it for as long as the weights stand."""

import numpy as np

from harmonium._backends.device import Device
from harmonium._common.keys import Key
from harmonium._common.notices import warn
from harmonium._likelihood import ais, exact
from harmonium._likelihood.partition import LogPartition
from harmonium._models.rbm.fitted import FIXED_KEY, FittedRBM

_REVERSE_CHAINS = 2  # for each row
_MOST_FLOAT64_TERMS = 2**28  # a few seconds; beyond it the float32 kernels enumerate
_LEAST_EFFECTIVE_SHARE, _LEAST_EFFECTIVE_CHAINS = 0.1, 8


def log_partition(
    rbm: FittedRBM,
    device: Device,
    method: str = "auto",
    n_temperatures: int | None = None,
    n_chains: int | None = None,
    key: Key | None = None,
) -> LogPartition:
    """See `RBM.log_partition`."""
    cost = rbm.enumeration_cost
    if method == "ais" or (method == "auto" and cost == np.inf):
        return _by_ais(rbm, device, n_temperatures, n_chains, key)
    if cost == np.inf:
        raise ValueError(
            f"An exact answer needs a discrete layer with no more states than {exact.MOST_UNITS} "
            "binary units have. Leave method at 'auto'."
        )
    estimates = rbm.cache.valid_for(rbm.parameters).estimates
    if "exact" not in estimates:
        with device.backend(np.float64 if cost <= _MOST_FLOAT64_TERMS else np.float32) as backend:
            estimates["exact"] = exact.exact_log_partition(rbm.on(backend))
    return estimates["exact"]


def _by_ais(
    rbm: FittedRBM,
    device: Device,
    n_temperatures: int | None,
    n_chains: int | None,
    key: Key | None,
) -> LogPartition:
    """The kept estimate, or a new one. An unseeded one replaces it if it is more thorough."""
    cache, kept = rbm.cache.valid_for(rbm.parameters), rbm.ais_size
    size = (int(n_temperatures or kept[0]), int(n_chains or kept[1]))
    estimate = cache.estimates.get("ais") if key is None and size == kept else None
    if estimate is None:
        with rbm.ladder(device) as ladder:
            estimate = ais.ais_log_partition(ladder, *size, FIXED_KEY if key is None else key)
        if key is None and size[0] >= kept[0] and size[1] >= kept[1]:
            cache.estimates["ais"], cache.ais_size = estimate, size

    needed = max(_LEAST_EFFECTIVE_SHARE * size[1], _LEAST_EFFECTIVE_CHAINS)
    if estimate.effective_sample_size < needed:
        warn(
            f"This AIS estimate is unreliable: only {estimate.effective_sample_size:.1f} of its "
            f"{size[1]} chains count, so the likelihood may be overstated. Call "
            f"log_partition(n_temperatures={10 * size[0]}), and compare with 'reverse_ais'. "
            "For a DBN or DBM, give n_temperatures to log_likelihood_bound."
        )
    return estimate


def reverse_ais(rbm: FittedRBM, device: Device, states: np.ndarray) -> np.ndarray:
    size = rbm.ais_size[0], _REVERSE_CHAINS
    with rbm.ladder(device) as ladder:
        return ais.reverse_ais_log_likelihood(ladder, states, *size, FIXED_KEY)
