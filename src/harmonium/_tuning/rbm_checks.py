"""What the check compares for an RBM, and the faults that show in its hidden units."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.stats import multivariate_normal

from harmonium._backends.numpy import NumpyBackend
from harmonium._backends.protocol import Backend
from harmonium._common.keys import Key, fold
from harmonium._likelihood.ais import ais_log_partition
from harmonium._likelihood.exact import exact_log_partition
from harmonium._machine import Machine
from harmonium._models.rbm.config import TrainingConfig
from harmonium._models.rbm.fitted import FittedRBM, TrainingState
from harmonium._models.rbm.monitor import RBMMonitor
from harmonium._sampling.gibbs import find_landmarks
from harmonium._sampling.population import sample_by_annealing
from harmonium._sampling.rounded import temperature_ladder
from harmonium._training.config import rate_too_high
from harmonium._training.dataset import Dataset
from harmonium._training.monitor import MonitoredRows
from harmonium._training.run import Run
from harmonium._tuning.auto import is_auto
from harmonium._tuning.checks import FEW_UPDATES, Baseline, check_baseline, likely_cause
from harmonium._tuning.samples import Comparison, compare, has_enough_rows, shuffled_states
from harmonium._units.gaussian import FULL
from harmonium._units.layer import Layer
from harmonium._units.layout import Layout

STUCK_MARGIN = 0.01  # a unit whose mean activity is this near 0 is dead, this near 1 saturated
_MOST_STUCK = 0.5  # share of the hidden units
_ROUGH_CHAINS, _ROUGH_SLACK = 512, 1.5
_ROUGH_RUNGS = 200, 1200  # a fault may be that of a hasty sampler, so a slower one must confirm it
_LONG_RUN = 5000  # updates, beside which the slower one is cheap enough to settle any doubt
_HUGE_WEIGHT = 10.0  # root mean square; one such weight all but fixes a unit's state
LEAST_INPUT, _MOST_ERASED = 0.1, 0.75  # a standard deviation; a share of the hidden units
LARGEST_GAUSSIAN_LEAD, _LEAST_VARIANCE = 0.5, 1e-3  # nats; of a standardised column
_MOST_ROWS = 2000


def check_divergence(rbm: FittedRBM) -> Iterator[str]:
    weights = rbm.parameters.weights
    # A Gaussian unit's weights grow with its precision.
    learnt, layout = rbm.parameters.of_visible, rbm.layouts[0]
    precision = np.maximum(learnt.get("precision", np.ones(layout.width)), 1)
    if rbm.is_full:
        precision[layout.units_of("gaussian")] = learnt[FULL].diagonal().clip(1)
    if (np.vecdot(weights, weights) / precision).sum() / weights.size > _HUGE_WEIGHT**2:
        yield f"Training diverged: the weights are huge. {rate_too_high(rbm.trained.config)}"


def independent_columns(
    layout: Layout, base: np.ndarray, log_likelihoods: Callable[[np.ndarray], np.ndarray]
) -> Baseline[MonitoredRows]:
    """For a model that gives these log-likelihoods of dense states."""
    columns = Layer.on(NumpyBackend(), layout, base)

    def scores(rows: MonitoredRows) -> tuple[float, float]:
        field = np.tile(columns.bias, (len(rows.states), 1))
        theirs = columns.log_probability(rows.states, field)
        return rows.average(log_likelihoods(rows.states)), rows.average(theirs)

    cause = "The columns may be unrelated, or the penalties too strong."
    return Baseline("independent columns", "nats a row", scores, cause)


def check_likelihood(
    rbm: FittedRBM, backend: Backend, monitor: RBMMonitor, key: Key
) -> Iterator[str]:
    """At most one problem."""
    machine, visible, state = rbm.on(backend), rbm.layouts[0], rbm.trained
    baseline = _beside_columns(rbm, machine, rough_log_partition(rbm, machine, key))
    run = state.config, state.n_updates
    train: MonitoredRows = monitor.train
    found = list(check_baseline(baseline, train, monitor.validation, *run))
    found = found if len(visible.sizes) > 1 else []  # one column is independent
    # Beside a full covariance, units are meant to be seldom on, and many may have nothing to do.
    if not rbm.is_full and (stuck := _stuck_units(machine, train, state.config)):
        fix = f"Try a learning_rate below {state.config.learning_rate:g}, or centered=True."
        found = [" ".join([stuck, *(found or [likely_cause(*run) or fix])])]
    yield from found


def check_gaussian(rbm: FittedRBM, data: Dataset, run: Run) -> Iterator[str]:
    """Against one Gaussian of the numbers, beside which the other columns are independent."""
    units, key = rbm.layouts[0].units_of("gaussian"), fold(run.key, "gaussian")
    if not 1 < len(units) < min(len(data), _MOST_ROWS) / 4:
        return
    machine, rows = rbm.on(run.backend), MonitoredRows(data, _MOST_ROWS, key)
    rows.fill(machine)
    columns = _beside_columns(rbm, machine, rough_log_partition(rbm, machine, key))
    ours, theirs = columns.scores(rows)
    theirs += gain_of_one_gaussian(rows.states[:, units]) or 0
    baseline = Baseline[MonitoredRows](
        "one Gaussian",
        columns.unit,
        lambda _: (ours, theirs),
        fix_for_correlations(rbm),
        is_excused=lambda _: ours > theirs - LARGEST_GAUSSIAN_LEAD,
    )
    yield from check_baseline(baseline, rows, None, rbm.trained.config, rbm.trained.n_updates)


def gain_of_one_gaussian(numbers: np.ndarray) -> float | None:
    """Over independent ones, on every other row after a fit to the rest."""
    if not 1 < numbers.shape[1] < len(numbers) / 4:
        return None
    kept, held_out = numbers[::2].astype(np.float64), numbers[1::2]
    covariance = np.cov(kept.T) + _LEAST_VARIANCE * np.eye(kept.shape[1])
    joint, apart = (
        multivariate_normal(kept.mean(axis=0), x).logpdf(held_out).mean()
        for x in (covariance, np.diag(covariance))
    )
    return float(joint - apart)


def fix_for_correlations(rbm: FittedRBM) -> str:
    if rbm.is_full:
        return "Raise n_iter, or leave it at 'auto'."
    return (
        "A diagonal covariance cannot follow tightly correlated columns: use "
        "covariance_type='full', with hidden and algorithm at their defaults."
    )


def compare_roughly(
    rbm: FittedRBM,
    data: Dataset,
    run: Run,
    to_rows: Callable[[np.ndarray, Key], np.ndarray] = lambda units, _: units,
    *,
    may_confirm: bool = True,
) -> Comparison | None:
    """With samples that are cheap beside the run, where there is enough to go by.

    `to_rows` turns the RBM's samples into those of a model that is built on it.
    """
    if rbm.trained.n_updates < FEW_UPDATES or not has_enough_rows(data):
        return None
    key, layout, n_hidden = fold(run.key, "samples"), data.rows.layout, rbm.n_patterns
    with rbm.ladder(run.device) as ladder:
        rows = shuffled_states(data, ladder.machine, key)

        def draw(n_rungs: int, key: Key) -> np.ndarray:
            states = sample_by_annealing(ladder, _ROUGH_CHAINS, _ROUGH_CHAINS, n_rungs, key)
            return to_rows(np.asarray(ladder.machine.visible.dense(states)), key)

        # A hasty sampler would miss the same narrow modes as the making of the bends did.
        turns = _ROUGH_RUNGS[rbm.is_bent and rbm.is_restricted : 1 + may_confirm]
        for n_rungs in turns:
            is_strict = n_rungs != turns[-1] and rbm.trained.n_updates >= _LONG_RUN
            slack = _ROUGH_SLACK / 2 if is_strict else _ROUGH_SLACK
            length = n_rungs // 4 if rbm.is_full else n_rungs  # whose steps go further
            runs = [draw(length, fold(key, n_rungs + number)) for number in range(2)]
            found = run.group.broadcast(compare(rows, runs, layout, n_hidden, key, slack))
            if not found.fault:
                break
    return found


def could_temper(rbm: FittedRBM) -> bool:
    """Whether "ptt" is open to this model, and has not been tried."""
    config = rbm.training.config if rbm.training else None
    is_ruled_out = config is not None and (config.algorithm == "ptt" or config.l1_squared > 0)
    has_discrete_side = not all(layout.continuous for layout in rbm.layouts)
    return rbm.is_restricted and has_discrete_side and not (is_ruled_out or rbm.is_full)


def check_samples(
    comparison: Comparison | None,
    state: TrainingState | None,
    *,
    may_temper: bool = False,
    cause: str | None = None,
) -> Iterator[str]:
    """The fault, with the fix of its `cause` if that is known. "ptt" is for an RBM on its own."""
    if not (fault := comparison and comparison.fault):
        return
    if state:
        cause = cause or likely_cause(state.config, state.n_updates)
    if not fault.is_of_modes:
        usual = "Lower the penalties, or raise the number of hidden units."
        usual += " Failing that, train with algorithm='ptt'." * may_temper
    elif may_temper:
        usual = "Train with algorithm='ptt'."
    else:
        usual = "Raise n_iter, or raise the penalty so that chains move more freely."
    yield f"{fault.text} {cause or usual}"


def check_penalty(machine: Machine, rows: np.ndarray, settings: object) -> Iterator[str]:
    """Only a penalty that the user chose. An "auto" one may well leave idle what is not needed."""
    chosen = {name: getattr(settings, name, 0) for name in ("l1", "l1_squared", "weight_decay")}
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
    return int(np.sum(fields.std(axis=0) < LEAST_INPUT))


def rough_gain(rbm: FittedRBM, data: Dataset, run: Run) -> float:
    """The mean log-likelihood of some rows, less that under independent columns."""
    key = fold(run.key, "score")
    with rbm.ladder(run.device) as ladder:
        machine, rows = ladder.machine, MonitoredRows(data, _MOST_ROWS, key)
        rows.fill(machine)
        log_z = ais_log_partition(ladder, _ROUGH_RUNGS[-1], 128, key).value
        ours, theirs = _beside_columns(rbm, machine, log_z).scores(rows)
    return run.group.broadcast(ours - theirs)


def _beside_columns(rbm: FittedRBM, machine: Machine, log_z: float) -> Baseline[MonitoredRows]:
    return independent_columns(
        rbm.layouts[0],
        rbm.trained.base(rbm.layouts[0]),
        lambda states: -np.asarray(machine.free_energy(machine.backend.states(states))) - log_z,
    )


def rough_log_partition(rbm: FittedRBM, machine: Machine, key: Key) -> float:
    """Cheap beside the run. A short AIS errs low, which flatters the model: few false alarms."""
    state = rbm.trained
    # Early stopping may have gone back from the last frozen model.
    if rbm.has_trajectory and np.array_equal(state.learner["frozen"], rbm.parameters.to_vector()):
        return float(state.learner["log_z"])
    if rbm.enumeration_cost <= 2**20:
        return exact_log_partition(machine).value
    # Chains that do not find a full covariance's far clusters by jumps would never get there.
    landmarks = find_landmarks(machine, state.learner.get("chains"), key) if rbm.is_full else None
    ladder = temperature_ladder(machine, state.base(rbm.layouts[0]), landmarks)
    return ais_log_partition(ladder, int(np.clip(state.n_updates // 50, 20, 500)), 32, key).value


def _stuck_units(machine: Machine, rows: MonitoredRows, config: TrainingConfig) -> str | None:
    if machine.hidden.layout.continuous:
        return None
    activity = np.asarray(machine.mean_h_from_v(machine.backend.states(rows.values)).mean(axis=0))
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
