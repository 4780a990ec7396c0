"""What the estimators that are made of RBMs share. They show those as `layers_`."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from sklearn.base import clone

from harmonium._common.keys import fold
from harmonium._data.column_types import Purpose
from harmonium._data.encoding import Encoding
from harmonium._data.validation import rows_to_learn, weighted
from harmonium._estimators.base import FilePath, feature_names, fitted_of, record_of
from harmonium._estimators.columns import ColumnEstimator, remember_images
from harmonium._estimators.loading import estimator_from
from harmonium._estimators.rbm import RBM, RBM_CONSTRAINTS, make_fitted, settings_of
from harmonium._estimators.starting import layers_of
from harmonium._io.limits import check_weights
from harmonium._io.model_file import Record
from harmonium._models.deep.stack import GivenLayers
from harmonium._models.examples import Examples
from harmonium._models.inference import FittedOnColumns
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._training.checkpoint import NO_PART_OF_A_RUN
from harmonium._training.dataset import data_digests
from harmonium._training.run import Run
from harmonium._units.layout import Layout

T = TypeVar("T", bound=FittedOnColumns)


class Composite(ColumnEstimator[T]):
    _allowed: ClassVar = RBM_CONSTRAINTS
    _purpose: ClassVar[Purpose] = "features"
    _size_parameter: ClassVar = "n_components"

    def _template(self) -> RBM:
        """Has the settings of the RBMs, and says how to read the data."""
        raise NotImplementedError

    def _sizes(self) -> list[int]:
        """Of the hidden layers to train."""
        return np.ravel(getattr(self, self._size_parameter)).tolist()

    def _hidden_layouts(self, given: GivenLayers) -> list[Layout]:
        """The given layers, and any others that the sizes ask for."""
        sizes, theirs = self._sizes(), [layout.width for layout in given.hidden]
        if sizes[: len(theirs)] != theirs:
            name = self._size_parameter
            if sizes != np.ravel(getattr(type(self), name)).tolist():
                raise ValueError(
                    f"start_from has hidden layers of {theirs} units, and {name} asks for {sizes}. "
                    "Begin it with those of start_from, or leave it out."
                )
            sizes = theirs
        family = self._template().hidden
        return given.hidden + [Layout.uniform(family, size) for size in sizes[len(theirs) :]]

    def _train(self, examples: Examples, given: GivenLayers, run: Run[T]) -> None:
        raise NotImplementedError

    def _fit(
        self,
        X: Any,
        *,
        sample_weight: Any,
        X_val: Any,
        callback: Callable[[Self], object] | None,
        checkpoint: FilePath | None,
        X_unlabeled: Any = None,
        start_from: object = None,
        with_targets: Callable[[Examples, Record | None], Examples] = lambda examples, _: examples,
    ) -> Self:
        optional = {"X_val": X_val, "callback": callback, "checkpoint": checkpoint}
        with self._fitting(**optional, start_from=start_from) as group:
            template = self._template()
            settings_of(template)
            given = layers_of(start_from)
            if isinstance(start_from, ColumnEstimator):
                table = self._take_columns(start_from, X, group)
            else:
                table = self._learn_columns(
                    X, template.visible, template.input_range, group, X_unlabeled
                )
            resumed = self._follow(checkpoint, group)
            rows = rows_to_learn(table, self._encoding)
            check_weights(sum(a * b for a, b in pairwise([rows.width, *self._sizes()])))
            data, unlabelled = (
                weighted(rows, sample_weight, group),
                self._more_rows(X_unlabeled, "X_unlabeled", group),
            )
            validation = self._more_rows(X_val, "X_val", group)
            examples = with_targets(
                Examples(data, None, unlabelled.rows if unlabelled else None, validation), resumed
            )

            def digests() -> dict[str, str]:
                return self._digests(examples) | {"start_from": given.digest()}

            with self._run(group, callback, checkpoint, digests) as run:
                if self.early_stopping:
                    examples = examples.with_rows_held_out(fold(run.key, "hold out"))
                self._train(examples, given, run)
        return self

    def _digests(self, examples: Examples) -> dict[str, str]:
        return data_digests(examples.train, examples.held_out())

    def _show_layers(self, rbms: Sequence[FittedRBM]) -> None:
        self.layers_: list[RBM] = []
        shared = {name: getattr(self, name) for name in NO_PART_OF_A_RUN}
        encoding, names = self._encoding, feature_names(self)
        for fitted in rbms:
            visible, hidden = fitted.layouts
            own = {"n_components": hidden.width, "hidden": hidden.family}
            rbm = clone(self._template()).set_params(**own, **shared)
            rbm.set_params(
                sparsity_target=fitted.training and fitted.training.config.sparsity_target
            )
            if visible.width > encoding.layout.width:
                encoding, names = encoding.with_label(visible.sizes[-1]), None
            make_fitted(rbm, encoding, names, fitted)
            if encoding is self._encoding:
                remember_images(rbm, self._image_format)
            self.layers_.append(rbm)
            encoding, names = Encoding.plain(hidden), None
            shared |= {"visible": "auto", "input_range": "auto"}

    def _state(self) -> Record:
        return {"layers": list(map(record_of, self.layers_)), **self._own_state()}

    def _own_state(self) -> Record:
        """Beside the layers."""
        return self._current().record()

    def _set_state(self, state: Record) -> None:
        layers = list(map(estimator_from, state["layers"]))
        self._set_fitted(self._fitted_from(state, list(map(fitted_of, layers))))
        self.layers_ = cast(list[RBM], layers)  # with the parameters that they were trained with

    def _fitted_from(self, state: Record, rbms: list[FittedRBM]) -> T:
        raise NotImplementedError
