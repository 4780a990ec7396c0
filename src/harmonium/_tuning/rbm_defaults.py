"""What "auto" resolves to. The values follow the data's size and statistics alone."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from harmonium._common.blocks import block_length
from harmonium._common.keys import generator
from harmonium._models.rbm.config import TrainingConfig
from harmonium._models.rbm.fitted import FittedRBM, TrainingState
from harmonium._models.rbm.training import starting_point
from harmonium._training.config import rate_factor
from harmonium._training.dataset import Dataset
from harmonium._tuning.auto import Auto, UpdateBudget, is_auto, resolve
from harmonium._tuning.search import affordable_updates
from harmonium._units.layout import FAMILIES, Layout

_BATCH_SIZE = 128
_CHEAP_MODEL = 2**15  # weights; such a model can afford chains that mix better
_RATES = {"rmsprop": 0.01, "adam": 0.01, "sgd": 0.2}
# Weight decay is a Gaussian prior on each weight, of this precision times the root of the width.
_PRIOR_PRECISION = 0.35
_MOST_OF_ERASING_DECAY = 0.2
# The squared L1 penalty: about the least that leaves motifs readable, plus a prior over the rows.
_READABLE_SPARSITY, _SPARSITY_PRIOR = 0.1, 350
_MOST_OF_ERASING_SPARSITY = 0.1
_FEW_PATTERNS = 50
_CHAIN_LIFETIME = 100  # updates
_ANNEALED_AGE = 60  # updates of a stream, for each update of a run that went to its end
FULL_RUN = UpdateBudget(90, 5000, 50_000)
_LONGER_WORK, _MOST_LONGER_EPOCHS = 1.5, 300
_BRIEF_RUN = UpdateBudget(30, 1000, 20_000)
# With a full covariance.
_MOST_CORRELATED = 300  # Gaussian columns, for "auto"; an update costs their cube
_TABLE_RUN = UpdateBudget(45, 1500, 10_000)
_TABLE_RATE, _TABLE_CHAINS = 0.035, 64
_TABLE_PRIOR, _FEW_ROWS = 0.15, 150


@dataclass(frozen=True, kw_only=True)
class RBMSettings:
    """See `RBM`."""

    n_components: int | Auto
    hidden: str
    covariance_type: str  # only "full" asks for that; see `covariance_for`
    algorithm: str
    n_gibbs_steps: int | Auto
    n_chains: int | Auto
    centered: bool
    optimizer: str
    learning_rate: float | Auto
    schedule: str
    momentum: float | Auto
    weight_decay: float | Auto
    l1: float | Auto
    l1_squared: float | Auto
    sparsity_target: float | Auto | None
    batch_size: int | Auto
    n_iter: int | Auto
    early_stopping: bool

    @property
    def hidden_layout(self) -> Layout:
        return Layout.uniform(self.hidden, self.width)

    @property
    def width(self) -> int:
        """The number of hidden units, unless trials choose another."""
        return int(resolve(self.n_components, 256))

    def span(self, data: Dataset) -> int:
        """Spins are twice as far apart as bits, so the same model has half the weights' size."""
        return (1 + (self.hidden == "spin")) * (
            1 + bool((data.rows.layout.families == "spin").all())
        )

    @property
    def may_be_full(self) -> bool:
        is_usual = self.hidden == "bernoulli" and self.algorithm in ("auto", "pcd")
        return is_usual and self.sparsity_target in ("auto", None)

    def is_full_on(self, layout: Layout) -> bool:
        return self.covariance_type == "full" and layout.continuous

    @property
    def is_sparse(self) -> bool:
        """Whether the squared L1 penalty takes the place of the others that are "auto"."""
        return bool(resolve(self.l1_squared, self.hidden == "drelu" and not self.is_textbook))

    @property
    def is_textbook(self) -> bool:
        """A bare number for the rate asks for the textbook algorithm, as in `BernoulliRBM`."""
        is_bare = is_auto(self.optimizer) and not is_auto(self.learning_rate)
        return is_bare and self.algorithm != "ptt"


def covariance_for(settings: RBMSettings, layout: Layout, *, is_image: bool) -> str:
    """For an RBM on its own. Within a deep model, "auto" is diagonal."""
    is_table = not is_image and 0 < len(layout.units_of("gaussian")) <= _MOST_CORRELATED
    is_ours = settings.may_be_full and not (settings.is_textbook or settings.is_sparse)
    return resolve(settings.covariance_type, "full" if is_table and is_ours else "diag")


def planned(settings: RBMSettings, data: Dataset, key: int, earlier: FittedRBM | None) -> FittedRBM:
    """The model at the start of a run, with every "auto" of the run resolved."""
    if settings.algorithm == "ptt":
        settings = _for_trajectory_tempering(settings, data)
    config = resolve_config(settings, data, data.n_observations, streaming=False)
    is_full = settings.is_full_on(data.rows.layout)
    n_epochs = (_TABLE_RUN if is_full else FULL_RUN).n_epochs(
        settings.n_iter, len(data), config.batch_size
    )
    state = TrainingState(key, data.means, data.n_observations, config, n_epochs)
    return starting_point(
        (data.rows.layout, settings.hidden_layout), state, earlier, is_full=is_full
    )


