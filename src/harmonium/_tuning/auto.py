"""Settings that may be "auto", and the rules that models share for them."""

import math
from typing import Literal, NamedTuple, TypeVar, cast

Auto = Literal["auto"]
T = TypeVar("T")


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def resolve(setting: T | Auto, automatic: T) -> T:
    return automatic if is_auto(setting) else cast(T, setting)


class UpdateBudget(NamedTuple):
    """The length of an "auto" run: `per_root_row * sqrt(rows)` updates, within limits."""

    per_root_row: float
    fewest: int
    most: int
    fewest_epochs: int = 1

    def n_epochs(self, n_iter: int | Auto, n_rows: int, batch_size: int) -> int:
        n_updates = min(max(self.per_root_row * math.sqrt(n_rows), self.fewest), self.most)
        automatic = math.ceil(n_updates / math.ceil(n_rows / batch_size))
        return int(resolve(n_iter, max(automatic, self.fewest_epochs)))
