"""What the tasks share whose rows have fixed columns."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from sklearn.utils import resample

import harmonium
from harmonium._cli import outputs
from harmonium._cli.labels import of_folders
from harmonium._cli.matching import given_cell, read_for, read_like
from harmonium._cli.options import ImageShape, Sources, Vocabulary
from harmonium._cli.outputs import Drawers, Drawing
from harmonium._cli.tasks.base import Inputs, Task
from harmonium._cli.terminal import Facts
from harmonium._estimators.base import feature_names, fitted_of, resolved_of
from harmonium._estimators.columns import (
    ColumnEstimator,
    checked_blocks,
    encoding_of,
    image_format_of,
    remember_missing_markers,
)
from harmonium.sequences._sites import is_of_sequences

C = TypeVar("C", bound=ColumnEstimator)
Labelled = tuple[Any, Any]  # rows, and their targets or None

_MOST_ROWS_SCORED = 10_000


class TableTask(Task[C]):
    def inputs(self, sources: Sources) -> Inputs:
        remember_missing_markers(self.model, sources.read.missing or ())
        return self._inputs(sources)

    def summary(self, X: Any) -> Facts:
        return {"rows": X.shape[0], **self._sizes(), "epochs": self.model.n_iter_}

    def quick_scores(self, X: Any, y: Any) -> Facts:
        """Scoring also leaves log Z in the model, so that it is saved."""
        n_scored = min(X.shape[0], _MOST_ROWS_SCORED)
        scored, truth = (
            None if x is None else resample(x, replace=False, n_samples=n_scored, random_state=0)
            for x in (X, y)
        )
        metric = self._metric(scored, truth, "auto")
        metric.pop("std_error", None)
        return metric

    def describe(self) -> Facts:
        model = self.model
        return {
            "kind": self.kind,
            **self._sizes(),
            **({"images": str(images)} if (images := image_format_of(model)) else {}),
            "feature_names": feature_names(model),
            "visible": model.visible_ if isinstance(model.visible_, str) else "mixed",
            "input_range": model.input_range_ and list(model.input_range_),
            "epochs": model.n_iter_,
            "seed": model.random_state,
            **self._settings(),
        }

    def scores(self, sources: Sources, method: str) -> Facts:
        rows, y = self._read(sources)
        return {**self._metric(rows, y, method), "rows": rows.shape[0]}

    def sample(
        self, n: int, seed: int | None, out: Path | None, shape: ImageShape, **flags: Any
    ) -> None:
        if not hasattr(self._generator, "sample"):
            raise self._cannot_sample()
        self.check_flags(**dict.fromkeys(flags, True))
        model, options = self._generator.set_params(verbose=1), flags | {"random_state": seed}
        if (label := flags.get("label")) is not None:
            options["label"] = {str(own): own for own in self._classes}.get(label, label)
        if "given" in flags:
            if outputs.is_picture(out):
                raise ValueError("--given does not apply to a picture. Write a .csv or .npy file.")
            options["given"] = dict(given_cell(model, text) for text in flags["given"])
        if outputs.is_picture(out):
            outputs.save_picture(self._draw_samples(n, shape, options), out)
        else:
            outputs.write(model.sample(n, **options), out, feature_names(model))

    def pictures(
        self, sources: Sources | None, shape: ImageShape, vocabulary: Vocabulary
    ) -> Drawers:
        draw, model = harmonium.plot, self._generator

        @cache
        def data() -> Labelled:
            """Read on first use, by when the output is known to be free."""
            if sources is None:
                return None, None
            rows, y = self._read(sources)
            with suppress(ValueError):  # folders that show no classes leave the codes in one colour
                y = of_folders(rows, sources.data, self._classes) if y is None else y
            checked_blocks(model, rows)  # a picture would number a bad row within its sample
            return rows, y

        drawers: Drawers = {}
        if is_of_sequences(model) and len(model.components_):
            drawers["logos.png"] = lambda: draw.logos(model)
        else:
            drawers["weights.png"] = lambda: draw.weights(model, image_shape=shape)
        drawers["diagnostics.png"] = lambda: draw.diagnostics(model, data()[0])
        if hasattr(model, "sample") and not encoding_of(model).categories:
            drawers["samples.png"] = lambda: draw.samples(model, image_shape=shape, random_state=0)
        if model.history_:
            drawers["learning-curve.png"] = lambda: draw.learning_curve(model)
        return drawers | (self._pictures_of_rows(data, shape) if sources else {})

    def _inputs(self, sources: Sources) -> Inputs:
        rows, _ = sources.read(sources.data)
        if not sources.validation:
            return Inputs(rows, None, {})
        return Inputs(rows, None, {"X_val": read_like(rows, sources.validation, sources.read)[0]})

    def _read(self, sources: Sources) -> Labelled:
        targets, labels = sources.targets, sources.labels_of_data
        return read_for(self.model, sources.data, sources.read, targets, labels)

    def _metric(self, rows: Any, y: Any, method: str) -> Facts:
        """The figure by which this kind of model is judged."""
        return {"reconstruction_error": self.model.reconstruction_error(rows)}

    def _sizes(self) -> Facts:
        fitted = fitted_of(self.model)
        widths = [layout.width for layout in fitted.hidden]
        hidden = widths if "hidden_layer_sizes" in self.model.get_params() else widths[0]
        return {"visible_units": len(fitted.first_weights), "hidden_units": hidden}

    def _settings(self) -> Facts:
        """What each "auto" became. The facts of a supervised model are there too, but empty."""
        blank = dict.fromkeys(["targets", "classes", "fine_tune", "objective"])
        return blank | dict(resolved_of(self.model))

    @property
    def _generator(self) -> ColumnEstimator:
        """The model that draws samples, and whose pictures are shown."""
        return self.model

    @property
    def _classes(self) -> list[Any]:
        return []

    def _cannot_sample(self) -> ValueError:
        return self.cannot("draw rows")

    def _draw_samples(self, n: int, shape: ImageShape, options: dict[str, Any]) -> Drawing:
        return harmonium.plot.samples(self._generator, n, image_shape=shape, **options)

    def _pictures_of_rows(self, data: Callable[[], Labelled], shape: ImageShape) -> Drawers:
        return {}

    def _in_blocks(self, method: Callable[[Any], Any], rows: Any) -> Iterator[Any]:
        """Check all rows first, so that messages number them rightly and precede any output."""

        def apply(block: slice) -> Any:
            with warnings.catch_warnings(action="ignore"):
                return method(rows[block])

        return map(apply, checked_blocks(self.model, rows))