def resolve_config(
    settings: RBMSettings, data: Dataset, n_observations: float, *, streaming: bool
) -> TrainingConfig:
    if settings.is_full_on(data.rows.layout):
        settings = _for_full_covariance(settings, data, n_observations)
    textbook = settings.is_textbook
    tempered, width = settings.algorithm == "pt", data.rows.width
    optimizer = resolve(settings.optimizer, "sgd" if textbook else "rmsprop")
    momentum = resolve(settings.momentum, 0.9 if optimizer == "adam" else 0.0)
    batch_size = int(resolve(settings.batch_size, _BATCH_SIZE))

    rate = _RATES[optimizer] * rate_scale(optimizer, min(batch_size / _BATCH_SIZE, 1))
    rate /= settings.span(data) ** (2 if optimizer == "sgd" else 1)
    if optimizer != "adam":
        rate *= 1 - momentum
    n_steps = 10 if settings.width * width <= _CHEAP_MODEL else 5
    # Unbounded units feed back on the visible ones as the weights' largest singular value.
    feedback = math.sqrt(width) + math.sqrt(settings.width)
    if settings.hidden == "drelu" and not data.rows.layout.continuous:
        # Their own precisions hold that in check.
        rate, n_steps = rate * min(1.5, 60 / feedback), 5
    elif FAMILIES[settings.hidden].continuous:
        rate *= 0.3 * min(1, 10 / feedback)
    n_steps = 1 if textbook or tempered else n_steps
    penalised = is_auto(settings.weight_decay) and not (textbook or settings.is_sparse)
    decay = _weight_decay(data, n_observations, settings.span(data)) if penalised else 0.0
    is_ours = settings.is_sparse and is_auto(settings.l1_squared)
    l1_squared = _l1_squared(data, n_observations) if is_ours else 0.0
    sparsity = resolve(settings.sparsity_target, None)

    return TrainingConfig(
        algorithm=resolve(settings.algorithm, "pcd"),
        n_gibbs_steps=int(resolve(settings.n_gibbs_steps, n_steps)),
        n_chains=int(resolve(settings.n_chains, min(batch_size, 64 if tempered else 1024))),
        centered=bool(settings.centered),
        optimizer=optimizer,
        learning_rate=float(resolve(settings.learning_rate, rate)),
        schedule=resolve(settings.schedule, "constant" if textbook else "linear"),
        momentum=float(momentum),
        weight_decay=float(resolve(settings.weight_decay, decay)),
        l1=float(resolve(settings.l1, 0.0)),
        l1_squared=float(resolve(settings.l1_squared, l1_squared)),
        sparsity_target=sparsity and float(sparsity),
        batch_size=batch_size if streaming else min(batch_size, len(data)),
        jumps=not textbook,
        chain_lifetime=0 if textbook or tempered else _CHAIN_LIFETIME,
    )


def _for_full_covariance(
    settings: RBMSettings, data: Dataset, n_observations: float
) -> RBMSettings:
    if settings.is_textbook:
        return settings
    n_columns = len(data.rows.layout.sizes)
    if settings.optimizer != "sgd":
        share = min(resolve(settings.batch_size, _BATCH_SIZE) / _BATCH_SIZE, 1)
        rate = _TABLE_RATE * rate_scale("rmsprop", share) * min(1, math.sqrt(10 / n_columns))
        rate *= 1 if settings.optimizer == "adam" else 1 - resolve(settings.momentum, 0)
        optimizer = resolve(settings.optimizer, "rmsprop")
        settings = replace(
            settings, optimizer=optimizer, learning_rate=resolve(settings.learning_rate, rate)
        )
    # Few rows cannot show much beyond their covariance, so their prior is stronger.
    precision = _TABLE_PRIOR * n_columns * (1 + _FEW_ROWS / n_observations)
    return replace(
        settings,
        n_gibbs_steps=resolve(settings.n_gibbs_steps, 6),
        n_chains=resolve(settings.n_chains, _TABLE_CHAINS),
        schedule=resolve(settings.schedule, "cosine"),
        weight_decay=resolve(settings.weight_decay, float(f"{precision / n_observations:.2g}")),
    )


def _for_trajectory_tempering(settings: RBMSettings, data: Dataset) -> RBMSettings:
    """Its steps are whitened, so they can be far larger, and fewer. A cheap model gets more."""
    batch_size = resolve(settings.batch_size, 2 * _BATCH_SIZE)
    n_updates = int(2000 * np.clip(math.sqrt(2e5 / (data.rows.width * settings.width)), 1, 3))
    n_epochs = UpdateBudget(0, n_updates, n_updates).n_epochs(
        settings.n_iter, len(data), batch_size
    )
    return replace(
        settings,
        algorithm="ptt",
        n_gibbs_steps=resolve(settings.n_gibbs_steps, 5),
        n_chains=resolve(settings.n_chains, 2 * _BATCH_SIZE),
        centered=True,
        optimizer="sgd",
        learning_rate=resolve(settings.learning_rate, 1.0),
        momentum=0.0,
        batch_size=batch_size,
        n_iter=n_epochs,
    )


