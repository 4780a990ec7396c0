"""Reading the mutants that `harmonium mutations` is given."""

import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from harmonium._cli.options import Reader
from harmonium.sequences._notation import HOW_TO_WRITE, is_mutant


def read_mutants(words: list[str], read: Reader, letters: list[Any]) -> tuple[Any, Any]:
    """A table, and its column of mutants. The words are mutants' names, or that of one file."""
    if len(words) > 1 or is_mutant(words[0], letters):
        return pd.DataFrame({"mutant": words}), words
    if not (path := Path(words[0])).exists():
        raise ValueError(f"{words[0]} is neither a file nor a mutant's name. {HOW_TO_WRITE}")

    def count_mutants(cells: Any) -> int:
        return sum(is_mutant(str(cell), letters) for cell in cells)

    def headerless() -> Any:
        table = pd.DataFrame(replace(read, header=False)(path)[0])
        if table.shape[1] > 1:
            return table.add_prefix("column")
        return table.set_axis(["mutant"], axis=1)

    # A list is all text, so only its first line can tell whether it has a header.
    is_headerless = read.header is False
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):
        is_headerless |= not read.header and count_mutants(headerless().iloc[0]) > 0
    table = headerless() if is_headerless else pd.DataFrame(replace(read, header=True)(path)[0])
    counts = table.apply(count_mutants)
    if not counts.any():
        raise ValueError(f"{words[0]} has no column of mutants. {HOW_TO_WRITE}")
    if (counts == counts.max()).sum() > 1:
        raise ValueError(
            f"{words[0]} has several columns of mutants. Leave others out with --drop."
        )
    if is_mutant(name := str(table.columns[counts.argmax()]), letters):
        raise ValueError(f"{words[0]} has a title, and then {name}. Put a header between them.")
    return table, table.iloc[:, counts.argmax()]
