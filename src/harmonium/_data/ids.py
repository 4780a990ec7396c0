"""Users' own IDs, and the numbers that stand for them in the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harmonium._io.model_file import Record

_WHOLE_FLOATS = 2**53


@dataclass(frozen=True)
class Ids:
    index: pd.Index

    @classmethod
    def numbering(cls, column: Any) -> tuple["Ids", np.ndarray]:
        """Sorted where they can be, so that the order of the rows does not change the model."""
        numbers, distinct = pd.factorize(column)
        index = _as_index(distinct)
        try:
            order = index.argsort()
        except TypeError:
            order = index.map(repr).argsort()
        return cls(index[order]), np.argsort(order).astype(np.int32)[numbers]

    def __len__(self) -> int:
        return len(self.index)

    def numbers(self, column: Any) -> np.ndarray:
        """Unknown IDs are numbered on from the last known one.

        Failing an exact match, "7" finds 7 and 7 finds "7", as a file's IDs may come as either.
        """
        places, distinct = pd.factorize(column, use_na_sentinel=False)
        wanted = _as_index(distinct)
        numbers = self.index.get_indexer(wanted)
        if (unknown := numbers < 0).any():
            numbers[unknown] = [self._by_text.get(str(name), -1) for name in wanted[unknown]]
        unknown = numbers < 0
        numbers[unknown] = len(self) + np.arange(unknown.sum())
        return numbers[places]

    def extended(self, column: Any) -> tuple["Ids", np.ndarray]:
        """Append the column's unknown IDs. Gives the new IDs and the column's numbers."""
        numbers = self.numbers(column).astype(np.int32)
        is_new = numbers >= len(self)
        if not is_new.any():
            return self, numbers
        new, places = Ids.numbering(column[is_new])
        numbers[is_new] = len(self) + places
        return Ids(_as_index([*self.index, *new.index])), numbers

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {str(name): number for number, name in enumerate(self.index)}

    def record(self) -> Any:
        is_numeric = self.index.dtype.kind in "iuf"
        return self.index.to_numpy() if is_numeric else list(map(_plain, self.index))

    @classmethod
    def from_record(cls, record: Any) -> "Ids":
        return cls(_as_index(record if isinstance(record, np.ndarray) else map(_hashable, record)))


class UsersAndItems(NamedTuple):
    users: Ids
    items: Ids
    names: Sequence[str]  # of the columns of users, items and perhaps ratings

    def record(self) -> Record:
        return {"users": self.users.record(), "items": self.items.record(), "names": self.names}

    @classmethod
    def from_record(cls, record: Record) -> "UsersAndItems":
        return cls(
            Ids.from_record(record["users"]), Ids.from_record(record["items"]), record["names"]
        )


def _as_index(names: Any) -> pd.Index:
    """An array of (user, item, rating) rows turns whole IDs into floats, which this undoes."""
    index = pd.Index(list(names), dtype=object, tupleize_cols=False).infer_objects()
    if index.dtype.kind == "f" and ((index % 1 == 0) & (abs(index) <= _WHOLE_FLOATS)).all():
        return index.astype(np.int64)
    return index


def _plain(name: Any) -> Any:
    if isinstance(name, tuple):
        return list(map(_plain, name))
    if not isinstance(name, str | int | float | np.number | np.bool_):
        raise ValueError(
            f"A model file cannot hold the ID {name!r}, which is neither text nor a number. "
            "Convert the IDs with astype(str), and fit again."
        )
    return name


def _hashable(name: Any) -> Any:
    return tuple(map(_hashable, name)) if isinstance(name, list) else name
