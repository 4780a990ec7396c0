"""What a caller asks of a data file, such as columns by name, and what it gets back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple, Self

from harmonium._common.notices import shown
from harmonium._io.cells import folded

Column = str | int


class Targets(NamedTuple):
    """The columns that hold what is to be predicted."""

    columns: Sequence[Column] = ()
    required: bool = True  # if not, names that the file lacks are passed over


@dataclass(frozen=True)
class Known:
    """The columns that a model takes. They settle what a small file could not show by itself."""

    names: Sequence[str] = ()
    width: int = 0
    categories: Mapping[int, list[Any]] = field(default_factory=dict)
    missing: Sequence[str] = ()  # the spellings of a missing cell that were given in training

    @property
    def spellings(self) -> set[str]:
        return {str(label) for labels in self.categories.values() for label in labels}

    def find(self, features: list[int], names: Sequence[str]) -> dict[int, int]:
        """Map a column's position in the file to its position in the model."""
        if not (names and self.names):
            return {at: own for own, at in enumerate(features) if len(features) == self.width}
        own = {spell(name): at for spell in (folded, str) for at, name in enumerate(self.names)}
        found = {at: own.get(names[at], own.get(folded(names[at]))) for at in features}
        return {position: at for position, at in found.items() if at is not None}


@dataclass(frozen=True)
class Request:
    """The options of `read_data`, and then what only the command asks for."""

    drop: Sequence[Column] = ()
    header: bool | Literal["auto"] = "auto"
    separator: str = "auto"
    decimal: str = "auto"
    categorical: Sequence[Column] = ()
    missing: Sequence[str] = ()
    encoding: str | None = None
    variable: str | None = None
    targets: Targets = field(default_factory=Targets)
    known: Known = field(default_factory=Known)
    whole: bool = False
    label_apart: bool = False  # whether a format's own label is a target, and never a feature
    labels_for: int = 0  # if not 0, the file holds the targets of this many rows, and no features

    def __post_init__(self) -> None:
        if not isinstance(self.header, bool) and self.header != "auto":
            raise ValueError(f"header must be 'auto', True or False, not {self.header!r}.")
        if not re.fullmatch(r'auto|tab|\\t|space|_|[^\w"#+\-.\r\n]', str(self.separator)):
            raise ValueError(
                "separator (--separator) must be 'auto', 'tab', 'space' or one character such as "
                f"';', not {self.separator!r}."
            )
        if not isinstance(self.variable, str | None):
            raise ValueError(f"variable must be a name, as text, not {self.variable!r}.")
        if (mark := self.decimal) not in ("auto", ".", ","):
            raise ValueError(f"decimal (--decimal) must be 'auto', '.' or ',', not {mark!r}.")

    def with_label_first(self) -> Self:
        """Adapt the request to a format whose first column is each row's label."""
        if not self.label_apart:
            return self
        is_named = self.targets.required and self.targets.columns
        targets = self.targets if is_named else Targets([0])
        return replace(self, drop=[*self.drop, 0], targets=targets)

    def targets_in(self, width: int, names: Sequence[str] = (), first: int = 0) -> list[int]:
        """In a file of labels with none named, they are all the columns from `first` on."""
        columns, required = self.targets
        present = (c for c in columns if required or positions_named(str(c), names))
        named = list(dict.fromkeys(position_of(c, width, names, "--target") for c in present))
        return list(range(first, width)) if self.labels_for and not named else named

    def features_in(
        self, width: int, others: Sequence[int], names: Sequence[str] = ()
    ) -> list[int]:
        if self.labels_for:
            return []
        dropped = {position_of(c, width, names, "drop (--drop)") for c in (*self.drop, *others)}
        if len(dropped) == width:
            raise ValueError("drop (--drop) leaves no columns. Keep at least one.")
        return [at for at in range(width) if at not in dropped]

    def categorical_in(self, width: int, names: Sequence[str]) -> list[int]:
        option = "categorical (--categorical)"
        return [position_of(column, width, names, option) for column in self.categorical]


class Contents(NamedTuple):
    rows: Any
    targets: Any  # a DataFrame, or None
    positions: Sequence[int]  # in the file, of the columns of `rows`
    whole: Any  # if it was asked for: every column, and a text file's cells as they are spelt
    image_shape: tuple[int, ...] = ()  # if the rows were images


def is_position(column: Column) -> bool:
    return re.fullmatch(r"\s*-?\d+\s*", str(column)) is not None


def positions_named(name: str, names: Sequence[str]) -> list[int]:
    """Where `name` is in `names`; failing an exact match, letter case and stray spaces aside."""
    exact = [at for at, other in enumerate(names) if other == name]
    return exact or [at for at, other in enumerate(names) if folded(other) == folded(name)]


def position_of(column: Column, width: int, names: Sequence[str], option: str) -> int:
    matches = positions_named(column, names) if isinstance(column, str) else []
    if len(matches) == 1:
        return matches[0]
    if is_position(column):
        if -width <= int(column) < width:
            return int(column) % width
        problem = f"there is no column at position {int(column)}"
    elif matches:
        problem = f"{len(matches)} columns are named {shown(str(column))}"
    elif names:
        closest = get_close_matches(str(column), names, n=1, cutoff=0)[0]
        problem = f"no column is named {shown(str(column))} (the closest is {shown(closest)})"
    else:
        problem = f"there is no header in which to find {shown(str(column))}"
    raise ValueError(f"{problem}. {option} takes positions from 0 to {width - 1}.")
