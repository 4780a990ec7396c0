"""Noticing that training went wrong, and naming the likely cause."""

from collections.abc import Iterator

import numpy as np

from harmonium._backends.protocol import Backend
from harmonium._common.keys import Key
from harmonium._likelihood.ais import ais_log_partition
from harmonium._likelihood.exact import enumeration_cost, exact_log_partition
from harmonium._machine import Machine
from harmonium._models.rbm.config import RBMSettings, TrainingConfig
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._models.rbm.monitor import Probe, RBMMonitor
from harmonium._sampling.temperatures import TemperatureLadder
from harmonium._training.config import is_auto
from harmonium._training.divergence import rate_too_high
from harmonium._training.monitor import MonitoredRows
from harmonium._units.layer import Layer

STUCK_MARGIN = 0.01  # a unit whose mean activity is this near 0 is dead, this near 1 saturated
_MOST_STUCK = 0.5  # share of the hidden units
_HUGE_WEIGHT = 10.0  # root mean square; one such weight all but fixes a unit's state
_LEAST_GAIN = 0.002  # over independent columns, as a share of their log-likelihood
_LEAST_INPUT, _MOST_ERASED = 0.1, 0.75  # a standard deviation; a share of the hidden units
FEW_UPDATES = 300
_HIGH_RATES = {"sgd": 0.5, "rmsprop": 0.05, "adam": 0.05}
_LOW_RATES = {"sgd": 3e-3, "rmsprop": 3e-4, "adam": 3e-4}


def check_divergence(rbm: FittedRBM) -> Iterator[str]:
    weights = rbm.parameters.weights
    # A Gaussian unit's weights grow with its precision.
    precision = np.maximum(rbm.parameters.of_visible.get("precision", 1), 1)
    if (np.vecdot(weights, weights) / precision).sum() / weights.size > _HUGE_WEIGHT**2:
        yield f"Training diverged: the weights are huge. {rate_too_high(rbm.trained.config)}"


def check_likelihood(
    rbm: FittedRBM, backend: Backend, monitor: RBMMonitor, key: Key
) -> Iterator[str]:
    """At most one problem: the worst of the faults found."""
    machine, base = rbm.on(backend), rbm.trained.base(rbm.layouts[0])
    config, n_updates = rbm.trained.config, rbm.trained.n_updates
    state = rbm.trained.learner
    if rbm.has_trajectory and np.array_equal(state["frozen"], rbm.parameters.to_vector()):
        log_z = float(state["log_z"])
    else:  # also where early stopping has gone back from the last frozen model
        log_z = rough_log_partition(machine, base, n_updates, key)
    faults = [_stuck_units(machine, monitor.train, config)]
    cause = likely_cause(config, n_updates)
    columns = Layer.on(backend, rbm.layouts[0], base)

    def gap_on(probe: Probe) -> str | None:
        return shortfall(-probe.free_energy(machine) - log_z, columns, probe)

    if gap := gap_on(monitor.train):
        faults.append(f"The model is no better than independent columns ({gap}).")
        cause = cause or "The columns may be unrelated, or the penalties too strong."
    elif monitor.validation and (gap := gap_on(monitor.validation)):
        faults.append(f"On validation rows it is no better than independent columns ({gap}).")
        cause = "It has overfitted: raise weight_decay, or set early_stopping=True."
    if any(faults):
        cause = cause or f"Try a learning_rate below {config.learning_rate:g}, or centered=True."
        yield " ".join(filter(None, [*faults, cause]))


def check_penalty(machine: Machine, rows: np.ndarray, settings: RBMSettings) -> Iterator[str]:
    """Only a penalty that the user chose. An "auto" one may well leave idle what is not needed."""
    chosen = {
        "l1": settings.l1,
        "l1_squared": settings.l1_squared,
        "weight_decay": settings.weight_decay,
    }
    named = [f"{name}={value:g}" for name, value in chosen.items() if value and not is_auto(value)]
    n_erased = count_erased(machine, rows)
    if named and n_erased > _MOST_ERASED * machine.n_hidden:
        yield (
            f"The penalty has erased {n_erased} of {machine.n_hidden} hidden units. Lower "
            f"{' and '.join(named)}, or leave it at 'auto'."
        )


def count_erased(machine: Machine, rows: np.ndarray) -> int:
    """The hidden units whose input hardly varies between rows."""
    fields = np.asarray(machine.hidden_field(machine.backend.states(rows)))
    return int(np.sum(fields.std(axis=0) < _LEAST_INPUT))


def rough_log_partition(machine: Machine, base: np.ndarray, n_updates: int, key: Key) -> float:
    """Cheap beside the run. A short AIS errs low, which flatters the model: few false alarms."""
    if enumeration_cost(*machine.layouts) <= 2**20:
        return exact_log_partition(machine).value
    n_temperatures = int(np.clip(n_updates // 50, 20, 500))
    return ais_log_partition(TemperatureLadder(machine, base), n_temperatures, 32, key).value


def shortfall(ours: float, columns: Layer, rows: MonitoredRows) -> str | None:
    """Both figures, unless this mean log-likelihood is clearly above that of the columns alone."""
    field = columns.backend.array(np.zeros((len(rows.states), 1))) + columns.bias
    independent = rows.average(columns.log_probability(rows.states, field))
    if len(columns.layout.sizes) == 1 or ours > independent + _LEAST_GAIN * abs(independent):
        return None
    return f"about {ours:.4g} nats a row, against {independent:.4g}"


def _stuck_units(machine: Machine, probe: Probe, config: TrainingConfig) -> str | None:
    if machine.hidden.layout.continuous:
        return None
    activity = np.asarray(machine.mean_h_from_v(machine.backend.states(probe.values)).mean(axis=0))
    off, on = machine.hidden.layout.blocks[0].family.support
    activity = (activity - off) / (on - off)
    n_dead = np.sum(activity < min(STUCK_MARGIN, (config.sparsity_target or 1) / 10))
    n_saturated = np.sum(activity > 1 - STUCK_MARGIN)
    if n_dead + n_saturated <= _MOST_STUCK * machine.n_hidden:
        return None
    return (
        f"Of {machine.n_hidden} hidden units, {n_dead} are dead (always off) and "
        f"{n_saturated} saturated (always on)."
    )


def likely_cause(config: TrainingConfig, n_updates: int) -> str | None:
    effective_rate = config.learning_rate / (1 - config.momentum * (config.optimizer != "adam"))
    if config.algorithm != "ptt" and effective_rate > _HIGH_RATES[config.optimizer]:
        return rate_too_high(config)
    if n_updates < FEW_UPDATES:
        return f"It had only {n_updates} updates: raise n_iter, or leave it at 'auto'."
    if config.learning_rate < _LOW_RATES[config.optimizer]:
        return f"learning_rate={config.learning_rate:g} is probably too low: leave it at 'auto'."
    if config.algorithm == "cd":
        return "algorithm='cd' often gives a poor likelihood: try 'pcd'."
    if config.schedule == "constant":
        return f"A constant learning_rate={config.learning_rate:g} may not suit it: try 'auto'."
    return None
