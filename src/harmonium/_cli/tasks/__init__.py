"""One adapter for each kind of model. It holds all that the commands do with that kind."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

import harmonium

if TYPE_CHECKING:
    from harmonium._cli.tasks.base import Task
    from harmonium._estimators.base import Estimator

T = TypeVar("T", bound="Task[Any]")

# By name, so that a command imports only the task that it runs.
_TASKS = {
    "RBM": "unsupervised:RBMTask",
    "BoltzmannMachine": "unsupervised:BoltzmannTask",
    "RBMImputer": "unsupervised:ImputerTask",
    "DBN": "unsupervised:DBNTask",
    "DBM": "unsupervised:DBMTask",
    "DeepAutoencoder": "unsupervised:FeatureTask",
    "ConvolutionalRBM": "unsupervised:ConvolutionTask",
    "ConditionalRBM": "series:SeriesTask",
    "RBMClassifier": "supervised:ClassifierTask",
    "DBNClassifier": "supervised:ClassifierTask",
    "DBNRegressor": "supervised:RegressorTask",
    "RBMRecommender": "ratings:RatingsTask",
    "RBMTopicModel": "topics:TopicsTask",
}


def task_of(model: "Estimator", path: Path) -> "Task[Any]":
    return resolve_name(f"{__name__}.{_TASKS[type(model).__name__]}")(model, path)


def load(path: Path) -> "Task[Any]":
    return task_of(harmonium.load(path), path)


def load_as(kind: type[T], path: Path, action: str) -> T:
    """For a command that only one kind of task has. Any other cannot do this `action`."""
    task = load(path)
    if not isinstance(task, kind):
        raise task.cannot(action)
    return task
