"""Choosing each column's family of units, and learning its encoding from the training rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse

from harmonium._common.limits import MOST_CATEGORIES
from harmonium._common.notices import literal
from harmonium._data.encoding import Encoding
from harmonium._data.joint_warp import joint_warp
from harmonium._data.non_features import refuse_doubtful_text, warn_of_codes, warn_of_numbered_ids
from harmonium._data.spikes import Spikes
from harmonium._data.support import Support
from harmonium._data.survey import survey
from harmonium._data.table import Categories, Table, as_frame
from harmonium._data.tails import Tails
from harmonium._data.warp import Warp
from harmonium._tuning.auto import is_auto

UNIT_RANGE, PIXEL_RANGE = (0.0, 1.0), (0.0, 255.0)
_ENOUGH_ROWS = 10_000  # to learn an encoding from
_GLANCED_ROWS = 500
_MOST_CODES = 32  # in a column of whole numbers that are taken as categories
# A table could pass for a smaller image, unless its range is exactly that of 8-bit pixels.
_FEWEST_PIXELS, _FEWEST_8_BIT_PIXELS = 64, 9
_FEWEST_FAINT_FEATURES = 16


Visible: TypeAlias = str | Mapping[Any, str]
InputRange: TypeAlias = Sequence[float] | str
# A model of "cells" or "frames" must give back single values, so each column gets its own family.
# Frames are left unstandardised, as a series finds its own wild cells.
# A model of "states" has only discrete units, so it takes whole numbers as categories.
Purpose: TypeAlias = Literal["rows", "cells", "frames", "states"]
# Gives the table of the training rows, and that of all rows to learn the encoding from.
TableReader = Callable[[Any, Categories], tuple[Table, Table]]


def learn_encoding(
    X: Any,
    visible: Visible,
    input_range: InputRange,
    read: TableReader,
    purpose: Purpose,
) -> tuple[Encoding, Table]:
    """The encoding, and the table of `X`."""
    if isinstance(X, pd.DataFrame) and (visible == "auto" or isinstance(visible, Mapping)):
        warn_of_numbered_ids(X, _asked_for(X.columns.tolist(), visible))
    if isinstance(visible, Mapping) or visible == "categorical" or _is_mixed(X):
        return _learn_by_column(as_frame(X), visible, input_range, read, purpose)
    table, seen = read(X, {})
    encoding = _of_one_family(seen, visible, input_range, purpose)
    is_free = visible == "auto" and not sparse.issparse(X)
    if purpose == "states" and encoding.layout.continuous:
        return _learn_by_column(as_frame(X), visible, input_range, read, purpose)
    if is_free and encoding.layout.continuous and purpose != "frames":
        warn_of_codes(seen.sample(_GLANCED_ROWS))
    if purpose != "rows" and is_free and encoding.layout.continuous:
        # Some may be bits.
        return _learn_by_column(as_frame(X), visible, input_range, read, purpose)
    encoding = encoding if purpose == "frames" else standardised(encoding, seen)
    if _kinds_in(X) == {"b"} and encoding.input_range == UNIT_RANGE:
        encoding = replace(encoding, dtypes=dict.fromkeys(range(X.shape[1]), "bool"))
    return encoding, table


def with_integers(encoding: Encoding, X: Any) -> Encoding:
    """So that the integer columns of a table of numbers are drawn as integers."""
    if not (isinstance(X, pd.DataFrame) and encoding.layout.continuous and encoding.support):
        return encoding
    integers = [at for at, dtype in enumerate(X.dtypes) if dtype.kind in "iu"]
    own = {at: "int" for at in integers if at not in encoding.categories}
    return replace(encoding, dtypes=encoding.dtypes | own)


def with_unlabelled(table: Table, unlabelled: Callable[[], Table]) -> Table:
    """A few labelled rows may not show a column's range."""
    if table.values.shape[0] >= _ENOUGH_ROWS:
        return table
    others = unlabelled().values
    parts = [table.values, others[:: math.ceil(others.shape[0] / _ENOUGH_ROWS)]]
    any_sparse = any(map(sparse.issparse, parts))
    both = (
        sparse.vstack(list(map(sparse.csr_array, parts)), "csr") if any_sparse else np.vstack(parts)
    )
    return Table(both, allow_missing=True, group=table.group)


