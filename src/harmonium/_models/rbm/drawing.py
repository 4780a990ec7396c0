"""Choosing how to draw from an RBM."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from harmonium._backends.device import Device
from harmonium._common.blocks import blocks
from harmonium._common.keys import Key, fold, generator
from harmonium._common.limits import check_result
from harmonium._common.notices import warn
from harmonium._common.progress import ProgressBar
from harmonium._likelihood.exact import sample_exactly
from harmonium._models.rbm.fitted import FittedRBM, ModelCache
from harmonium._sampling.equilibrium import (
    FilledRungs,
    count_cooling_steps,
    count_turns,
    fill_rungs,
    population_for,
    sample_by_tempering,
)
from harmonium._sampling.population import sample_by_annealing
from harmonium._sampling.powers import N_STEPS
from harmonium._sampling.temperatures import TemperatureLadder

_MOST_TERMS_TO_SAMPLE_EXACTLY = 2**30
_LEAST_SWAP_RATE = 0.05
_MOST_CONDITIONALS = 16
_QUICK_WORK, _FEWEST_QUICK = 10**8, 128  # chains x weights; chains
_LEAST_POWER_POPULATION = 512
_MOST_SCALE = 64
_MOST_DISAGREEMENT = 0.4  # standard deviations between two runs' means; their average errs by half


def draw_units(
    rbm: FittedRBM, device: Device, n_samples: int, key: Key, method: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Dense visible states, and the swap rates if they came from tempering.

    The method "quick" anneals a population that is only as large as a fixed amount of work allows.
    """
    check_result(n_samples, rbm.layouts[0].width)
    is_annealed = rbm.has_trajectory or rbm.is_bent or rbm.is_full or not rbm.is_restricted
    is_small = rbm.enumeration_cost <= _MOST_TERMS_TO_SAMPLE_EXACTLY
    if method in ("auto", "quick") and is_small:
        with device.backend() as backend:
            machine = rbm.on(backend)
            states, rates = sample_exactly(machine, n_samples, key), np.empty(0)
    elif method == "quick" or (method == "auto" and is_annealed):
        n_chains, n_rungs = rbm.population(n_samples)
        if method == "quick":
            affordable = _QUICK_WORK // rbm.parameters.weights.size
            n_chains = min(n_chains, max(affordable, n_samples, _FEWEST_QUICK))
        with rbm.ladder(device) as ladder:
            machine, rates = ladder.machine, np.empty(0)
            with _bar(device, "annealing", n_rungs - 1) as bar:
                states = sample_by_annealing(ladder, n_samples, n_chains, n_rungs, key, bar.advance)
    else:
        with rbm.ladder(device, by_temperature=True) as ladder:
            machine, rungs = ladder.machine, _filled_rungs(rbm, ladder, device, n_samples)
            with _bar(device, "tempering", count_turns(rungs, n_samples)) as bar:
                states, rates = sample_by_tempering(ladder, rungs, n_samples, key, bar.advance)
    if (rates < _LEAST_SWAP_RATE).any():
        warn(
            f"Tempering mixed poorly (lowest swap rate {rates.min():.2g}), so modes may have "
            "the wrong weights. A model trained with more weight_decay mixes better."
        )
    return np.asarray(machine.visible.dense(states)), rates


def _filled_rungs(
    rbm: FittedRBM, ladder: TemperatureLadder, device: Device, n_samples: int
) -> FilledRungs:
    """They follow from the model alone, so a seed gives the same samples whether they were kept."""
    population = population_for(ladder.machine, n_samples)
    kept, name = rbm.cache.valid_for(rbm.parameters).rungs, (device.name, population)
    if name not in kept:
        with _bar(device, "cooling", count_cooling_steps()) as bar:
            kept[name] = fill_rungs(
                ladder, population, fold(rbm.cache.cooling_key, "cool"), bar.advance
            )
    return kept[name]


def _bar(device: Device, title: str, n_steps: int) -> ProgressBar:
    return ProgressBar(n_steps, title, "step", is_shown=device.shows_progress, is_passing=True)


