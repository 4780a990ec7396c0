"""One adapter for each kind of model. It holds all that the commands do with that kind."""

from pathlib import Path
from typing import Any, TypeVar

import harmonium
from harmonium._cli.tasks.base import Task
from harmonium._cli.tasks.ratings import RatingsTask
from harmonium._cli.tasks.series import SeriesTask
from harmonium._cli.tasks.supervised import ClassifierTask, DBNClassifierTask, RegressorTask
from harmonium._cli.tasks.topics import TopicsTask
from harmonium._cli.tasks.unsupervised import (
    ConvolutionTask,
    DBMTask,
    DBNTask,
    FeatureTask,
    ImputerTask,
    RBMTask,
)
from harmonium._estimators.base import Estimator

T = TypeVar("T", bound=Task[Any])

_TASKS: dict[str, type[Task[Any]]] = {
    "RBM": RBMTask,
    "RBMImputer": ImputerTask,
    "DBN": DBNTask,
    "DBM": DBMTask,
    "DeepAutoencoder": FeatureTask,
    "ConvolutionalRBM": ConvolutionTask,
    "ConditionalRBM": SeriesTask,
    "RBMClassifier": ClassifierTask,
    "DBNClassifier": DBNClassifierTask,
    "DBNRegressor": RegressorTask,
    "RBMRecommender": RatingsTask,
    "RBMTopicModel": TopicsTask,
}


def task_of(model: Estimator, path: Path) -> Task[Any]:
    return _TASKS[type(model).__name__](model, path)


def load(path: Path) -> Task[Any]:
    return task_of(harmonium.load(path), path)


def load_as(kind: type[T], path: Path, action: str) -> T:
    """For a command that only one kind of task has. Any other cannot do this `action`."""
    task = load(path)
    if not isinstance(task, kind):
        raise task.cannot(action)
    return task