def _of_one_family(
    table: Table, visible: str, input_range: InputRange, purpose: Purpose
) -> Encoding:
    low, high = resolve_range(table, input_range)
    if visible == "auto":
        if not is_auto(input_range):
            visible = "bernoulli"
        elif table.lies_in(low, high):
            visible = "bernoulli" if _are_intensities(table, high, purpose) else "gaussian"
        else:
            visible = "spin" if _are_spins(table) else "gaussian"
    width = table.values.shape[1]
    if visible == "bernoulli":
        return Encoding.bernoulli(width, low, high)
    return Encoding([visible] * width, np.zeros(width), np.ones(width))


def resolve_range(table: Table | None, input_range: InputRange) -> tuple[float, float]:
    if not is_auto(input_range):
        return float(input_range[0]), float(input_range[1])
    if table is None or (table.lowest, table.highest) != PIXEL_RANGE:
        return UNIT_RANGE
    whole = table.values.dtype.kind in "iu" or not table.find(lambda x: x != np.rint(x))
    return PIXEL_RANGE if whole else UNIT_RANGE


def standardised(
    encoding: Encoding, table: Table, *, warped: bool = True, earlier: Support | None = None
) -> Encoding:
    """Give each Gaussian column mean 0 and variance 1 in `table`, and record its support."""
    warp, support = survey(table, encoding.layout.families, earlier)
    encoding = replace(encoding, warp=warp if warped else Warp(), support=support)
    return _scaled(encoding, support, table) if encoding.layout.continuous else encoding


def for_full_covariance(encoding: Encoding, table: Table) -> Encoding:
    """With spikes, whose gaps only such a model's chains can cross, joint warps and heavy tails."""
    support = encoding.support
    assert support
    rows = _tame_rows(table, support)
    columns = np.flatnonzero(encoding.layout.families == "gaussian")
    spikes = Spikes.of({at: rows[~np.isnan(rows[:, at]), at] for at in columns.tolist()})
    warp = joint_warp(spikes(rows), columns.tolist(), rows[:, spikes.columns] == spikes.values)
    encoding = _scaled(replace(encoding, spikes=spikes, warp=warp), support, table)
    return replace(encoding, tails=Tails.around(encoding.standardised(rows), columns))


def _tame_rows(table: Table, support: Support) -> np.ndarray:
    """Some of the rows, in which wild cells are missing."""
    rows = table.sample(_ENOUGH_ROWS).astype(np.float64)
    return np.where(support.is_wild(rows), np.nan, rows)


def _scaled(encoding: Encoding, support: Support, table: Table) -> Encoding:
    is_gaussian = encoding.layout.families == "gaussian"
    # Measured from one of its values, a constant column has exactly no spread.
    some = encoding.warp(encoding.spikes(np.where(is_gaussian, support.bounds[0], 0)))

    def offsets(values: np.ndarray) -> np.ndarray:
        return encoding.warp(encoding.spikes(values.clip(*support.bounds))) - some

    counts = table.total(lambda x: np.count_nonzero(~np.isnan(x), axis=0))
    means = table.total(lambda x: np.nansum(offsets(x), axis=0)) / counts
    spread = np.sqrt(table.total(lambda x: np.nansum((offsets(x) - means) ** 2, axis=0)) / counts)
    return replace(
        encoding,
        shift=np.where(is_gaussian, some + means, encoding.shift),
        scale=np.where(is_gaussian & (spread > 0), spread, encoding.scale),
    )


def widened(encoding: Encoding, table: Table) -> Encoding:
    """Widen the support to cover `table`, for training that continues on new rows."""
    if encoding.support is None or not (encoding.layout.continuous or encoding.support.levels):
        return encoding
    _, support = survey(table, encoding.layout.families, encoding.support)
    support, tails = encoding.support | support, encoding.tails
    if tails:
        tails = tails.widened(encoding.standardised(_tame_rows(table, support)))
    return replace(encoding, support=support, tails=tails)


