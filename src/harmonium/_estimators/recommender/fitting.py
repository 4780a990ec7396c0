"""Setting up `fit`: the kind of units, the trials, the run and its checkpoint."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from harmonium._engine.keys import fold
from harmonium._engine.ratings.data import Ratings
from harmonium._engine.ratings.predictor import Predictor, seen_in
from harmonium._engine.training.loop import Position
from harmonium._estimators.checkpoint import Checkpoint, digest_of_arrays, digest_of_record
from harmonium._estimators.notices import warn
from harmonium._estimators.recommender import trials
from harmonium._estimators.recommender.job import Problem, RatingsJob
from harmonium._estimators.runtime import backend_for, key_from
from harmonium._estimators.settings import resolved
from harmonium._estimators.supervisor import History, Run, Supervisor
from harmonium._io.model_file import Record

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
    if visible == "softmax" and not 2 <= (n_levels := len(pd.unique(values))) <= _MOST_LEVELS:
        raise ValueError(
            f"visible='softmax' takes from 2 to {_MOST_LEVELS} different ratings, but there are "
            f"{n_levels:,}. Round them, or use visible='gaussian'."
        )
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


def fit(
    model: Any,
    visible: str,
    ratings: Ratings,
    validation: Ratings | None,
    callback: Callable[[Any], Any] | None,
    path: str | os.PathLike[str] | None,
) -> None:
    seen, checkpoint, standing, start = seen_in(ratings), None, {}, None
    if path is not None:
        ids = digest_of_record(model._encoding.record())
        checkpoint = Checkpoint(
            path, model, {"ratings": _digest(ratings) + ids, "X_val": _digest(validation)}
        )
        if record := checkpoint.read():
            model._set_state(record["state"])
            standing, start = record["run"], model._predictor.factors[:2]
    key = standing["key"] if standing else key_from(model.random_state)
    if model.early_stopping and validation is None:
        if len(ratings) < 2:
            raise ValueError("early_stopping cannot hold out part of 1 rating. Give X_val as well.")
        ratings, validation = trials.hold_out(ratings, fold(key, "hold out"))

    problem = Problem(model, visible, ratings)
    with backend_for(model) as backend:
        verdict = (
            trials.Verdict(**standing["verdict"])
            if standing
            else trials.search(model, problem, backend, fold(key, "trials"))
        )
        decay = resolved(model, "weight_decay", verdict.prior / len(problem.rows))
        ascent = problem.ascent(float(decay))

        def receive(predictor: Predictor, history: History) -> None:
            # With early stopping, users have also seen the items that were held out.
            model._set_fitted(
                replace(predictor, seen=seen), history, ascent.learning_rate, ascent.weight_decay
            )

        def write(progress: Record) -> None:
            assert checkpoint is not None
            state = {"progress": progress, "learner": job.learner.saved()}
            checkpoint.write({"key": key, "verdict": verdict._asdict(), **state})

        job = RatingsJob(problem, backend, ascent, key, receive, verdict.gain, validation)
        Supervisor(
            job,
            job.begin(start, standing.get("learner")),
            problem.n_epochs,
            Run.from_record(standing["progress"]) if standing else Run(Position(key)),
            model.history_ if standing else {},
            early_stopping=model.early_stopping,
            callback=callback and partial(callback, model),
            verbose=model.verbose,
            title="training",
        ).train(write if checkpoint else None)
    trials.warn_if_useless(model, verdict)


def _digest(ratings: Ratings | None) -> str:
    return "" if ratings is None else digest_of_arrays(ratings.users, ratings.items, ratings.values)