def lengthened(settings: RBMSettings, data: Dataset) -> RBMSettings:
    """For an RBM on its own. The likelihood goes on rising slowly, so a cheap one trains longer."""
    is_plain = settings.algorithm in ("auto", "pcd") and not settings.is_sparse
    is_plain &= not settings.is_full_on(data.rows.layout)
    if not (is_plain and is_auto(settings.n_iter)) or settings.is_textbook:
        return settings
    batch_size = resolve(settings.batch_size, _BATCH_SIZE)
    usual = FULL_RUN.n_epochs("auto", len(data), batch_size)
    n_updates = affordable_updates(data.rows.width * settings.width)
    affordable = int(_LONGER_WORK * n_updates / math.ceil(len(data) / batch_size))
    return replace(settings, n_iter=max(usual, min(affordable, 3 * usual, _MOST_LONGER_EPOCHS)))


def brief(settings: RBMSettings, n_rows: int) -> RBMSettings:
    """With fewer epochs: features and imputations are good long before the likelihood is."""
    batch_size = resolve(settings.batch_size, _BATCH_SIZE)
    return replace(settings, n_iter=_BRIEF_RUN.n_epochs(settings.n_iter, n_rows, batch_size))


def stream_schedule(
    config: TrainingConfig, age: int, n_annealed: int, batch_share: float
) -> Callable[[int], float]:
    """For a chunk of a stream that has had `age` updates, `n_annealed` of them in a whole run.

    A run ends at a rate of zero. At a stream's usual rate, its weights would be noisy again.
    """
    age, scale = age + _ANNEALED_AGE * n_annealed, rate_scale(config.optimizer, batch_share)
    return lambda step: rate_factor(config.schedule, age + step, None) * scale


def rate_scale(optimizer: str, batch_share: float) -> float:
    """How much to shrink the rate for a smaller batch, so that a row keeps its influence."""
    return batch_share if optimizer == "sgd" else math.sqrt(batch_share)


def _weight_decay(data: Dataset, n_observations: float, span: float) -> float:
    precision = _PRIOR_PRECISION * math.sqrt(data.rows.width) * span**2
    erasing = _strongest_pattern(data)[0] / 4  # a Bernoulli unit's variance is 1/4
    decay = min(precision / n_observations, _MOST_OF_ERASING_DECAY * erasing)
    return float(f"{decay * _novelty(data):.2g}")


def _l1_squared(data: Dataset, n_observations: float) -> float:
    n_effective = n_observations * data.effective_size / data.n_observations
    eigenvalue, direction = _strongest_pattern(data)
    share_of_units = (
        np.abs(direction).sum() ** 2 / (np.square(direction).sum() or 1) / len(direction)
    )
    erasing = eigenvalue / (share_of_units or 1)
    penalty = _READABLE_SPARSITY + _SPARSITY_PRIOR / n_effective
    return float(f"{min(penalty, _MOST_OF_ERASING_SPARSITY * erasing):.2g}")


def _novelty(data: Dataset) -> float:
    """Below 1 where a few patterns repeat, so that little is unseen and overfitting is no risk.

    The share of rows seen only once estimates the probability of a new pattern (Good 1953).
    """
    positions = data.pick(min(500, block_length(data.rows.width)), 0)
    counts: defaultdict[bytes, float] = defaultdict(float)
    for row, weight in zip(data.read_sample(positions), data.weights_at(positions), strict=True):
        counts[row.tobytes()] += weight
    seen_once = sum(count for count in counts.values() if count < 2) / sum(counts.values())
    return max(seen_once, min(len(counts) / _FEW_PATTERNS, 1))


def _strongest_pattern(data: Dataset) -> tuple[float, np.ndarray]:
    """The largest eigenvalue of the covariance between different columns, and its direction.

    Small weights grow at that times a hidden unit's variance, so a stronger penalty erases them
    all. This finds it by power iteration, without BLAS so that threads cannot change it.
    """
    positions = data.pick(min(500, block_length(data.rows.width)), 0)
    shares = data.weights_at(positions) / data.weights_at(positions).sum()
    values = data.with_means(data.read_sample(positions))
    values = values - np.einsum("r,ru->u", shares, values).astype(np.float32)
    values *= np.sqrt(shares, dtype=np.float32)[:, None]
    variances = np.square(values).sum(axis=0)
    direction = generator(0).standard_normal(len(variances), np.float32)
    for _ in range(12):
        direction /= np.sqrt(np.square(direction).sum()) or 1
        scores = np.einsum("ru,u->r", values, direction)
        excess = np.square(scores).sum() - (variances * direction**2).sum()
        direction = np.einsum("ru,r->u", values, scores)
    return max(float(excess), 0.0), direction
