"""Choosing a recommender's settings, and checking it, by trial runs on nine tenths of the ratings.

They choose the weight decay and EASE's penalty, say how far to trust the RBM beside the baselines,
and show whether it has learnt anything. Training error can do none of these, as the RBM sees the
ratings that it predicts.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, cast

import numpy as np

from harmonium._baselines.ease import EASE
from harmonium._common.keys import Key, fold
from harmonium._common.limits import check_weights
from harmonium._common.linalg import blas_threads
from harmonium._common.notices import warn
from harmonium._common.process_group import ProcessGroup
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.fitted import FittedRatings, TrialResult
from harmonium._models.ratings.model import SparseParameters
from harmonium._models.ratings.predictor import Predictor
from harmonium._models.ratings.ranking import ndcgs, quality
from harmonium._models.ratings.training import VALIDATED_USERS, TrainingSet
from harmonium._training.config import OptimizerConfig
from harmonium._training.loop import Snapshot, train
from harmonium._training.run import Run
from harmonium._tuning.auto import Auto, UpdateBudget, is_auto, resolve
from harmonium._tuning.checks import Baseline, check_baseline
from harmonium._tuning.search import Score, Search


@dataclass(frozen=True, kw_only=True)
class RatingsSettings:
    """See `RBMRecommender`."""

    n_components: int
    visible: str
    n_iter: int | Auto
    learning_rate: float | Auto
    weight_decay: float | Auto
    early_stopping: bool


class _Usual(NamedTuple):
    learning_rate: float
    prior: float  # the precision of the weights' prior, from which the trials start


_USUAL = {
    "gaussian": _Usual(0.002, 100.0),
    "softmax": _Usual(0.005, 10.0),
    "implicit": _Usual(0.01, 20.0),
}

_MOST_LEVELS = 32
_FAR_OUT = 15  # standard deviations, which no rating on a scale reaches
_BATCHES = (10, 100)  # in an epoch
_LEAST_BATCH_CELLS = 10_000
_RUN = UpdateBudget(0, 300, 300, fewest_epochs=15)
_PARTIAL_FIT_SHARE = 1 / 3  # of the epochs
_MOST_EASE_WEIGHTS = 2**26

_LEAST_RATINGS = 50  # with fewer, those held out would decide nothing
_STEP = 3.0  # between the priors that are tried
_MOST_TRIALS = 6
_SEARCH_WORK = 4_000_000  # cells and units, over one epoch of each trial
_MOST_GAIN = 3.0
_DAMPED_GAIN = 0.25  # for implicit feedback, where the RBM lost to popularity
_USUAL_PENALTY = 300.0
_PENALTY_STEPS = (0, -1, 1, -2, 2, -3, 4)  # powers of `_STEP`; of equals, the first is taken
_BLENDS = (0.25, 1.0, 0.0)


def resolve_visible(visible: str, values: np.ndarray | None) -> str:
    if values is None:
        if visible in ("gaussian", "softmax"):
            raise ValueError(
                f"visible={visible!r} needs ratings, but the rows have only users and items. "
                "Add the ratings, or leave visible at 'auto' for implicit feedback."
            )
        return "implicit"
    if visible != "auto":
        return visible
    if values.min() == values.max() > 0:
        return "implicit"
    farthest = values[np.abs(values - values.mean()).argmax()]
    if np.ptp(values) and abs(farthest - values.mean()) > _FAR_OUT * values.std():
        warn(
            f"The rating {farthest:g} is far from the others, whose median is "
            f"{np.median(values):g}. Remove it if it is a mistake or stands for 'unrated'. If "
            "these are counts, such as plays, use visible='implicit' (--visible implicit)."
        )
    return "gaussian"


def _check_levels(values: np.ndarray) -> None:
    if not 2 <= (n_levels := len(np.unique(values))) <= _MOST_LEVELS:
        raise ValueError(
            f"visible='softmax' takes from 2 to {_MOST_LEVELS} different ratings, but there are "
            f"{n_levels:,}. Round them, or use visible='gaussian'."
        )


def fit_ratings(
    settings: RatingsSettings,
    ratings: Ratings,
    validation: Ratings | None,
    run: Run[FittedRatings],
    earlier: FittedRatings | None = None,
) -> None:
    """`earlier` is a model of some of the ratings, with their users and items numbered alike."""
    if settings.visible == "softmax":
        _check_levels(ratings.values)
    seen = ratings.matrix()
    if settings.early_stopping and validation is None:
        ratings, validation = ratings.hold_out(fold(run.key, "hold out"))
    data = _training_set(settings, ratings, run.group)
    earlier = earlier if earlier and _can_go_on(earlier, settings, data) else None
    known = run.start or earlier
    trial = (known and known.trial) or _search(settings, data, run)

    config, n_epochs = _resolved(
        settings, data, float(resolve(settings.weight_decay, trial.prior / len(data.rows)))
    )
    n_updates = n_epochs * math.ceil(len(data.rows) / config.batch_size)
    n_epochs = math.ceil(n_epochs * _PARTIAL_FIT_SHARE) if earlier else n_epochs
    ease = _fit_ease(settings, data, trial.penalty, run.key)
    factors = known.predictor.factors if known else None
    start = data.initial_parameters(settings.n_components, run.key, factors)
    task = data.task(
        start, config, n_epochs, run, validation, gain=trial.gain, ease=ease, blend=trial.blend
    )

    def result(snapshot: Snapshot[SparseParameters]) -> FittedRatings:
        """Users have also seen the items that were held out."""
        fitted = task.result(snapshot)
        return replace(fitted, predictor=replace(fitted.predictor, seen=seen), trial=trial)

    whole = replace(task, result=result, check=lambda _: _check(settings, trial, config, n_updates))
    train(replace(whole, early_stopping=settings.early_stopping, title="training"), run)


def _training_set(settings: RatingsSettings, ratings: Ratings, group: ProcessGroup) -> TrainingSet:
    data = TrainingSet(ratings, settings.visible, group)
    check_weights((data.rows.width + len(data.rows)) * settings.n_components, bytes_a_weight=12)
    return data


def _can_go_on(earlier: FittedRatings, settings: RatingsSettings, data: TrainingSet) -> bool:
    """Whether its weights still fit, and the ratings have not doubled since its trials."""
    predictor, trial = earlier.predictor, earlier.trial
    return (
        len(predictor.factors.hidden_bias) == settings.n_components
        and len(predictor.representation.scale) == len(data.representation.scale)
        and len(data.ratings) < 2 * (trial.n_ratings if trial else 0)
    )


def _batch_size(data: TrainingSet) -> int:
    """An update visits every weight, so a batch should hold more cells than there are units."""
    n_batches = data.rows.n_cells // max(2 * data.rows.width, _LEAST_BATCH_CELLS)
    return math.ceil(len(data.rows) / np.clip(n_batches, *_BATCHES))


def _resolved(
    settings: RatingsSettings, data: TrainingSet, weight_decay: float
) -> tuple[OptimizerConfig, int]:
    """The optimiser, and the number of epochs."""
    usual_rate = _USUAL[settings.visible].learning_rate
    config = OptimizerConfig(
        optimizer="adam",
        learning_rate=float(resolve(settings.learning_rate, usual_rate)),
        schedule="linear",
        momentum=0.9,
        weight_decay=weight_decay,
        batch_size=_batch_size(data),
        centered=False,
        epsilon=1e-8,
    )
    return config, _RUN.n_epochs(settings.n_iter, len(data.rows), config.batch_size)


def _fit_ease(settings: RatingsSettings, data: TrainingSet, penalty: float, key: Key) -> EASE:
    n_hidden, n_items = settings.n_components, data.ratings.shape[1]
    rank = np.clip(_MOST_EASE_WEIGHTS // n_items, n_hidden, 4 * n_hidden)
    return EASE.fit(data.matrix, int(rank), penalty, fold(key, "picks"))


def _search(settings: RatingsSettings, whole: TrainingSet, run: Run[FittedRatings]) -> TrialResult:
    key = fold(run.key, "trials")
    is_free = is_auto(settings.weight_decay)
    usual = _USUAL[settings.visible].prior
    prior = usual if is_free else float(settings.weight_decay) * len(whole.rows)
    if len(whole.ratings) < _LEAST_RATINGS:
        return TrialResult(prior / _STEP**3 if is_free else prior)
    kept, held_out = whole.ratings.hold_out(fold(key, "hold out"))
    data = _training_set(settings, kept, run.group)
    held_out = data.to_validate_on(held_out, fold(key, "users"))
    prior, rbm = _search_prior(settings, data, held_out, prior, replace(run, key=key))

    ease = _fit_ease(settings, data, _USUAL_PENALTY, key)
    wanted = held_out.of_some_users(VALIDATED_USERS, fold(key, "users"))
    wanted = replace(wanted, values=np.interp(wanted.values, ease.levels, ease.ranks))
    predictor = _search_ease(rbm, ease, wanted)
    ours, theirs = _score(predictor, held_out), _score(_biases_of(rbm), held_out)
    figures = abs(ours.mean), abs(theirs.mean), ours.margin(theirs)
    run.held_out.update({"ndcg": ours.mean} if data.is_implicit else {"rmse": figures[0] ** 0.5})
    penalty = cast(EASE, predictor.ease).penalty
    return TrialResult(prior, rbm.gain, penalty, predictor.blend, len(whole.ratings), figures)


def _search_prior(
    settings: RatingsSettings,
    data: TrainingSet,
    held_out: Ratings,
    usual: float,
    run: Run[FittedRatings],
) -> tuple[float, Predictor]:
    """Trials run to the end, since the gain is measured on the best of them."""

    @cache
    def trained(prior: float) -> Predictor:
        aside, decay = run.trial(run.key), prior / len(data.rows)
        start = data.initial_parameters(settings.n_components, aside.key)
        task = data.task(start, *_resolved(settings, data, decay), aside)
        fitted = train(replace(task, title=f"trial of weight decay {decay:.2g}"), aside)
        return replace(fitted.predictor, gain=_best_gain(fitted.predictor, held_out))

    work = data.rows.n_cells + math.ceil(len(data.rows) / _batch_size(data)) * data.rows.width
    n_trials = min(_SEARCH_WORK // work, _MOST_TRIALS) if is_auto(settings.weight_decay) else 0
    search = Search(usual, lambda prior: _score(trained(prior), held_out), n_trials, run)
    powers = range(1, _MOST_TRIALS)
    search.climb(usual * _STEP**power for power in powers)
    if search.best == usual:
        search.climb(usual / _STEP**power for power in powers)
    # Priors that are too strong all erase the weights and score alike, so try weaker ones.
    biases = _score(_biases_of(trained(search.best)), held_out)
    for power in powers:
        if not search.score(search.best).beats(biases):
            search.offer(usual / _STEP**power, clearly=False)
    return search.best, trained(search.best)


def _search_ease(rbm: Predictor, ease: EASE, wanted: Ratings) -> Predictor:
    """The penalty, then the blend. Neither needs training again."""

    def mean_ndcg(predictor: Predictor) -> float:
        return float(ndcgs(predictor, wanted).mean())

    def with_penalty(steps: int) -> Predictor:
        scaled = replace(ease, penalty=ease.penalty * _STEP**steps)
        return replace(rbm, ease=scaled, blend=_BLENDS[0])

    with blas_threads(1):
        best = max(map(with_penalty, _PENALTY_STEPS), key=mean_ndcg)
        return max((replace(best, blend=blend) for blend in _BLENDS), key=mean_ndcg)


def _score(predictor: Predictor, held_out: Ratings) -> Score:
    if predictor.is_implicit:
        return Score(ndcgs(predictor, held_out))
    return Score(-predictor.squared_errors(held_out))


def _biases_of(predictor: Predictor) -> Predictor:
    return replace(predictor, gain=0.0, ease=None)


def _best_gain(predictor: Predictor, held_out: Ratings) -> float:
    """The slope of the biases' errors on the interactions, under a prior of N(1, 1)."""
    if predictor.is_implicit:
        has_lost = quality(predictor, held_out) < quality(replace(predictor, gain=0.0), held_out)
        return _DAMPED_GAIN if has_lost else 1.0
    biases, pairs = predictor.representation.biases, (held_out.users, held_out.items)
    errors = (held_out.values - biases.at(*pairs)) / biases.spread
    interactions = predictor.interaction(*pairs) / biases.spread
    slope = ((interactions * errors).sum() + 1) / (np.square(interactions).sum() + 1)
    return float(np.clip(slope, 0, _MOST_GAIN))


def _check(
    settings: RatingsSettings, trial: TrialResult, config: OptimizerConfig, n_updates: int
) -> Iterator[str]:
    if not trial.figures:
        return
    (ours, theirs, margin), is_implicit = trial.figures, settings.visible == "implicit"
    baseline: Baseline[None] = Baseline(
        "popularity" if is_implicit else "user and item biases",
        f"in {'NDCG@10' if is_implicit else 'squared error'} on ratings held out of a trial",
        lambda _: (ours, theirs),
        "Users and items may have too few ratings each, or the columns may be out of order.",
        least_gain=margin / (theirs or 1),
        higher_is_better=is_implicit,
    )
    decay = settings.weight_decay
    for problem in check_baseline(baseline, None, None, config, n_updates):
        yield problem if is_auto(decay) else f"{problem} Leave weight_decay={decay:g} at 'auto'."
