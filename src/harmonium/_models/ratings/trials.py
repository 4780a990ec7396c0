"""Trial runs on nine tenths of the ratings, scored on the rest.

They choose the weight decay, say how far to trust the machine beside the biases, and show
whether it has learnt anything. Training error can do none of these: the machine sees its answers.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from harmonium._common.keys import fold
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.fitted import FittedRatings, TrialResult
from harmonium._models.ratings.predictor import Predictor
from harmonium._models.ratings.problem import USUAL, Problem, RatingsSettings
from harmonium._training.config import is_auto
from harmonium._training.loop import train
from harmonium._training.run import Run

_LEAST_RATINGS = 50  # with fewer, those held out would decide nothing
_STEP = 3.0  # between the priors that are tried
_MOST_TRIALS = 6
_SEARCH_WORK = 4_000_000  # cells and units, over one epoch of each trial
_MOST_GAIN = 3.0
_WARY_GAIN = 0.25  # for implicit feedback, where the machine lost to popularity
_CLEAR_LEAD = 1.5  # standard errors


def search(whole: Problem, run: Run[FittedRatings]) -> TrialResult:
    """Step the prior up, or else down, for as long as that helps."""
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

    def trial(prior: float) -> TrialResult:
        aside, decay = run.trial(key), prior / len(problem.rows)
        task = problem.task(TrialResult(prior), decay, aside)
        fitted = train(replace(task, title=f"trial of weight decay {decay:.2g}"), aside)
        return _judge(fitted.predictor, held_out, prior)

    n_left = min(_SEARCH_WORK // problem.work, _MOST_TRIALS) - 1 if is_free else 0
    tried = [trial(prior)]
    for _ in range(n_left):
        best = max(tried, key=_preference)
        if best is tried[-1] and (len(tried) == 1 or not best.shortfall):
            tried.append(trial(best.prior * _STEP))
        # A prior that is too strong leaves no weights, so the lead cannot point the way down.
        elif best is tried[0] or best.shortfall:
            tried.insert(0, trial(tried[0].prior / _STEP))
        else:
            break
    return max(tried, key=_preference)


def _preference(result: TrialResult) -> tuple[bool, float]:
    return not result.shortfall, result.lead


def _judge(predictor: Predictor, held_out: Ratings, prior: float) -> TrialResult:
    biases = replace(predictor, gain=0.0)
    if predictor.is_implicit:
        leads = predictor.ndcgs(held_out) - biases.ndcgs(held_out)
        if leads.mean() < 0:
            predictor = replace(predictor, gain=_WARY_GAIN)
    else:
        predictor = replace(predictor, gain=_best_gain(predictor, held_out))
        leads = biases.squared_errors(held_out) - predictor.squared_errors(held_out)
    result = TrialResult(prior, predictor.gain, float(leads.mean()))
    if result.lead > _CLEAR_LEAD * leads.std() / math.sqrt(len(leads)):
        return result
    ours, theirs = predictor.quality(held_out), biases.quality(held_out)
    metric = "NDCG@10" if predictor.is_implicit else "RMSE"
    return result._replace(shortfall=f"{metric} {ours:.3g} against {theirs:.3g}")


def _best_gain(predictor: Predictor, held_out: Ratings) -> float:
    """The slope of the biases' errors on the interactions, under a prior of N(1, 1)."""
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