def draw_given(
    rbm: FittedRBM, device: Device, held: np.ndarray, n_samples: int, key: Key, method: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """`draw_units`, with the units that are not NaN in `held` kept at those values."""
    check_result(n_samples, len(held))
    units, free = np.tile(held, (n_samples, 1)), np.isnan(held)
    if not free.any():
        return units, np.empty(0)
    rest = rbm if free.all() else _conditional(rbm, held)
    units[:, free], rates = draw_units(rest, device, n_samples, key, method)
    return units, rates


def draw_at_temperature(
    rbm: FittedRBM,
    device: Device,
    held: np.ndarray,
    n_samples: int,
    key: Key,
    method: str,
    temperature: float,
    log_jacobians: Callable[[np.ndarray], np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """`draw_given`, from `p(v)**(1 / temperature)`. See `PowerSampler` for `log_jacobians`."""
    free, (visible, hidden) = np.isnan(held), rbm.layouts
    if temperature == 1 or not free.any():
        return draw_given(rbm, device, held, n_samples, key, method)
    check_result(n_samples, len(held))
    columns, beta = np.flatnonzero(free[visible.edges[:-1]]), 1 / max(float(temperature), 1e-30)
    cost = visible.take(columns).n_states * rbm.terms_a_state
    if method == "auto" and cost <= _MOST_TERMS_TO_SAMPLE_EXACTLY / 16:
        units = np.tile(held, (n_samples, 1))
        with device.backend() as backend:
            machine = rbm.given(held).on(backend)
            drawn = sample_exactly(machine, n_samples, key, beta)
            units[:, free] = np.asarray(machine.visible.dense(drawn))
        return units, np.empty(0)
    # Scaling the parameters gives the modes about their new weights, even those too rare to be
    # drawn at temperature 1. Chains freeze in a model that is scaled up, so it needs exact draws.
    is_small = method == "auto" and rbm.enumeration_cost <= _MOST_TERMS_TO_SAMPLE_EXACTLY
    scale = float(np.clip(beta, 1 / _MOST_SCALE, _MOST_SCALE)) if beta < 1 or is_small else 1.0
    if visible.continuous and hidden.continuous:
        rbm.base_field(device)  # refuses an infinite Z, which scaling down would hide
    population = max(n_samples, _LEAST_POWER_POPULATION)
    units, rates = draw_given(_scaled(rbm, scale), device, held, population, key, method)
    n_parts = max(min(len(list(blocks(population, hidden.width))), population // 4096), 2)
    with device.backend() as backend, _bar(device, "annealing", N_STEPS * n_parts) as bar:
        sampler = rbm.power_sampler(rbm.on(backend), columns, log_jacobians)
        for n, part in enumerate(parts := np.array_split(units, n_parts)):
            part[:] = sampler.sample(part, scale, beta, fold(fold(key, "power"), n), bar.advance)
        may_lack_a_peak = beta > 1 and not is_small
        if _disagree(*parts[:2]) or (
            may_lack_a_peak and sampler.has_missed_a_peak(units, beta, fold(key, "scout"))
        ):
            warn(
                f"Annealing to temperature {temperature:g} missed likely rows, so modes may have "
                "the wrong weights. Use a temperature nearer 1, or draw more samples at once."
            )
    return units[generator(fold(key, "order")).permutation(population)[:n_samples]], rates


def _disagree(first: np.ndarray, second: np.ndarray) -> bool:
    difference = np.square(first.mean(axis=0) - second.mean(axis=0)).sum()
    variance = np.concatenate([first, second]).var(axis=0).sum()
    return bool(difference > _MOST_DISAGREEMENT**2 * variance)


def _scaled(rbm: FittedRBM, scale: float) -> FittedRBM:
    if scale == 1:
        return rbm
    cache = _cache_for(rbm, f"times {scale}".encode())
    return replace(rbm, parameters=rbm.parameters.times(scale), training=None, cache=cache)


def with_hidden_held(rbm: FittedRBM, held: np.ndarray) -> FittedRBM:
    """`FittedRBM.holding`, with its cache."""
    if np.isnan(held).all():
        return rbm
    return replace(rbm.holding(held), cache=_cache_for(rbm, b"hidden" + held.tobytes()))


def _conditional(rbm: FittedRBM, held: np.ndarray) -> FittedRBM:
    return replace(rbm.given(held), cache=_cache_for(rbm, held.tobytes()))


def _cache_for(rbm: FittedRBM, name: bytes) -> ModelCache:
    """The one that a conditional had last time, if that was lately."""
    kept = rbm.cache.valid_for(rbm.parameters).of_conditionals
    kept[name] = cache = kept.pop(name, None) or ModelCache()
    if len(kept) > _MOST_CONDITIONALS:
        del kept[next(iter(kept))]
    return cache


def draw_of_class(
    rbm: FittedRBM, device: Device, label: int | None, n_samples: int, key: Key
) -> np.ndarray:
    """Dense visible states. With a `label`, the last column is held at that category.

    The far-apart modes are the classes, so one class does without the costly ladder of tempering.
    """
    visible = rbm.layouts[0]
    held = np.full(visible.width, np.nan, np.float32)
    if label is not None:
        held[visible.edges[-2] :] = np.arange(visible.sizes[-1]) == label
    return draw_given(rbm, device, held, n_samples, key, "auto" if label is None else "quick")[0]