def _are_intensities(table: Table, top: float, purpose: Purpose) -> bool:
    """Whether values from 0 to `top` are like pixels or probabilities, and not measurements."""
    seen = np.ma.masked_invalid(table.sample(_GLANCED_ROWS).astype(float) / top)
    spans = np.ma.ptp(seen, axis=0).filled(0)
    grey_shares = ((seen > 0) & (seen < 1)).mean(axis=0).filled(0) * (spans > 0)
    if not grey_shares.any():
        return True
    if purpose in ("cells", "frames") and np.mean(grey_shares > 0.5) > 0.5:
        return False  # a drawn bit would say little of the value that is wanted
    go_from_dark_to_light = np.sum(spans > 0.5) >= 2 / 3 * np.sum(spans > 0)
    if top != 1:
        return len(spans) >= _FEWEST_8_BIT_PIXELS and go_from_dark_to_light
    is_ink = grey_shares.mean() < 0.5
    is_photograph = go_from_dark_to_light and len(np.unique(seen.compressed())) <= 256
    is_image = len(spans) >= _FEWEST_PIXELS and (is_ink or is_photograph)
    return is_image or _are_probabilities(seen[:, grey_shares > 0])


def _are_probabilities(grey: np.ma.MaskedArray) -> bool:
    """Whether bits drawn with these chances would still tell the rows apart.

    A column's contrast is its share of such a bit's variance: 1 for bits, and 1/3 if uniform.
    """
    means, cells = grey.mean(axis=0), grey.compressed()
    contrasts = (grey.var(axis=0) / (means * (1 - means))).filled(1)
    # Measurements are rounded, or scaled to start at 0. A model's probabilities are neither.
    if not cells.all() or np.abs(cells - cells.round(5)).max() < 1e-7:
        return bool(np.median(contrasts) > 0.6)
    add_up_to_a_bit = len(contrasts) >= _FEWEST_FAINT_FEATURES and contrasts.sum() > 1
    return bool(add_up_to_a_bit or np.median(contrasts) > 0.4)


def are_grey_levels(encoding: Encoding) -> bool:
    """Whether Gaussian columns are an image's: many, of whole numbers, and mostly of one range."""
    support = encoding.support
    if support is None or len(encoding.families) < _FEWEST_PIXELS or not support.whole.all():
        return False
    return bool(np.mean(support.bounds[1] == support.bounds[1].max()) > 0.5)


def _are_spins(table: Table) -> bool:
    return table.lies_in(-1, 1) and not table.find(lambda x: np.abs(x) != 1)


def _is_mixed(X: Any) -> bool:
    kinds = _kinds_in(X)
    return bool(kinds - set("iuf")) and kinds != {"b"}


def _kinds_in(X: Any) -> set[str]:
    kinds = {dtype.kind for dtype in X.dtypes} if isinstance(X, pd.DataFrame) else set()
    return {_observed(column).dtype.kind for _, column in X.items()} if "O" in kinds else kinds


def _observed(column: pd.Series) -> pd.Series:
    """pandas holds SQL's decimals as objects, and also booleans that have a missing value."""
    seen = column.dropna().infer_objects()
    return seen.astype(float) if infer_dtype(seen) == "decimal" else seen


