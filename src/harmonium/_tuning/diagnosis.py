"""Comparing fresh samples of an RBM with rows of data."""

from dataclasses import dataclass
from textwrap import fill

import numpy as np
from scipy.spatial.distance import cdist

from harmonium._backends.device import Device
from harmonium._backends.numpy import NumpyBackend
from harmonium._common.blocks import BLOCK_CELLS
from harmonium._common.keys import Key, fold
from harmonium._models.rbm import scoring
from harmonium._models.rbm.drawing import draw_units
from harmonium._models.rbm.fitted import FittedRBM, TrainingState
from harmonium._training.dataset import Dataset
from harmonium._tuning import rbm_checks
from harmonium._tuning.checks import likely_cause
from harmonium._tuning.samples import FEWEST_ROWS, compare, has_enough_rows, shuffled_states
from harmonium._units.layer import Layer

_N_SAMPLES, _N_NEIGHBORS = 1000, 500
_N_REVERSE_ROWS = 64
_UNLIKE = 9  # times the squared error that the means of so few rows have by chance
_COPYING = 0.5  # `neighbor_ratio`
_LARGEST_REVERSE_GAP = 2.0  # nats, beyond two standard errors


@dataclass(frozen=True)
class Diagnosis:
    """How an RBM's samples compare with some rows.

    Attributes
    ----------
    problems : list of str
        Each names a fault and its fix. The list is empty for a sound model.
    gain : float
        The rows' mean log-likelihood less that under independent columns, in nats.
    gain_over_gaussian : float or None
        The same, where the Gaussian columns are one joint Gaussian; or None without them.
    mean_error : float
        The root mean square difference between the samples' and the rows' means. Gaussian columns
        are standardised.
    pair_correlation : float
        The correlation, over pairs of columns, between their covariance in samples and in rows.
    row_shares, sample_shares : list of float
        Of each k-means cell in the rows' principal directions.
    total_variation : float
        Between those shares.
    sampler_variation : float
        The same between two independent runs of the sampler.
    lost_variance : float
        The share of the correlation in the rows' principal directions that samples lack.
    neighbor_ratio : float or None
        The mean distance from a sample to its nearest row, over that from another row. Near 0, the
        model copies. It is None if the rows are mostly repeats of each other.
    n_erased : int
        Hidden units whose input hardly varies between rows.
    reverse_ais_gap : float or None
        The AIS log-likelihood less that of reverse AIS, in nats. It is None where log Z is exact.
    held_out_gap : float or None
        The training rows' log-likelihood less that of the validation rows, if `fit` had some.
    """

    problems: list[str]
    gain: float
    gain_over_gaussian: float | None
    mean_error: float
    pair_correlation: float
    row_shares: list[float]
    sample_shares: list[float]
    total_variation: float
    sampler_variation: float
    lost_variance: float
    neighbor_ratio: float | None
    n_erased: int
    reverse_ais_gap: float | None
    held_out_gap: float | None

    def __repr__(self) -> str:
        known = {name: x for name, x in vars(self).items() if name != "problems" and x is not None}
        lines = [
            f"{name:19}" + " ".join(f"{x:.3g}" for x in np.ravel(value))
            for name, value in known.items()
        ]
        problems = [fill(f"Problem: {x}", 100, subsequent_indent="  ") for x in self.problems]
        return "\n".join(lines + (problems or ["No problems found."]))


