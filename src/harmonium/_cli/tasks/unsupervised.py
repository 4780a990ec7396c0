"""The tasks that learn a table without a target: RBMs, deep models and the imputer."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

import harmonium
from harmonium import RBM
from harmonium._cli import outputs, terminal
from harmonium._cli.matching import read_for, read_whole_for
from harmonium._cli.options import ImageShape, Reader, Sources
from harmonium._cli.outputs import Drawers
from harmonium._cli.tasks.tables import C, Labelled, TableTask
from harmonium._cli.terminal import Facts
from harmonium._estimators.base import feature_names, fitted_of
from harmonium._estimators.columns import encoding_of
from harmonium._io.fasta import FIRST_RECORD
from harmonium._tuning.diagnosis import Diagnosis
from harmonium.sequences._sites import is_of_sequences
from harmonium.sequences._weights import USUAL_IDENTITY, weights_on_threads

_SETTINGS_SHOWN = (
    "algorithm",
    "n_gibbs_steps",
    "n_chains",
    "optimizer",
    "learning_rate",
    "schedule",
    "momentum",
    "weight_decay",
    "l1",
    "l1_squared",
    "batch_size",
)


class FeatureTask(TableTask[C]):
    """A model that turns rows into features, and features back into rows."""

    def row_weights(self, rows: Any, quiet: bool) -> dict[str, np.ndarray]:
        if FIRST_RECORD not in getattr(rows, "attrs", ()):
            return {}
        weights = weights_on_threads(rows, USUAL_IDENTITY, self.model.n_threads)
        if not quiet:
            terminal.say(
                f"Sequences that are {USUAL_IDENTITY:.0%} alike share one weight, so "
                f"{len(rows):,} count as {weights.sum():,.0f}. To count each once, use "
                "--no-weighting."
            )
        return {"sample_weight": weights}

    def transform(self, data: Path, read: Reader, out: Path | None, shape: ImageShape) -> None:
        rows, _ = read_for(self.model, data, read)
        if outputs.is_picture(out):
            self._draw_features(rows, out, shape)
        else:
            self._write_features(rows, self._in_blocks(self.model.transform, rows), out)

    def reconstruct(self, data: Path, read: Reader, out: Path | None, shape: ImageShape) -> None:
        rows, _ = read_for(model := self.model, data, read)
        if outputs.is_picture(out):
            drawing = harmonium.plot.reconstructions(model, rows, image_shape=shape)
            outputs.save_picture(drawing, out)
        else:
            rebuilt = self._in_blocks(model.reconstruct, rows)
            outputs.write_for(rows, rebuilt, out, feature_names(model))

    def _pictures_of_rows(self, data: Callable[[], Labelled], shape: ImageShape) -> Drawers:
        draw, model = harmonium.plot, self._generator
        drawers: Drawers = {}
        if not encoding_of(model).categories:
            drawers["reconstructions.png"] = lambda: draw.reconstructions(
                model, data()[0][: outputs.N_SHOWN], image_shape=shape
            )
        if len(model.get_feature_names_out()) == 2:
            drawers["codes.png"] = lambda: draw.codes(model, *data())
        return drawers

    def _fill(self, fill: Callable[[Any], Any], data: Path, read: Reader, out: Path | None) -> None:
        rows, whole_table_with = read_whole_for(self.model, data, read)
        outputs.write_for(rows, whole_table_with(fill(rows)), out, None)


class ConvolutionTask(FeatureTask["harmonium.ConvolutionalRBM"]):
    def _sizes(self) -> Facts:
        return {
            "filters": len(self.model.filters_),
            "image_shape": list(self.model.image_shape_),
            "pooled_shape": list(self.model.pooled_shape_),
        }


class DBNTask(FeatureTask["harmonium.DBN | harmonium.DBM"]):
    def log_likelihoods(self, sources: Sources, method: str) -> tuple[Any, np.ndarray]:
        rows, _ = self._read(sources)
        return rows, self.model.log_likelihood_bound(rows)

    def _metric(self, rows: Any, y: Any, method: str) -> Facts:
        return {"log_likelihood": self.model.score(rows), "method": "bound"}


class DBMTask(DBNTask):
    model: "harmonium.DBM"

    def impute(self, data: Path, read: Reader, out: Path | None) -> None:
        self._fill(self.model.complete, data, read, out)


class RBMTask(FeatureTask["RBM | harmonium.RBMImputer"]):
    own_flags: ClassVar = ("given", "method", "temperature")

    def log_likelihoods(self, sources: Sources, method: str) -> tuple[Any, np.ndarray]:
        rows, _ = self._read(sources)
        return rows, self._generator.score_samples(rows, method=method)

    def impute(self, data: Path, read: Reader, out: Path | None) -> None:
        self._fill(self._generator.complete, data, read, out)

    def diagnose(self, data: Path, read: Reader, weighting: bool) -> Diagnosis:
        rows, _ = read_for(self.model, data, read)
        weights = self.row_weights(rows, quiet=True) if weighting else {}
        return self._generator.diagnose(rows, **weights)

    def couplings(self, data: Path, read: Reader, weighting: bool, out: Path | None) -> None:
        rows, _ = read_for(self.model, data, read)
        weights = self.row_weights(rows, quiet=True) if weighting else {}
        couplings = self._generator.couplings(rows, **weights).astype(np.float32)
        outputs.write(couplings, out, list(self._generator.visible_names_))

    @property
    def _generator(self) -> RBM:
        return self.model

    def _metric(self, rows: Any, y: Any, method: str) -> Facts:
        mean = float(self._generator.score_samples(rows, method=method).mean(dtype=float))
        # Reverse AIS estimates each row's probability without going through one log Z.
        log_z = None if method == "reverse_ais" else self._generator.log_partition(method)
        return {
            "log_likelihood": mean,
            "method": log_z.method if log_z else method,
            "std_error": float(log_z.std_error) if log_z else None,
        }

    def _settings(self) -> Facts:
        fitted = fitted_of(self._generator)  # `log_partition` would compute a log Z that is missing
        kept = fitted.cache.valid_for(fitted.parameters).estimates
        log_z = kept.get("exact") or kept.get("ais")
        return {
            **{name: getattr(self._generator, f"{name}_", None) for name in _SETTINGS_SHOWN},
            "log_partition": log_z and log_z.value,
            "log_partition_method": log_z and log_z.method,
            "log_partition_std_error": log_z and log_z.std_error,
        }


class BoltzmannTask(RBMTask):
    def _settings(self) -> Facts:
        return {n: x for n, x in super()._settings().items() if x is not None or "partition" in n}

    def _pictures_of_rows(self, data: Callable[[], Labelled], shape: ImageShape) -> Drawers:
        drawers, model = super()._pictures_of_rows(data, shape), self.model
        if is_of_sequences(model):

            def contacts() -> outputs.Drawing:
                weights = self.row_weights(rows := data()[0], quiet=True)
                scores = harmonium.sequences.contact_scores(model, rows, **weights)
                return harmonium.plot.contacts(scores)

            drawers["contacts.png"] = contacts
        return drawers


class ImputerTask(RBMTask):
    """It is scored, sampled and drawn as its RBM."""

    model: "harmonium.RBMImputer"

    def impute(self, data: Path, read: Reader, out: Path | None) -> None:
        self._fill(self.model.transform, data, read, out)

    def transform(self, data: Path, read: Reader, out: Path | None, shape: ImageShape) -> None:
        raise ValueError(
            f"{self.path} holds an imputer. To fill missing cells, use 'harmonium impute'."
        )

    def reconstruct(self, data: Path, read: Reader, out: Path | None, shape: ImageShape) -> None:
        raise self.cannot("reconstruct rows")

    @property
    def _generator(self) -> RBM:
        return self.model.layers_[0]
