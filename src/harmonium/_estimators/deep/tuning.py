"""The fine-tuning stage: any learner of a whole stack, on the one training loop."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from harmonium._engine.keys import Key
from harmonium._engine.training.batches import Batch, Batches, Dataset
from harmonium._engine.training.monitor import LossMonitor
from harmonium._engine.training.recipe import Ascent
from harmonium._engine.training.schedules import rate_factor
from harmonium._estimators.deep.stages import Stages
from harmonium._estimators.rbm.health import refuse_overflow
from harmonium._estimators.supervisor import History, Supervisor

RESOLVED = ("learning_rate", "weight_decay", "batch_size")


@dataclass
class FineTuning:
    """See `Job`."""

    model: Any
    learner: Any
    monitor: LossMonitor
    ascent: Ascent
    shown: str = "loss"

    def train(self, data: Dataset, n_epochs: int, stages: Stages) -> None:
        model, stage = self.model, len(self.model.layers_)
        batches = Batches(data, self.ascent.batch_size, self.learner.model.backend, drawn=False)
        self._n_steps = n_epochs * batches.per_epoch
        model._resolved |= {name: getattr(self.ascent, name) for name in RESOLVED}
        Supervisor(
            self,
            batches,
            n_epochs,
            stages.run(stage),
            model.history_,
            early_stopping=model.early_stopping,
            callback=stages.callback,
            verbose=model.verbose,
            title="fine-tuning",
        ).train(stages.writer(stage, self.learner.saved))

    def step(self, batch: Batch, number: int, key: Key, ends_epoch: bool) -> None:
        self.learner.step(batch, rate_factor(self.ascent.schedule, number, self._n_steps), key)

    def parameters(self) -> Any:
        parameters = self.learner.model.parameters()
        refuse_overflow(arrays_in(parameters), self.ascent)
        return parameters

    def measure(self) -> dict[str, float]:
        metrics = self.monitor.measure(self.learner.model)
        refuse_overflow([np.array(metrics["loss"])], self.ascent)
        return metrics

    def merit(self, metrics: dict[str, float]) -> float:
        return self.monitor.merit(metrics)

    def publish(self, parameters: Any, history: History) -> None:
        self.model._set_tuned(parameters, history)


def arrays_in(tree: Any) -> Iterator[Any]:
    if isinstance(tree, list | tuple):
        for branch in tree:
            yield from arrays_in(branch)
    else:
        yield tree