def diagnose(
    rbm: FittedRBM, settings: object, data: Dataset, device: Device, key: Key
) -> Diagnosis:
    if not has_enough_rows(data):
        raise ValueError(
            f"A diagnosis needs at least {FEWEST_ROWS} rows, of at most "
            f"{BLOCK_CELLS // FEWEST_ROWS:,} units. X has {len(data):,} of {data.rows.width:,}."
        )
    # The second run has a ladder of its own, as runs that shared one would share its errors.
    first, _ = draw_units(rbm, device, _N_SAMPLES, fold(key, 0))
    second, _ = draw_units(rbm.with_another_ladder(), device, _N_SAMPLES, fold(key, 1))
    log_z, visible = scoring.log_partition(rbm, device), rbm.layouts[0]
    with device.backend() as backend:
        machine = rbm.on(backend)
        rows = shuffled_states(data, machine, key)
        scores = -np.asarray(machine.free_energy(backend.states(rows))) - log_z.value
        problems = list(rbm_checks.check_penalty(machine, rows, settings))
        n_erased = rbm_checks.count_erased(machine, rows)
    comparison = compare(rows, [first, second], visible, rbm.n_patterns, key)
    cause, may_temper = _cause(rbm.training, rows), rbm_checks.could_temper(rbm)
    if not problems:
        problems += rbm_checks.check_samples(
            comparison, rbm.training, may_temper=may_temper, cause=cause
        )

    columns = Layer.on(NumpyBackend(), visible, data.base_field)
    gain = float(
        np.mean(scores + columns.self_energy(rows)) + columns.log_normalizer(columns.bias[None])[0]
    )
    of_gaussian = rbm_checks.gain_of_one_gaussian(rows[:, visible.units_of("gaussian")])
    if gain <= 0 and not problems and len(visible.sizes) > 1:  # one column is independent
        fix = "If they are new to it, it has overfitted: raise weight_decay. Else raise n_iter."
        problems.append(
            f"On these rows the model is no better than independent columns. {cause or fix}"
        )
    if of_gaussian is not None and gain < of_gaussian - rbm_checks.LARGEST_GAUSSIAN_LEAD:
        problems.append(
            f"One Gaussian fits these rows {of_gaussian - gain:.3g} nats better. "
            + rbm_checks.fix_for_correlations(rbm)
        )
    held_out_gap = rbm.history.get("free_energy_gap", [None])[-1]
    if held_out_gap is not None and held_out_gap > gain > 0:
        problems.append(
            f"Training rows score {held_out_gap:.3g} nats above validation rows, which is more "
            "than the model gains here. Raise weight_decay, or lower n_components."
        )
    if (ratio := _neighbor_ratio(rows, first)) is not None and ratio < _COPYING:
        problems.append(
            f"Samples are near-copies of these rows, at {ratio:.0%} of the distance between rows. "
            "Raise weight_decay, or lower n_components."
        )
    reverse_gap = None
    if log_z.method == "ais":
        gaps = scores[:_N_REVERSE_ROWS] - scoring.reverse_ais(rbm, device, rows[:_N_REVERSE_ROWS])
        reverse_gap = float(gaps.mean())
        if reverse_gap - 2 * gaps.std() / np.sqrt(len(gaps)) > _LARGEST_REVERSE_GAP:
            fix = "Train with algorithm='ptt', or raise" if may_temper else "Raise"
            problems.append(
                f"Reverse AIS is {reverse_gap:.1f} nats below AIS, so chains do not reach all "
                "rows, and score is uncertain. " + (cause or f"{fix} weight_decay.")
            )

    return Diagnosis(
        problems=problems,
        gain=gain,
        gain_over_gaussian=None if of_gaussian is None else gain - of_gaussian,
        neighbor_ratio=ratio,
        n_erased=n_erased,
        reverse_ais_gap=reverse_gap,
        held_out_gap=held_out_gap,
        **comparison.figures,
    )


def _cause(state: TrainingState | None, rows: np.ndarray) -> str | None:
    """The cause of any misfit, if the settings or the training rows explain it."""
    if state is None:
        return None
    difference = np.square(state.means - rows.mean(axis=0)).sum()
    are_unlike = difference > _UNLIKE * rows.var(axis=0).sum() / len(rows)
    unlike = "These rows differ from those it was trained on: train it on more that are like them."
    return likely_cause(state.config, state.n_updates) or (unlike if are_unlike else None)


def _neighbor_ratio(rows: np.ndarray, samples: np.ndarray) -> float | None:
    among_rows = cdist(rows[:_N_NEIGHBORS], rows)
    np.fill_diagonal(among_rows, np.inf)
    usual = among_rows.min(axis=1)
    if not np.median(usual):
        return None
    return float(cdist(samples[:_N_NEIGHBORS], rows).min(axis=1).mean() / usual.mean())