def _learn_by_column(
    frame: pd.DataFrame,
    visible: Visible,
    input_range: InputRange,
    read: TableReader,
    purpose: Purpose,
) -> tuple[Encoding, Table]:
    asked = _asked_for(frame.columns.tolist(), visible)
    columns = [_observed(column) for _, column in frame.items()]
    families = list(map(_family_of, columns, asked))
    if purpose == "states" and "gaussian" in families:
        families, asked = _as_codes(columns, families, asked)
    categories = {
        position: _categories_of(columns[position], asked[position])
        for position, family in enumerate(families)
        if family == "categorical"
    }
    dtypes = {
        position: _type_name(column)
        for position, (column, family) in enumerate(zip(columns, families, strict=True))
        if (column.dtype.kind, family) == ("b", "bernoulli")
        or (column.dtype.name, family) == ("category", "categorical")
    }
    table, seen = read(frame, categories)
    shift, scale = np.zeros(len(families)), np.ones(len(families))
    ranged = [at for at, family in enumerate(asked) if family == "bernoulli" and at not in dtypes]
    if ranged:
        low, high = resolve_range(
            Table(seen.values[:, ranged], allow_missing=True, group=seen.group), input_range
        )
        shift[ranged], scale[ranged] = low, high - low
    elif not is_auto(input_range):
        raise ValueError(
            "input_range applies to Bernoulli columns of numbers. Name those in visible, as in "
            "visible={'score': 'bernoulli'}, or leave input_range at 'auto'."
        )
    encoding = Encoding(families, shift, scale, categories, dtypes)
    return encoding if purpose == "frames" else standardised(encoding, seen), table


def _as_codes(
    columns: list[pd.Series], families: list[str], asked: list[str]
) -> tuple[list[str], list[str]]:
    """With categories in place of Gaussian units; and in a table of codes, in place of bits too."""
    for column, family, own in zip(columns, families, asked, strict=True):
        if family == "gaussian" and (
            own != "auto" or (column % 1).any() or column.nunique() > _MOST_CODES
        ):
            raise ValueError(
                f"Column {literal(column.name)} holds measurements, and a BoltzmannMachine has "
                "only discrete units. Cut it into bins, as with pandas.qcut, or use an RBM. If "
                f"its values are categories, set visible={{{literal(column.name)}: 'categorical'}}."
            )
    are_all_codes = set(asked) == {"auto"} and all(x.dtype.kind in "iuf" for x in columns)
    are_codes = [are_all_codes or family == "gaussian" for family in families]
    families, asked = (np.where(are_codes, "categorical", x).tolist() for x in (families, asked))
    return families, asked


def _type_name(column: pd.Series) -> str:
    if column.dtype.kind == "b":
        return "bool"
    return "ordered" if column.cat.ordered else "category"


def _asked_for(names: list[Any], visible: Visible) -> list[str]:
    if not isinstance(visible, Mapping):
        return [visible] * len(names)
    asked = ["auto"] * len(names)
    for column, family in visible.items():
        if column in names:
            asked[names.index(column)] = family
        elif isinstance(column, Integral) and 0 <= int(column) < len(names):
            asked[column] = family
        else:
            raise ValueError(
                f"visible names the column {literal(column)}, which X lacks. Give a column's name, "
                f"or a position from 0 to {len(names) - 1}."
            )
    return asked


def _family_of(column: pd.Series, asked: str) -> str:
    if column.dtype.kind in "Mm" or infer_dtype(column) in ("date", "time", "period"):
        raise ValueError(
            f"Column {literal(column.name)} holds dates or times. Leave it out, or turn it into "
            "numbers."
        )
    if asked != "auto":
        return asked
    if column.dtype.kind not in "biuf":
        return "categorical"
    values = column.astype(float)
    if values.isin([0, 1]).all():
        return "bernoulli"
    return "spin" if values.isin([-1, 1]).all() else "gaussian"


def _categories_of(column: pd.Series, asked: str) -> list[Any]:
    name, declared = column.name, column.dtype.name == "category"
    kinds = set(map(type, column.cat.categories if declared else column.tolist()))
    if not all(issubclass(kind, str | int | float | np.number) for kind in kinds):
        raise ValueError(
            f"Column {literal(name)} holds values that are neither text nor numbers. Convert them, "
            "as with astype(str), or leave it out."
        )
    labels = pd.Categorical(column).categories.tolist()
    if len(labels) > MOST_CATEGORIES:
        raise ValueError(
            f"Column {literal(name)} has {len(labels):,} categories, and the limit is "
            f"{MOST_CATEGORIES:,}. Leave it out, or merge the rare ones."
        )
    if asked == "auto" and not declared:
        refuse_doubtful_text(column, labels)
    return labels
