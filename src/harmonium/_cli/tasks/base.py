"""What the commands ask of any model. A task overrides what its model can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

import harmonium
from harmonium._cli import outputs
from harmonium._cli.options import ImageShape, Reader, Sources, Vocabulary
from harmonium._cli.outputs import Drawers
from harmonium._cli.terminal import Facts
from harmonium._common.notices import warn
from harmonium._estimators.base import Estimator, feature_names, held_out_scores
from harmonium._estimators.columns import WeightsMixin
from harmonium._io.pixels import files_of
from harmonium._tuning.diagnosis import Diagnosis

M = TypeVar("M", bound=Estimator)

_ONLY_FOR = {
    "columns": "a recommender",
    "given": "an RBM or a Boltzmann machine",
    "label": "a classifier",
    "labels": "a classifier or a regressor",
    "method": "an RBM or a Boltzmann machine",
    "temperature": "an RBM or a Boltzmann machine",
    "vocabulary": "a topic model",
}


class Inputs(NamedTuple):
    """The arguments of `fit`."""

    X: Any
    y: Any
    keywords: dict[str, Any]


@dataclass
class Task(ABC, Generic[M]):
    model: M
    path: Path  # of the model's file, for messages

    own_flags: ClassVar[tuple[str, ...]] = ()  # those of `_ONLY_FOR` that this task takes

    @abstractmethod
    def inputs(self, sources: Sources) -> Inputs:
        """Read the files that `train` was given."""

    @abstractmethod
    def summary(self, X: Any) -> Facts:
        """What `train` prints at its end, before the scores."""

    @abstractmethod
    def quick_scores(self, X: Any, y: Any) -> Facts:
        """The scores of rows that `fit` was given, or of a sample of them."""

    @abstractmethod
    def describe(self) -> Facts:
        """What `info` prints."""

    @abstractmethod
    def scores(self, sources: Sources, method: str) -> Facts:
        """What `score` prints."""

    def scores_of_fit(self, X: Any, y: Any, keywords: dict[str, Any]) -> Facts:
        """Each score's name says which rows it is of. Unseen rows come first."""
        unseen = _named("held_out", held_out_scores(self.model))
        if (rows := keywords.get("X_val")) is not None:
            try:
                unseen = _named("validation", self.quick_scores(rows, keywords.get("y_val")))
            except ValueError as error:  # monitoring clips values that have no likelihood
                warn(f"The validation rows have no score. {error}")
        return unseen | _named("training", self._training_scores(X, y))

    def _training_scores(self, X: Any, y: Any) -> Facts:
        return self.quick_scores(X, y)

    def row_weights(self, rows: Any, quiet: bool) -> dict[str, np.ndarray]:
        """The argument `sample_weight`, if the rows should not count equally."""
        return {}

    def log_likelihoods(self, sources: Sources, method: str) -> tuple[Any, np.ndarray]:
        """The file's rows, and the log-likelihood of each."""
        raise ValueError(f"This model ({self.kind}) gives no likelihood. Leave --each out.")

    def transform(self, data: Path, read: Reader, out: Path | None, shape: ImageShape) -> None:
        raise self.cannot("give features")

    def reconstruct(self, data: Path, read: Reader, out: Path | None, shape: ImageShape) -> None:
        raise self.cannot("reconstruct rows")

    def predict(self, sources: Sources, out: Path | None) -> None:
        raise self.cannot("predict")

    def impute(self, data: Path, read: Reader, out: Path | None) -> None:
        raise self.cannot("impute", "Train one with --task impute.")

    def sample(
        self, n: int, seed: int | None, out: Path | None, shape: ImageShape, **flags: Any
    ) -> None:
        raise self.cannot("draw rows")

    def diagnose(self, data: Path, read: Reader, weighting: bool) -> Diagnosis:
        raise self._refusal("has no diagnosis", "Give an RBM or an imputer.")

    def export(self, out: Path) -> None:
        fix = "Give an RBM, a DBN, an autoencoder, a classifier or a regressor."
        if not isinstance(self.model, WeightsMixin):
            raise self._refusal("has no ONNX graph", fix)
        self.model.save_onnx(out)

    def pictures(
        self, sources: Sources | None, shape: ImageShape, vocabulary: Vocabulary
    ) -> Drawers:
        raise ValueError(
            f"{self.path} holds an {self.kind}, which has no pictures. See 'harmonium info'."
        )

    @property
    def kind(self) -> str:
        return type(self.model).__name__

    def check_flags(self, **given: object) -> None:
        """Refuse a flag that was given, but belongs to other tasks."""
        for flag, value in given.items():
            if value and flag not in self.own_flags:
                raise ValueError(f"--{flag} applies only to {_ONLY_FOR[flag]}. Leave it out.")

    def cannot(self, action: str, fix: str = "See 'harmonium train -h'.") -> ValueError:
        return self._refusal(f"cannot {action}", fix)

    def _refusal(self, fault: str, fix: str) -> ValueError:
        return ValueError(f"{self.path} holds a model ({self.kind}) that {fault}. {fix}")

    def _refuse_targets(self, sources: Sources) -> None:
        if sources.targets:
            raise ValueError(f"--target does not apply to an {self.kind}. Leave it out.")

    def _write_features(self, rows: Any, features: Any, out: Path | None) -> None:
        """They get a header if the rows had names, of their columns or of their files."""
        has_names = feature_names(self.model) or files_of(rows)
        names = list(self.model.get_feature_names_out()) if has_names else None
        outputs.write_for(rows, features, out, names)

    def _draw_features(self, rows: Any, out: Path, shape: ImageShape) -> None:
        hidden = self.model.set_output(transform="pandas").transform(rows[: outputs.N_SHOWN])
        ax = harmonium.plot.images(hidden, image_shape=shape)
        ax.set_title(f"Hidden units (first {len(hidden)} of {rows.shape[0]:,} rows)")
        outputs.save_picture(ax, out)


def _named(rows: str, scores: Facts) -> Facts:
    return {name if name == "method" else f"{rows}_{name}": x for name, x in scores.items()}
