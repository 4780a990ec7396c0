"""Trial runs on nine tenths of the ratings, scored on the rest.

They choose the weight decay, say how far to trust the machine's departure from the biases, and show
whether it has learnt anything. Training error can do none of these: the machine sees its answers.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from harmonium._engine.backends.protocol import Backend
from harmonium._engine.keys import Key, fold
from harmonium._engine.ratings.data import Ratings
from harmonium._engine.ratings.predictor import Predictor
from harmonium._engine.training.loop import Position
from harmonium._estimators.notices import warn
from harmonium._estimators.recommender.job import USUAL, Problem, RatingsJob, quality
from harmonium._estimators.settings import is_auto
from harmonium._estimators.supervisor import Run, Supervisor

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.1, 50_000
_LEAST_RATINGS = 50  # with fewer, those held out would decide nothing
_STEP = 3.0  # between the priors that are tried
_MOST_TRIALS = 6
_SEARCH_WORK = 4_000_000  # cells and units, over one epoch of each trial
_MOST_GAIN = 3.0
_WARY_GAIN = 0.25  # for implicit feedback, where the machine lost to popularity
_CLEAR_LEAD = 1.5  # standard errors


class Verdict(NamedTuple):
    prior: float  # the weight decay, times the number of rows
    gain: float = 1.0
    merit: float = 0.0
    shortfall: str = ""  # the figures, if the model is not clearly better than its biases


def hold_out(ratings: Ratings, key: Key) -> tuple[Ratings, Ratings]:
    return ratings.split(int(np.clip(_HELD_OUT_SHARE * len(ratings), 1, _MOST_HELD_OUT)), key)


def search(model: Any, whole: Problem, backend: Backend, key: Key) -> Verdict:
    """Step the prior up, or else down, for as long as that helps."""
    is_free, name = is_auto(model.weight_decay), whole.form.name
    prior = USUAL[name].prior if is_free else model.weight_decay * len(whole.rows)
    if len(whole.ratings) < _LEAST_RATINGS:
        return Verdict(prior / _STEP**3 if is_free else prior)
    kept, held_out = hold_out(whole.ratings, fold(key, "hold out"))
    problem = Problem(model, name, kept)
    held_out = problem.to_validate_on(held_out, fold(key, "users"))

    def trial(prior: float) -> Verdict:
        return _judge(_trained(model, problem, prior, backend, key), held_out, prior)

    n_left = min(_SEARCH_WORK // problem.work, _MOST_TRIALS) - 1 if is_free else 0
    tried = [trial(prior)]
    for _ in range(n_left):
        best = max(tried, key=_preference)
        if best is tried[-1] and (len(tried) == 1 or not best.shortfall):
            tried.append(trial(best.prior * _STEP))
        # A prior that is too strong leaves no weights at all, so merit cannot point the way down.
        elif best is tried[0] or best.shortfall:
            tried.insert(0, trial(tried[0].prior / _STEP))
        else:
            break
    return max(tried, key=_preference)


def _preference(verdict: Verdict) -> tuple[bool, float]:
    return not verdict.shortfall, verdict.merit


def _trained(model: Any, problem: Problem, prior: float, backend: Backend, key: Key) -> Predictor:
    results: list[Predictor] = []
    ascent = problem.ascent(prior / len(problem.rows))
    job = RatingsJob(problem, backend, ascent, key, lambda predictor, _: results.append(predictor))
    title = f"trial of weight decay {ascent.weight_decay:.2g}"
    run = Run(Position(key))
    Supervisor(
        job, job.begin(), problem.n_epochs, run, {}, verbose=model.verbose, title=title
    ).train()
    return results[-1]


def _judge(predictor: Predictor, held_out: Ratings, prior: float) -> Verdict:
    biases = replace(predictor, gain=0.0)
    if predictor.is_implicit:
        leads = predictor.ndcgs(held_out) - biases.ndcgs(held_out)
        if leads.mean() < 0:
            predictor = replace(predictor, gain=_WARY_GAIN)
    else:
        predictor = replace(predictor, gain=_best_gain(predictor, held_out))
        leads = biases.squared_errors(held_out) - predictor.squared_errors(held_out)
    verdict = Verdict(prior, predictor.gain, float(leads.mean()))
    if verdict.merit > _CLEAR_LEAD * leads.std() / math.sqrt(len(leads)):
        return verdict
    ours, theirs = quality(predictor, held_out), quality(biases, held_out)
    metric = "NDCG@10" if predictor.is_implicit else "RMSE"
    return verdict._replace(shortfall=f"{metric} {ours:.3g} against {theirs:.3g}")


def _best_gain(predictor: Predictor, held_out: Ratings) -> float:
    """The slope of the biases' errors on the departures, under a prior of N(1, 1)."""
    biases, pairs = predictor.form.biases, (held_out.users, held_out.items)
    errors = (held_out.values - biases.at(*pairs)) / biases.spread
    departures = predictor.departure(*pairs) / biases.spread
    slope = ((departures * errors).sum() + 1) / (np.square(departures).sum() + 1)
    return float(np.clip(slope, 0, _MOST_GAIN))


def warn_if_useless(model: Any, verdict: Verdict) -> None:
    if not verdict.shortfall:
        return
    rival = "popularity" if model.visible_ == "implicit" else "user and item biases"
    chosen = [
        f"{name}={getattr(model, name):g}"
        for name in ("learning_rate", "weight_decay", "n_iter")
        if not is_auto(getattr(model, name))
    ]
    cause = (
        f"Leave {' and '.join(chosen)} at 'auto', or give more ratings."
        if chosen
        else "Users and items may have too few ratings each, or the columns may be out of order."
    )
    warn(
        f"On ratings held out of a trial run, the model is not clearly better than {rival} "
        f"({verdict.shortfall}). {cause}",
        ConvergenceWarning,
    )
