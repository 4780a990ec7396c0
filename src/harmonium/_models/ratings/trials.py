"""Trial runs on nine tenths of the ratings, scored on the rest.

They choose the weight decay and the penalty of the picks, say how far to trust the machine beside
the biases, and show whether it has learnt anything. Training error can do none of these: the
machine sees its answers.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np

from harmonium._common.keys import fold
from harmonium._common.linalg import blas_threads
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.fitted import FittedRatings, TrialResult
from harmonium._models.ratings.picks import Picks
from harmonium._models.ratings.predictor import Predictor
from harmonium._models.ratings.problem import USUAL, VALIDATED_USERS, Problem, RatingsSettings
from harmonium._models.ratings.ranking import ndcgs, quality
from harmonium._training.config import is_auto
from harmonium._training.loop import train
from harmonium._training.run import Run

_LEAST_RATINGS = 50  # with fewer, those held out would decide nothing
_STEP = 3.0  # between the priors that are tried
_MOST_TRIALS = 6
_SEARCH_WORK = 4_000_000  # cells and units, over one epoch of each trial
_MOST_GAIN = 3.0
_WARY_GAIN = 0.25  # for implicit feedback, where the machine lost to popularity
_USUAL_PENALTY = 300.0
_PENALTY_STEPS = (0, -1, 1, -2, 2, -3, 4)  # powers of `_STEP`; of equals, the first is taken
_BLENDS = (0.25, 1.0, 0.0)
_CLEAR_LEAD = 1.5  # standard errors


def search(whole: Problem, run: Run[FittedRatings]) -> TrialResult:
    settings, key = whole.settings, fold(run.key, "trials")
    is_free = is_auto(settings.weight_decay)
    prior = (
        USUAL[settings.visible].prior if is_free else float(settings.weight_decay) * len(whole.rows)
    )
    if len(whole.ratings) < _LEAST_RATINGS:
        return TrialResult(prior / _STEP**3 if is_free else prior)
    kept, held_out = whole.ratings.hold_out(fold(key, "hold out"))
    problem = Problem(settings, kept, run.group)
    held_out = problem.to_validate_on(held_out, fold(key, "users"))
    result, machine = _search_prior(problem, held_out, prior, run.trial(key))

    picks = problem.picks(_USUAL_PENALTY, key)
    wanted = held_out.of_some_users(VALIDATED_USERS, fold(key, "users"))
    wanted = replace(wanted, values=np.interp(wanted.values, picks.levels, picks.likings))
    predictor = _search_picks(machine, picks, wanted)
    if predictor.is_implicit:
        result = _judged(result, predictor, held_out)
    penalty = cast(Picks, predictor.picks).penalty
    return result._replace(penalty=penalty, blend=predictor.blend, n_ratings=len(whole.ratings))


def _search_prior(
    problem: Problem, held_out: Ratings, prior: float, run: Run[FittedRatings]
) -> tuple[TrialResult, Predictor]:
    """Step it up, or else down, for as long as that helps."""

    def trial(prior: float) -> tuple[TrialResult, Predictor]:
        aside, decay = run.trial(run.key), prior / len(problem.rows)
        task = problem.task(TrialResult(prior), decay, aside)
        fitted = train(replace(task, title=f"trial of weight decay {decay:.2g}"), aside)
        predictor = replace(fitted.predictor, gain=_best_gain(fitted.predictor, held_out))
        return _judged(TrialResult(prior, predictor.gain), predictor, held_out), predictor

    is_free = is_auto(problem.settings.weight_decay)
    best, lowest, highest = trial(prior), prior, prior
    for _ in range(min(_SEARCH_WORK // problem.work, _MOST_TRIALS) - 1 if is_free else 0):
        result = best[0]
        if result.prior == highest and (lowest == highest or not result.shortfall):
            prior = highest = highest * _STEP
        # A prior that is too strong leaves no weights, so the lead cannot point the way down.
        elif result.prior == lowest or result.shortfall:
            prior = lowest = lowest / _STEP
        else:
            break
        best = max(best, trial(prior), key=lambda tried: _preference(tried[0]))
    return best


def _search_picks(machine: Predictor, picks: Picks, wanted: Ratings) -> Predictor:
    """The penalty, then the blend. Neither needs training again."""

    def merit(predictor: Predictor) -> float:
        return float(ndcgs(predictor, wanted).mean())

    def with_penalty(steps: int) -> Predictor:
        return replace(machine, picks=replace(picks, penalty=picks.penalty * _STEP**steps))

    with blas_threads(1):
        best = max(map(with_penalty, _PENALTY_STEPS), key=merit)
        return max((replace(best, blend=blend) for blend in _BLENDS), key=merit)


def _preference(result: TrialResult) -> tuple[bool, float]:
    return not result.shortfall, result.lead


def _judged(result: TrialResult, predictor: Predictor, held_out: Ratings) -> TrialResult:
    """With the lead of `predictor` over the biases alone."""
    biases = replace(predictor, gain=0.0, picks=None)
    if predictor.is_implicit:
        leads = ndcgs(predictor, held_out) - ndcgs(biases, held_out)
    else:
        leads = biases.squared_errors(held_out) - predictor.squared_errors(held_out)
    result = result._replace(lead=float(leads.mean()), shortfall="")
    if result.lead > _CLEAR_LEAD * leads.std() / math.sqrt(len(leads)):
        return result
    ours, theirs = quality(predictor, held_out), quality(biases, held_out)
    metric = "NDCG@10" if predictor.is_implicit else "RMSE"
    return result._replace(shortfall=f"{metric} {ours:.3g} against {theirs:.3g}")


def _best_gain(predictor: Predictor, held_out: Ratings) -> float:
    """The slope of the biases' errors on the interactions, under a prior of N(1, 1)."""
    if predictor.is_implicit:
        has_lost = quality(predictor, held_out) < quality(replace(predictor, gain=0.0), held_out)
        return _WARY_GAIN if has_lost else 1.0
    biases, pairs = predictor.representation.biases, (held_out.users, held_out.items)
    errors = (held_out.values - biases.at(*pairs)) / biases.spread
    interactions = predictor.interaction(*pairs) / biases.spread
    slope = ((interactions * errors).sum() + 1) / (np.square(interactions).sum() + 1)
    return float(np.clip(slope, 0, _MOST_GAIN))


def check_trial(settings: RatingsSettings, trial: TrialResult) -> Iterator[str]:
    if not trial.shortfall:
        return
    rival = "popularity" if settings.visible == "implicit" else "user and item biases"
    chosen = [
        f"{name}={getattr(settings, name):g}"
        for name in ("learning_rate", "weight_decay", "n_iter")
        if not is_auto(getattr(settings, name))
    ]
    cause = (
        f"Leave {' and '.join(chosen)} at 'auto', or give more ratings."
        if chosen
        else "Users and items may have too few ratings each, or the columns may be out of order."
    )
    yield (
        f"On ratings held out of a trial run, the model is not clearly better than {rival} "
        f"({trial.shortfall}). {cause}"
    )
