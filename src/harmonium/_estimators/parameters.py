"""An RBM as plain arrays and lists, which other packages can read and write.

They follow the model file's records, so a round trip loses nothing that a model needs.
"""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from harmonium._common.notices import literal
from harmonium._data.column_types import InputRange, resolve_range
from harmonium._data.encoding import Encoding
from harmonium._data.validation import finite_floats
from harmonium._estimators import constraints as allow
from harmonium._estimators.base import feature_names, fitted_of
from harmonium._estimators.columns import encoding_of, image_format_of
from harmonium._estimators.energy import EnergyModel
from harmonium._io.pixels import ImageFormat
from harmonium._machine import Parameters
from harmonium._models.rbm.fitted import FittedRBM
from harmonium._units.gaussian import FULL
from harmonium._units.layout import Layout

_HOW_TO_LIST = "categories must be one alphabet, or a list or None for each column."


def exported(model: EnergyModel) -> dict[str, Any]:
    """Copies of the numbers, under the names that `RBM.from_parameters` takes."""
    fitted = fitted_of(model)
    own, coding = fitted.parameters, encoding_of(model).record()
    if images := image_format_of(model):
        coding["images"] = list(images)
    families, categories = coding.pop("families"), dict(coding.pop("categories"))
    base = fitted.training and fitted.training.base(fitted.layouts[0])
    return deepcopy(
        {
            "components": own.weights.T,
            "intercept_visible": own.visible_bias,
            "intercept_hidden": own.hidden_bias,
            "visible": families[0] if len(set(families)) == 1 else families,
            "hidden": fitted.layouts[1].family,
            "visible_parameters": dict(own.of_visible),
            "hidden_parameters": dict(own.of_hidden),
            "categories": list(map(categories.get, range(len(families)))) if categories else None,
            "coding": coding,
            "base_intercept": fitted.cache.valid_for(own).base if base is None else base,
            "feature_names": feature_names(model),
        }
    )


def checked_arrays(components: Any, intercept_visible: Any, intercept_hidden: Any) -> Parameters:
    weights = finite_floats(components, "components")
    visible = finite_floats(intercept_visible, "intercept_visible").ravel()
    hidden = finite_floats(intercept_hidden, "intercept_hidden").ravel()
    if weights.ndim == 3 and weights.shape[1:] == np.shape(intercept_visible):  # sites x letters
        weights = weights.reshape(len(weights), -1)
    if weights.shape != (hidden.size, visible.size) or not weights.size:
        raise ValueError(
            f"components must have shape (hidden, visible), which the intercepts make "
            f"{(hidden.size, visible.size)}, not {weights.shape}. Is it transposed?"
        )
    return Parameters(weights.T, visible, hidden)


def check_letters(shape: tuple[int, ...], layout: Layout) -> None:
    if len(shape) == 3 and (layout.sizes != shape[2]).any():
        raise ValueError(
            f"components has {shape[1]} sites of {shape[2]} letters. Give categories with that "
            "many letters, or reshape it to (n_components, n_units)."
        )


def checked_names(given: Any, width: int) -> list[str] | None:
    names = None if given is None else list(map(str, given))
    if names is not None and not len(names) == len(set(names)) == width:
        raise ValueError(f"feature_names must be {width} different names, one for each column.")
    return names


def fitted_from(
    arrays: Parameters, layouts: tuple[Layout, Layout], of_visible: Any, of_hidden: Any, base: Any
) -> FittedRBM:
    parameters = arrays._replace(
        of_visible=_family_parameters(of_visible, layouts[0], "visible_parameters"),
        of_hidden=_family_parameters(of_hidden, layouts[1], "hidden_parameters", scales=False),
    )
    fitted, shape = FittedRBM(layouts, parameters), arrays.visible_bias.shape
    if base is not None:
        if (base := finite_floats(base, "base_intercept")).shape != shape:
            raise ValueError(f"base_intercept must have shape {shape}, or be left out.")
        fitted.cache.valid_for(parameters).base = base
    return fitted


def _family_parameters(given: Any, layout: Layout, name: str, **which: bool) -> dict[str, Any]:
    """Those that are left out take their initial values. `which` is for `initial_parameters`."""
    values = layout.initial_parameters(**which)
    if isinstance(given, Mapping) and set(given) == {FULL} and name == "visible_parameters":
        return {FULL: _precision_matrix(given[FULL], len(layout.units_of("gaussian")))}
    if not isinstance(given := {} if given is None else given, Mapping) or set(given) - set(values):
        raise ValueError(f"For these units, {name} is a dict with keys among {list(values)}.")
    for key, own in given.items():
        initial, values[key] = values[key], finite_floats(own, f"{name}[{key!r}]")
        if values[key].shape != initial.shape:
            raise ValueError(
                f"{name}[{key!r}] must have shape {initial.shape}, not {values[key].shape}."
            )
        if layout.parameters[key].limits and (values[key][initial > 0] <= 0).any():
            raise ValueError(f"{name}[{key!r}] must be above 0.")
    return values


