"""What the estimators of rows with fixed columns share: the columns, and the user's units."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from harmonium._common.limits import check_columns
from harmonium._common.process_group import SINGLE_PROCESS, ProcessGroup
from harmonium._data.column_types import (
    InputRange,
    Purpose,
    Visible,
    are_grey_levels,
    for_full_covariance,
    learn_encoding,
    widened,
    with_integers,
    with_unlabelled,
)
from harmonium._data.containers import standard_form
from harmonium._data.encoding import Encoding
from harmonium._data.filling import with_missing_filled
from harmonium._data.table import Categories, Table, checked_numbers
from harmonium._data.validation import rows_to_infer, rows_to_learn
from harmonium._estimators.base import Estimator, FilePath, feature_names
from harmonium._export.network import ForwardPass
from harmonium._io.model_file import Record
from harmonium._io.pixels import ImageFormat, format_of, in_format
from harmonium._models.inference import FittedOnColumns, Inference
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._rows import Rows
from harmonium._training.checkpoint import read_if_there
from harmonium._training.dataset import Dataset
from harmonium._tuning.rbm_defaults import RBMSettings, covariance_for

T = TypeVar("T", bound=FittedOnColumns)


class ColumnEstimator(Estimator[T]):
    _purpose: ClassVar[Purpose] = "rows"
    _missing_markers: Sequence[str] = ()  # the command's `--missing`, for files that it reads later
    _image_format: ImageFormat | None = None  # if the rows were images

    def _learn_columns(
        self,
        X: Any,
        visible: Visible,
        input_range: InputRange,
        group: ProcessGroup,
        X_unlabeled: Any = None,
    ) -> Table:
        def read(X: Any, categories: Categories) -> tuple[Table, Table]:
            table = self._read(X, categories, "X", group, reset=True)
            check_columns(table.values.shape[1])
            table.refuse_empty_columns()
            unlabelled = partial(self._read, X_unlabeled, categories, "X_unlabeled", group)
            return table, table if X_unlabeled is None else with_unlabelled(table, unlabelled)

        plain = standard_form(X)
        encoding, table = learn_encoding(plain, visible, input_range, read, self._purpose)
        encoding = with_integers(encoding, plain)
        remember_images(self, format_of(X))
        self._set_encoding(encoding)
        own = self._own_rbm()
        if own and self._with_covariance(own, None).is_full_on(encoding.layout):
            self._set_encoding(for_full_covariance(encoding, table))
        return table

    def _with_covariance(self, settings: RBMSettings, start: FittedRBM | None) -> RBMSettings:
        """With `covariance_type` resolved. A model that is continued keeps its own."""
        # A full covariance would take from an image's features what makes them useful.
        is_image = self._purpose == "rows" and are_grey_levels(self._encoding)
        is_image |= self._image_format is not None
        usual = covariance_for(settings, self._encoding.layout, is_image=is_image)
        return replace(settings, covariance_type=start.covariance_type if start else usual)

    def _own_rbm(self) -> RBMSettings | None:
        """The settings, if the model is just one RBM of the columns."""
        return None

    def _take_columns(self, other: "ColumnEstimator", X: Any, group: ProcessGroup) -> Table:
        """Copy the columns' encoding from a fitted model, whose weights depend on it."""
        table = other._read(X, other._encoding.categories, "X", group)
        if names := feature_names(other):
            self.feature_names_in_ = np.array(names, dtype=object)
        remember_images(self, other._image_format)
        self._set_encoding(widened(other._encoding, table))
        return table

    def _checkpointed(self, path: FilePath | None, group: ProcessGroup) -> Record | None:
        """The record at `path`, if it is a checkpoint of this kind. `_run` checks the rest."""
        record = None if path is None else read_if_there(path, group)
        is_run = record and "run" in record and record["kind"] == type(self).__name__
        return record if is_run else None

    def _follow(self, record: Record | None, table: Table) -> Record | None:
        """If a checkpoint's encoding can take `table`, use that encoding and give the record.

        The release that wrote it may have chosen other units for the same rows.
        """
        if record is None:
            return None
        theirs, own = Encoding.from_record(record["encoding"]), self._encoding
        if (len(theirs.families), theirs.categories) != (len(own.families), own.categories):
            return None
        try:
            rows_to_learn(table, theirs)
        except ValueError:  # these are other rows, as `_run` will say
            return None
        self._set_encoding(theirs)
        return record

    def _set_encoding(self, encoding: Encoding) -> None:
        self._encoding, families = encoding, encoding.families
        self.n_features_in_, self.input_range_ = len(families), encoding.input_range
        by_column = dict(zip(feature_names(self) or range(len(families)), families, strict=True))
        self.visible_ = families[0] if len(set(families)) == 1 else by_column

    def _read(
        self, X: Any, categories: Categories, name: str, group: ProcessGroup, *, reset: bool = False
    ) -> Table:
        if reset:
            remember_images(self, format_of(X))
        validate, X = partial(validate_data, self, reset=reset), as_images_of(self, X, name)
        values = checked_numbers(standard_form(X), categories, name, validate)
        return Table(values, name, feature_names(self), allow_missing=True, group=group)

    def _table(self, X: Any, name: str = "X") -> Table:
        self._check_is_fitted()
        if self._needs_no_reading(X):
            return Table(X, name, allow_missing=True)
        return self._read(X, self._encoding.categories, name, SINGLE_PROCESS)

    def _needs_no_reading(self, X: Any) -> bool:
        """scikit-learn's checks of such an array would take longer than predicting a row of it."""
        is_plain = type(X) is np.ndarray and X.dtype in (np.float32, np.float64) and X.size > 0
        is_labelled = self._encoding.categories or feature_names(self)
        return is_plain and X.shape[1:] == (self.n_features_in_,) and not is_labelled

    def _rows(self, X: Any, *, strict: bool = False) -> Rows:
        return rows_to_infer(self._table(X), self._encoding, strict=strict)

    def _more_rows(self, X: Any, name: str, group: ProcessGroup) -> Dataset | None:
        """Read validation or unlabelled rows, which must have the training rows' columns."""
        if X is None:
            return None
        table = self._read(X, self._encoding.categories, name, group)
        return Dataset(rows_to_infer(table, self._encoding), group=group)

    @property
    def _inference(self) -> Inference[Any]:
        return Inference(self._fitted, self._device)

    def _reconstruction_error(self, X: Any) -> float:
        table, total = self._table(X), 0.0
        for block in self._inference.blocks(rows_to_infer(table, self._encoding)):
            part = Table(table.values[block], allow_missing=True)
            guesses = self._inference.map(self._encoding.rows(part), lambda m, v: m.reconstruct(v))
            total += self._encoding.squared_errors(guesses, table.dense(block)).sum()
        return float(total / table.values.shape[0])

    def _filled_in(self, X: Any, values: np.ndarray) -> Any:
        return with_missing_filled(as_images_of(self, X), values, self._encoding)

    def _for_user(self, units: np.ndarray, *, drawn: bool = False) -> Any:
        return self._encoding.for_user(units, feature_names(self), drawn=drawn)

    def _header(self) -> Record:
        own = {"encoding": self._encoding.record(), "missing": list(self._missing_markers)}
        return super()._header() | own | {"images": self._image_format}

    def _set_header(self, record: Record) -> None:
        super()._set_header(record)
        self._set_encoding(Encoding.from_record(record["encoding"]))
        if record["missing"]:
            self._missing_markers = record["missing"]
        remember_images(self, ImageFormat.from_record(record["images"], self.n_features_in_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class NamedUnitsMixin(ColumnEstimator[T]):
    """Shows what goes into the weights, so that other programs can use them."""

    @property
    def visible_names_(self) -> np.ndarray:
        self._check_is_fitted()
        return np.array(self._encoding.unit_names(self._column_names()), dtype=object)

    @property
    def categories_(self) -> dict[str | int, list[object]]:
        self._check_is_fitted()
        names = feature_names(self)
        by_position = self._encoding.categories.items()
        return {names[at] if names else at: list(labels) for at, labels in by_position}

    def visible_features(self, X: ArrayLike) -> np.ndarray:
        """Give the rows as the first layer of weights sees them: scaled, and categories one-hot.

        Returns
        -------
        ndarray of shape (n_samples, len(visible_names_))
            NaN where a cell is missing.
        """
        rows = self._rows(X)
        return np.array(rows.read_dense(slice(None), rows.dtype))

    def _column_names(self) -> list[str]:
        return feature_names(self) or [f"x{column}" for column in range(self.n_features_in_)]


class WeightsMixin(NamedUnitsMixin[T]):
    """Also writes the model as an ONNX graph."""

    def save_onnx(self, path: FilePath) -> None:
        """Write `predict_proba`, `predict` or `transform`, whichever comes first, as an ONNX graph.

        Its input "X" is a float32 array of the columns, in the user's units. Columns of text go
        into a second input, "text", as do whole-number categories that float32 cannot tell apart.
        A missing or unknown category is summed over, as in Python. A row gives NaN if those have
        over 256 combinations, or if another cell is missing. It needs the extra
        ``harmonium[onnx]``.
        """
        self._check_is_fitted()
        classes = {"classes": self.classes_.tolist()} if hasattr(self, "classes_") else {}
        encoding = self._encoding
        source = self._fitted.missing_value_model(self._device) if encoding.categories else None
        self._forward_pass().save_onnx(path, encoding, self._column_names(), classes, source)

    def _forward_pass(self) -> ForwardPass:
        raise NotImplementedError


def encoding_of(estimator: ColumnEstimator) -> Encoding:
    return estimator._encoding


def image_format_of(estimator: ColumnEstimator) -> ImageFormat | None:
    return estimator._image_format


def remember_images(estimator: ColumnEstimator, image_format: ImageFormat | None) -> None:
    if image_format != estimator._image_format:  # a model of no images gets no attribute
        estimator._image_format = image_format


def as_images_of(estimator: ColumnEstimator, X: Any, name: str = "X") -> Any:
    """Convert images to the channels and depth that the model was trained on."""
    return in_format(X, image_format_of(estimator), name)


def missing_markers(estimator: ColumnEstimator) -> Sequence[str]:
    return estimator._missing_markers


def remember_missing_markers(estimator: ColumnEstimator, markers: Sequence[str]) -> None:
    estimator._missing_markers = markers


def encoded(estimator: ColumnEstimator, X: Any) -> np.ndarray:
    """The rows of `X` as the values of the visible units."""
    return estimator._rows(X).read_dense(slice(None))


def checked_blocks(estimator: ColumnEstimator, X: Any) -> Iterator[slice]:
    """Check all rows of `X`, and give blocks of them that are small enough to work on at once."""
    return estimator._inference.blocks(estimator._rows(X))
