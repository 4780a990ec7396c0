"""What the command does for an alignment: weighting its sequences, and reading mutants."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from harmonium._cli import terminal
from harmonium._cli.options import Reader

Weighting = Annotated[
    bool,
    Option(
        "--weighting/--no-weighting",
        help="Whether an alignment's sequences that are 80% alike share one weight.",
    ),
]


def weights_for(model: Any, rows: Any, quiet: bool) -> dict[str, Any]:
    """The argument of `fit` that weights the rows, if they were read from an alignment."""
    from harmonium._io.fasta import FIRST_RECORD
    from harmonium.sequences._weights import USUAL_IDENTITY, weights_on_threads

    if FIRST_RECORD not in getattr(rows, "attrs", ()):
        return {}
    weights = weights_on_threads(rows, USUAL_IDENTITY, model.n_threads)
    if not quiet:
        terminal.say(
            f"Sequences that are {USUAL_IDENTITY:.0%} alike share one weight, so {len(rows):,} "
            f"count as {weights.sum():,.0f}. To count each once, use --no-weighting."
        )
    return {"sample_weight": weights}


def read_mutants(words: list[str], read: Reader) -> tuple[Any, Any]:
    """A table, and its column of mutants. The words are mutants' names, or that of one file."""
    import pandas as pd

    from harmonium.sequences._mutations import MUTANT

    if len(words) > 1 or MUTANT.fullmatch(words[0]):
        return pd.DataFrame({"mutant": words}), words

    def count_mutants(cells: Any) -> int:
        return sum(bool(MUTANT.fullmatch(str(cell).strip())) for cell in cells)

    # A list is all text, so only its first line can tell whether it has a header.
    table = pd.DataFrame(replace(read, header=read.header is not False)(Path(words[0]))[0])
    if count_mutants(table.columns):
        table = pd.DataFrame(replace(read, header=False)(Path(words[0]))[0])
        table = (
            table.add_prefix("column") if table.shape[1] > 1 else table.set_axis(["mutant"], axis=1)
        )
    counts = table.apply(count_mutants)
    if not counts.any():
        raise ValueError(f"{words[0]} has no column of mutants. Write them as H24A or H24A:E26K.")
    if (counts == counts.max()).sum() > 1:
        raise ValueError(
            f"{words[0]} has several columns of mutants. Leave others out with --drop."
        )
    return table, table.iloc[:, counts.argmax()]
