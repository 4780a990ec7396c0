"""What a caller asks of a data file, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from harmonium._io.cells import folded
from harmonium._io.columns import Column, position_of, positions_named


class Targets(NamedTuple):
    """The columns that hold what is to be predicted."""

    columns: Sequence[Column] = ()
    required: bool = True  # if not, they are names, and those that the file lacks are passed over

    def positions(self, width: int, names: Sequence[str] = ()) -> list[int]:
        present = [c for c in self.columns if self.required or positions_named(str(c), names)]
        return list(dict.fromkeys(position_of(c, width, names, "--target") for c in present))


@dataclass(frozen=True)
class Known:
    """The columns that a model takes. They settle what a small file could not show by itself."""

    names: Sequence[str] = ()
    width: int = 0
    categories: Mapping[int, list[Any]] = field(default_factory=dict)
    missing: Sequence[str] = ()  # the spellings of a gap that were given in training

    @property
    def spellings(self) -> set[str]:
        return {str(label) for labels in self.categories.values() for label in labels}

    def find(self, features: list[int], names: Sequence[str]) -> dict[int, int]:
        """From a column's position in the file to its position in the model."""
        if not (names and self.names):
            return {at: own for own, at in enumerate(features) if len(features) == self.width}
        own = {spell(name): at for spell in (folded, str) for at, name in enumerate(self.names)}
        found = {at: own.get(names[at], own.get(folded(names[at]))) for at in features}
        return {position: at for position, at in found.items() if at is not None}


@dataclass(frozen=True)
class Request:
    drop: Sequence[Column]
    header: bool | Literal["auto"]
    separator: str
    decimal: str
    categorical: Sequence[Column]
    missing: Sequence[str]
    targets: Targets
    known: Known
    whole: bool


class Contents(NamedTuple):
    rows: Any
    targets: Any  # a DataFrame, or None
    positions: Sequence[int]  # in the file, of the columns of `rows`
    whole: Any  # if it was asked for: every column, and a text file's cells as they are spelt
