"""The search: short trials on some of the rows, scored on the others.

A formula gives the first candidate, and it stands until another is clearly better.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from harmonium._training.run import F, Run

C = TypeVar("C")

STEP = 4.0  # the ratio between the values that are tried
FEWEST_HELD_OUT = 10  # with fewer, not even the noise of a lead is known
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 2000
_CLEAR_LEAD = 1.5  # standard errors
_PLANNED_TRIALS = 5
_SHARE = 0.15  # of the main fit's updates, which the search gets however costly they are
# The work that nobody minds waiting for. An update costs its number of weights plus the overhead.
_AFFORDABLE_WORK, _OVERHEAD = 1.5e9, 40_000


def affordable_updates(n_weights: int) -> float:
    return _AFFORDABLE_WORK / (n_weights + _OVERHEAD)


def count_held_out(n_rows: int) -> int:
    return min(int(_HELD_OUT_SHARE * n_rows), _MOST_HELD_OUT)


@contextmanager
def trial_runs(run: Run[F], key: int) -> Iterator[Callable[[], Run[F]]]:
    """Gives a maker of runs on the side. Ctrl-C leaves the user the first one's model."""
    models: list[F] = []

    def keep_first(model: F) -> None:
        models[:] = models or [model]

    try:
        yield lambda: replace(run.trial(key), publish=keep_first)
    except KeyboardInterrupt:
        if models:
            run.publish(models[0])
        raise


class Score(NamedTuple):
    """How a candidate did on each held-out row. Higher is better."""

    values: np.ndarray
    weights: np.ndarray | None = None
    error: float = 0.0  # the standard error of a term that all rows share, such as log Z
    figures: dict[str, float] | None = None  # for the user, in the terms of `score`

    @property
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    def beats(self, other: "Score") -> bool:
        """Clearly."""
        return self.mean - other.mean > self.margin(other)

    def margin(self, other: "Score") -> float:
        """The least lead that is clear. Both are of the same rows, so most of the noise cancels."""
        weights = np.ones(len(self.values)) if self.weights is None else self.weights
        lead = self.mean - other.mean
        of_rows = np.square(weights * (self.values - other.values - lead) / weights.sum()).sum()
        return _CLEAR_LEAD * math.sqrt(of_rows + self.error**2 + other.error**2)


class Budget(NamedTuple):
    n_trials: int
    n_updates: int  # of each

    @classmethod
    def beside(cls, n_updates: int, n_weights: int, longest: int) -> "Budget":
        """For a main fit of `n_updates`, where a trial gains nothing beyond `longest`.

        With more data or a larger model, the trials get shorter. They are never left out.
        """
        total = max(_SHARE * n_updates, affordable_updates(n_weights))
        each = max(1, int(min(longest, n_updates, total / _PLANNED_TRIALS)))
        return cls(max(int(total / each), _PLANNED_TRIALS), each)


class Search(Generic[C]):
    """Keeps the `best` candidate so far, until `n_trials` have been made.

    The checkpoint holds each score under its candidate's `repr`, so a resumed search retraces its
    steps without training.
    """

    def __init__(self, first: C, trial: Callable[[C], Score], n_trials: int, run: Run) -> None:
        self.best, self._trial, self._n_left, self._run = first, trial, n_trials, run
        self._scores: dict[str, Score] = {}

    def offer(self, candidate: C, *, clearly: bool = True) -> bool:
        """Gives whether it has become the best."""
        if candidate == self.best or self._n_left <= (repr(self.best) not in self._scores):
            return False
        incumbent, own = self.score(self.best), self.score(candidate)
        has_won = own.beats(incumbent) if clearly else own.mean > incumbent.mean
        self.keep(candidate if has_won else self.best)
        return has_won

    def keep(self, candidate: C) -> None:
        """Make it the best. If it has had a trial, the user is given that trial's figures."""
        self.best = candidate
        if repr(candidate) in self._scores:
            self._run.held_out.update(self.score(candidate).figures or {})

    def walk(
        self, scaled: Callable[[C, float], C], factors: Iterable[float] = (STEP, 1 / STEP)
    ) -> None:
        """Scale one setting for as long as that helps. A way is given up at its first loss."""
        start = self.best
        for factor in factors:
            while self.offer(scaled(self.best, factor)):
                pass
            if self.best != start:
                return

    def climb(self, candidates: Iterable[C]) -> None:
        """Go along values of which none is a formula's, so any gain counts. Stop at a loss."""
        for candidate in candidates:
            if not self.offer(candidate, clearly=False):
                return

    def score(self, candidate: C) -> Score:
        name, progress = repr(candidate), self._run.progress
        if name not in self._scores:
            self._n_left -= 1
            if name not in dict(progress.trials):
                score = self._run.group.broadcast(self._trial(candidate))
                progress.trials.append((name, tuple(score)))
                if self._run.save:
                    self._run.save(progress)
            self._scores[name] = Score(*dict(progress.trials)[name])
        return self._scores[name]
