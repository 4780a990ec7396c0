"""The check after training: does the model beat a simple baseline, and if not, why?"""

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from harmonium._training.config import OptimizerConfig, rate_too_high

R = TypeVar("R")

FEW_UPDATES = 300
_USUAL_RATES = {"sgd": (3e-3, 0.5), "rmsprop": (3e-4, 0.05), "adam": (3e-4, 0.05)}


class Baseline(NamedTuple, Generic[R]):
    """The simplest thing that a user could have instead of the model."""

    name: str
    unit: str  # of the scores, such as "nats a row"
    scores: Callable[[R], tuple[float, float]]  # the model's and its own
    other_cause: str  # to name for a tie on training rows, if the settings look sound
    least_gain: float = 0.002  # as a share of the baseline's score
    is_excused: Callable[[R], bool] = lambda _: False  # whether the scores mislead on these rows
    higher_is_better: bool = True


def check_baseline(
    baseline: Baseline[R], train: R, validation: R | None, config: OptimizerConfig, n_updates: int
) -> Iterator[str]:
    """At most one problem, with its likely cause."""
    if gap := shortfall(baseline, train):
        yield f"The model {gap}. {likely_cause(config, n_updates) or baseline.other_cause}"
    elif validation is not None and (gap := shortfall(baseline, validation)):
        yield (
            f"On validation rows the model {gap}. It has overfitted: raise weight_decay from "
            f"{config.weight_decay:.2g}."
        )


def shortfall(baseline: Baseline[R], rows: R) -> str | None:
    ours, theirs = baseline.scores(rows)
    lead = ours - theirs if baseline.higher_is_better else theirs - ours
    if lead > baseline.least_gain * abs(theirs) or baseline.is_excused(rows):
        return None
    figures = f"about {ours:.4g} {baseline.unit}, against {theirs:.4g}"
    return f"is no better than {baseline.name} ({figures})"


def likely_cause(config: OptimizerConfig, n_updates: int) -> str | None:
    """The setting that most likely spoilt a run, and its fix."""
    (lowest, highest), rate = _USUAL_RATES[config.optimizer], config.learning_rate
    algorithm = getattr(config, "algorithm", None)
    effective_rate = rate / (1 - config.momentum * (config.optimizer != "adam"))
    if algorithm == "cd" and n_updates >= FEW_UPDATES and lowest <= rate <= highest:
        return (
            "With algorithm='cd', chains never go far from the rows, so the model is wrong "
            "elsewhere: use algorithm='pcd', with learning_rate and momentum at 'auto'."
        )
    if algorithm != "ptt" and effective_rate > highest:
        return rate_too_high(config)
    if rate < lowest:
        return f"learning_rate={rate:g} is probably too low: leave it at 'auto'."
    if n_updates < FEW_UPDATES:
        return f"It had only {n_updates} updates: raise n_iter, or leave it at 'auto'."
    if config.schedule == "constant":
        return f"A constant learning_rate={rate:g} leaves the weights noisy: leave it at 'auto'."
    return None
