"""Noticing that training went wrong, and naming the likely cause."""

from collections.abc import Iterable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from harmonium._engine.keys import Key
from harmonium._engine.likelihood.ais import ais_log_partition
from harmonium._engine.likelihood.exact import enumeration_cost, exact_log_partition
from harmonium._engine.machine import Machine, Parameters
from harmonium._engine.sampling.path import Path
from harmonium._engine.training.monitor import Monitor, Probe
from harmonium._engine.training.recipe import Ascent, Recipe
from harmonium._engine.units.layer import Layer
from harmonium._estimators.notices import warn

STUCK_MARGIN = 0.01  # a unit whose mean activity is this near 0 is dead, this near 1 saturated
_MOST_STUCK = 0.5  # share of the hidden units
_HUGE_WEIGHT = 10.0  # root mean square; one such weight all but fixes a unit's state
_LEAST_GAIN = 0.002  # over independent columns, as a share of their log-likelihood
_FEW_UPDATES = 300
_HIGH_RATES = {"sgd": 0.5, "rmsprop": 0.05, "adam": 0.05}
_LOW_RATES = {"sgd": 3e-3, "rmsprop": 3e-4, "adam": 3e-4}


def refuse_overflow(parameters: Iterable[np.ndarray | None], recipe: Ascent) -> None:
    # Squares of anything larger overflow float32.
    if not all(x is None or (x.min() > -1e15 and x.max() < 1e15) for x in parameters):
        raise ValueError(f"Training diverged: the weights overflowed. {_too_fast(recipe)}")


def warn_if_diverged(parameters: Parameters, recipe: Recipe) -> bool:
    # A Gaussian unit's weights grow with its precision.
    precision = 1 if parameters.precision is None else np.maximum(parameters.precision, 1)
    squares = np.vecdot(parameters.weights, parameters.weights) / precision
    diverged = squares.sum() / parameters.weights.size > _HUGE_WEIGHT**2
    if diverged:
        _warn(f"Training diverged: the weights are huge. {_too_fast(recipe)}")
    return bool(diverged)


def warn_if_useless(
    machine: Machine, base: np.ndarray, monitor: Monitor, recipe: Recipe, n_updates: int, key: Key
) -> None:
    """At most one warning, about the worst of the faults found."""
    log_z = _rough_log_partition(machine, base, n_updates, key)
    faults = [_stuck_units(machine, monitor.train, recipe)]
    cause = _likely_cause(recipe, n_updates)
    if shortfall := _shortfall(machine, log_z, base, monitor.train):
        faults.append(f"The model is no better than independent columns ({shortfall}).")
        cause = cause or "The columns may be unrelated, or the penalties too strong."
    elif monitor.validation and (shortfall := _shortfall(machine, log_z, base, monitor.validation)):
        faults.append(f"On validation rows it is no better than independent columns ({shortfall}).")
        cause = "It has overfitted: raise weight_decay, or set early_stopping=True."
    if any(faults):
        cause = cause or f"Try a learning_rate below {recipe.learning_rate:g}, or centered=True."
        _warn(" ".join(filter(None, [*faults, cause])))


def _rough_log_partition(machine: Machine, base: np.ndarray, n_updates: int, key: Key) -> float:
    """Cheap beside the run. A short AIS errs low, which flatters the model: few false alarms."""
    if enumeration_cost(*machine.layouts) <= 2**20:
        return exact_log_partition(machine).value
    n_temperatures = int(np.clip(n_updates // 50, 20, 500))
    return ais_log_partition(Path(machine, base), n_temperatures, 32, key).value


def _shortfall(machine: Machine, log_z: float, base: np.ndarray, probe: Probe) -> str | None:
    columns = Layer.on(machine.backend, machine.visible.layout, base)
    field = machine.backend.array(np.tile(base, (len(probe.states), 1)))
    independent = probe.average(columns.log_probability(probe.states, field))
    ours = -probe.free_energy(machine) - log_z
    if len(columns.layout.sizes) == 1 or ours > independent + _LEAST_GAIN * abs(independent):
        return None
    return f"about {ours:.4g} nats a row, against {independent:.4g}"


def _stuck_units(machine: Machine, probe: Probe, recipe: Recipe) -> str | None:
    if machine.hidden.layout.continuous:
        return None
    activity = machine.mean_h_from_v(machine.backend.states(probe.values)).mean(axis=0)
    if not machine.hidden.layout.binary:
        activity = (activity + 1) / 2
    n_dead = np.sum(activity < min(STUCK_MARGIN, (recipe.sparsity_target or 1) / 10))
    n_saturated = np.sum(activity > 1 - STUCK_MARGIN)
    if n_dead + n_saturated <= _MOST_STUCK * machine.n_hidden:
        return None
    return (
        f"Of {machine.n_hidden} hidden units, {n_dead} are dead (always off) and "
        f"{n_saturated} saturated (always on)."
    )


def _likely_cause(recipe: Recipe, n_updates: int) -> str | None:
    if (
        recipe.learning_rate / (1 - recipe.momentum * (recipe.optimizer != "adam"))
        > (_HIGH_RATES[recipe.optimizer])
    ):
        return _too_fast(recipe)
    if n_updates < _FEW_UPDATES:
        return f"It had only {n_updates} updates: raise n_iter, or leave it at 'auto'."
    if recipe.learning_rate < _LOW_RATES[recipe.optimizer]:
        return f"learning_rate={recipe.learning_rate:g} is probably too low: leave it at 'auto'."
    if recipe.algorithm == "cd":
        return "algorithm='cd' often gives a poor likelihood: try 'pcd'."
    if recipe.schedule == "constant":
        return f"A constant learning_rate={recipe.learning_rate:g} may not suit it: try 'auto'."
    return None


def _too_fast(recipe: Ascent) -> str:
    return (
        f"learning_rate={recipe.learning_rate:g} is probably too high: lower it, "
        "or leave it at 'auto'."
    )


def _warn(message: str) -> None:
    warn(message, ConvergenceWarning)