def _precision_matrix(given: Any, width: int) -> np.ndarray:
    matrix = finite_floats(given, FULL)
    is_symmetric = matrix.shape == (width, width) and width > 0 and np.allclose(matrix, matrix.T)
    if not (is_symmetric and np.linalg.eigvalsh(matrix).min() > 0):
        raise ValueError(
            f"{FULL} must be symmetric and positive definite, with a row for each of the {width} "
            "Gaussian columns."
        )
    return matrix


def encoding_from(
    n_units: int, visible: Any, categories: Any, coding: Any, input_range: InputRange
) -> tuple[Encoding, ImageFormat | None]:
    labels = _labels_by_column(categories, n_units)
    if isinstance(visible, str):
        visible = [visible] * len(labels)
    if isinstance(visible, Mapping) or np.shape(visible) != (len(labels),):
        raise ValueError(f"visible must be a family, or a list of one for {len(labels)} columns.")
    families = []
    for column, (family, own) in enumerate(zip(visible, labels, strict=True)):
        allow.check("visible", family, allow.FAMILY)
        families.append(str(family).replace("auto", "categorical" if own else "bernoulli"))
        if (families[-1] == "categorical") != bool(own):
            raise ValueError(
                f"Column {column} is {families[-1]}, and has the categories {literal(own)}. Give "
                "categories for the categorical columns, and None for the others."
            )
    (low, high), is_bit = resolve_range(None, input_range), np.equal(families, "bernoulli")
    plain = Encoding(
        families,
        np.where(is_bit, low, 0.0),
        np.where(is_bit, high - low, 1.0),
        {column: own for column, own in enumerate(labels) if own},
    )
    return (plain, None) if coding is None else _coded(plain, coding)


def _labels_by_column(categories: Any, n_units: int) -> list[list[Any] | None]:
    if categories is None:
        return [None] * n_units
    if isinstance(categories, Mapping) or not hasattr(categories, "__len__") or not len(categories):
        raise ValueError(_HOW_TO_LIST)
    if all(map(np.isscalar, categories)):
        categories = [list(categories)] * max(n_units // len(categories), 1)
    if not all(own is None or np.iterable(own) for own in categories):
        raise ValueError(_HOW_TO_LIST)
    labels = [None if own is None else pd.Index(list(own)).tolist() for own in categories]
    if any(own is not None and not 0 < len(own) == len(set(own)) for own in labels):
        raise ValueError("A column's categories are empty or repeated. Name each one once.")
    if (width := sum(len(own or [0]) for own in labels)) != n_units:
        raise ValueError(
            f"These categories make {width} visible units, but the arrays have {n_units}. Give a "
            "unit for each category, column after column."
        )
    return labels


def _coded(plain: Encoding, coding: Any) -> tuple[Encoding, ImageFormat | None]:
    width, fix = len(plain.families), "Give shift and scale, or what to_parameters gave."
    try:
        given = deepcopy(dict(coding))
        images = ImageFormat.from_record(given.pop("images", None), width)
        encoding = Encoding.from_record(plain.record() | _with_arrays(given))
        if unknown := given.keys() - encoding.record().keys():
            raise KeyError(*unknown)
        is_whole = encoding.shift.shape == encoding.scale.shape == (width,)
        if not (
            is_whole
            and (encoding.scale > 0).all()
            and np.isfinite(encoding.shift + encoding.scale).all()
        ):
            raise ValueError("each column needs a shift, and a scale above 0")
        encoding.decode(encoding.encode(np.zeros((1, width)), float), drawn=True)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(f"coding does not fit {width} columns ({error}). {fix}") from error
    return encoding, images


def _with_arrays(part: Any) -> Any:
    """Lists of numbers, as JSON would hold them, become arrays again."""
    if isinstance(part, Mapping):
        return {name: _with_arrays(x) for name, x in part.items()}
    is_numbers = isinstance(part, list) and all(
        isinstance(x, int | float) for x in np.array(part, dtype=object).flat
    )
    return np.array(part) if is_numbers else part
