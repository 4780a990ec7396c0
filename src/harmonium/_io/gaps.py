"""Which cells of a text table are missing."""

from collections.abc import Sequence

from harmonium._io.cells import is_missing, meaning


class Gaps:
    """The usual spellings and those that the user names. Naming "" keeps the usual ones as text."""

    def __init__(self, named: Sequence[str]) -> None:
        self._named = {meaning(spelling) for spelling in named}
        self.are_settled = "" in named
        self.numbers = [value for value in self._named if isinstance(value, float)]

    def among_numbers(self, cell: str) -> bool:
        return is_missing(cell) or self.is_named(cell)

    def among_labels(self, cell: str) -> bool:
        # "None" is the usual answer to "which allergies?".
        is_usual = is_missing(cell) and cell.lower() != "none" and not self.are_settled
        return not cell or is_usual or self.is_named(cell)

    def is_named(self, cell: str) -> bool:
        return bool(self._named) and meaning(cell) in self._named
