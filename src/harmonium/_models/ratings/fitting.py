"""Training a recommender: the kind of units, the trials, then the run itself."""

from dataclasses import replace

import numpy as np

from harmonium._common.keys import fold
from harmonium._common.notices import warn
from harmonium._models.ratings.data import Ratings
from harmonium._models.ratings.fitted import FittedRatings
from harmonium._models.ratings.machine import SparseParameters
from harmonium._models.ratings.predictor import seen_in
from harmonium._models.ratings.problem import Problem, RatingsSettings
from harmonium._models.ratings.trials import check_trial, search
from harmonium._training.config import resolve
from harmonium._training.loop import Snapshot, train
from harmonium._training.run import Run

_MOST_LEVELS = 32
_FAR_OUT = 15  # standard deviations, which no rating on a scale reaches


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
    seen = seen_in(ratings)
    if settings.early_stopping and validation is None:
        ratings, validation = ratings.hold_out(fold(run.key, "hold out"))
    problem = Problem(settings, ratings, run.group)
    earlier = earlier if earlier and _can_go_on(earlier, problem) else None
    known = run.start or earlier
    trial = (known and known.trial) or search(problem, run)
    decay = float(resolve(settings.weight_decay, trial.prior / len(problem.rows)))
    picks = problem.picks(trial.penalty, run.key)
    factors = earlier.predictor.factors if earlier else None
    task = problem.task(trial, decay, run, validation, picks, factors)

    def result(snapshot: Snapshot[SparseParameters]) -> FittedRatings:
        """Users have also seen the items that were held out."""
        fitted = task.result(snapshot)
        return replace(fitted, predictor=replace(fitted.predictor, seen=seen))

    whole = replace(task, result=result, check=lambda _: check_trial(settings, trial))
    train(replace(whole, early_stopping=settings.early_stopping, title="training"), run)


def _can_go_on(earlier: FittedRatings, problem: Problem) -> bool:
    """Whether its weights still fit the units, and its trials still speak for the ratings."""
    predictor, trial = earlier.predictor, earlier.trial
    return (
        len(predictor.factors.hidden_bias) == problem.settings.n_components
        and len(predictor.representation.scale) == len(problem.representation.scale)
        and len(problem.ratings) < 2 * (trial.n_ratings if trial else 0)
    )
