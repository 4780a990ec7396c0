"""Aligned sequences in FASTA: a record is a row, and a site a column of categories."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, count
from string import ascii_letters, ascii_lowercase
from typing import NamedTuple

import numpy as np
import pandas as pd

from harmonium._io.cells import shown
from harmonium._io.columns import kept_positions
from harmonium._io.limits import check_columns
from harmonium._io.request import Contents, Request
from harmonium._io.text_rows import Line

_PROTEIN, _DNA, _RNA = "-ACDEFGHIKLMNPQRSTVWY", "-ACGT", "-ACGU"
_SYMBOLS = frozenset(ascii_letters + "-.*?")
_UNKNOWN = "XN?*"  # unless the alphabet has it
_NOT_A_SYMBOL = re.compile(r"[^A-Za-z.*?-]")
_NO_INSERTS = str.maketrans("", "", ascii_lowercase + ".")
_INSERTS_AS_DOTS = str.maketrans(
    dict.fromkeys(_SYMBOLS, "M") | dict.fromkeys(ascii_lowercase + ".", ".")
)


class _Record(NamedTuple):
    line: int
    name: str
    parts: list[str]


def is_fasta(opening: list[Line]) -> bool:
    """A table may start with > too, as in ">50K,age", but goes on with separators or numbers."""
    texts = [text for _, text in _without_comments(opening)]
    first = next((text for text in texts if not text.startswith(">")), "A")
    is_sequence = re.search("[A-Za-z-]", first) and not re.search(r"[,;|\t]", first)
    return bool(texts and texts[0].startswith(">") and is_sequence)


def read_fasta(lines: Iterable[Line], request: Request) -> Contents:
    records = list(_parse(lines))
    sequences = _aligned(records, request.known.width)
    width = len(sequences[0])
    check_columns(width)
    letters = "".join(sequences).upper().replace(".", "-")
    alphabet, letters = _in_alphabet(letters, request.known.spellings)

    lookup = np.array([alphabet.find(chr(code)) for code in range(128)], dtype=np.int8)
    codes = lookup[np.frombuffer(letters.encode(), np.uint8)].reshape(-1, width)
    kind = pd.CategoricalDtype(list(alphabet))
    names = [f"site{number}" for number in range(1, width + 1)]
    sites = [pd.Categorical.from_codes(site, dtype=kind) for site in codes.T]
    table = pd.DataFrame(dict(zip(names, sites, strict=True)), [record.name for record in records])

    targets = request.targets.positions(width, names)
    kept = kept_positions(width, [*request.drop, *targets], names)
    return Contents(table.iloc[:, kept], table.iloc[:, targets] if targets else None, kept, table)


def records(blocks: Iterable[np.ndarray], names: Iterable[str] | None) -> Iterator[str]:
    """The text of each row. A missing cell is X."""
    titles = (f"sample{number}" for number in count(1)) if names is None else names
    rows = chain.from_iterable(block.tolist() for block in blocks)
    for row, title in zip(rows, titles, strict=False):
        letters = ["X" if cell != cell else cell for cell in row]
        if not _SYMBOLS.issuperset(letters):
            bad = next(cell for cell in letters if cell not in _SYMBOLS)
            raise ValueError(
                f"FASTA takes one letter a cell, and these rows hold {shown(str(bad))}. "
                "Write a .csv file instead."
            )
        yield f">{' '.join(title.splitlines())}\n{''.join(letters)}\n"


def _without_comments(lines: Iterable[Line]) -> Iterator[Line]:
    stripped = ((number, text.strip()) for number, text in lines)
    return ((number, text) for number, text in stripped if text and text[0] not in ";#")


def _parse(lines: Iterable[Line]) -> Iterator[_Record]:
    """A record is yielded at its title, and its parts are added afterwards."""
    parts: list[str] = []
    for number, text in _without_comments(lines):
        if text.startswith(">"):
            parts = []
            yield _Record(number, text.lstrip("> "), parts)
            continue
        parts.append("".join(text.split()))
        if bad := _NOT_A_SYMBOL.search(parts[-1]):
            raise ValueError(
                f"line {number} has {bad[0]!r}, which is neither a residue nor a gap. Remove it, "
                "or put > before the line if it names a sequence."
            )


def _aligned(records: list[_Record], wanted: int) -> list[str]:
    """The sequences, of one length. If they can have the `wanted` one, they do."""
    sequences = ["".join(record.parts) for record in records]
    # A final * ends a sequence, unless it takes the place of a site that the others have.
    unstopped = [sequence.removesuffix("*") for sequence in sequences]
    if _width(unstopped) or not _width(sequences):
        sequences = unstopped
    matches = [sequence.translate(_NO_INSERTS) for sequence in sequences]
    if wanted and wanted in (_width(sequences), _width(matches)):
        return sequences if _width(sequences) == wanted else matches
    if _width(matches) and _has_inserts(sequences):
        warnings.warn(
            "Lower-case letters and dots were left out, as the insertions of an A2M or A3M file. "
            "If they are aligned sites, write them in capitals.",
            stacklevel=2,
        )
        return matches
    if not _width(sequences):
        is_a3m = _agreement(matches) > _agreement(sequences) and _has_inserts(sequences)
        raise _unaligned(records, matches if is_a3m else sequences)
    return sequences


def _width(sequences: list[str]) -> int:
    """The length that all share, or 0."""
    return len(sequences[0]) if _agreement(sequences) == len(sequences) else 0


def _agreement(sequences: list[str]) -> int:
    return max(Counter(map(len, sequences)).values())


def _has_inserts(sequences: list[str]) -> bool:
    """In A2M, lower case and dots have columns of their own. In A3M, the dots are left out."""
    if all(sequence == sequence.upper() for sequence in sequences):
        return False
    return not _width(sequences) or len({s.translate(_INSERTS_AS_DOTS) for s in sequences}) == 1


def _unaligned(records: list[_Record], sequences: list[str]) -> ValueError:
    lengths = list(map(len, sequences))
    usual = Counter(filter(None, lengths)).most_common(1)
    if not usual:
        return ValueError("there are no rows of data: the records hold no sequences.")
    width = usual[0][0]
    odd = next(at for at, length in enumerate(lengths) if length != width)
    return ValueError(
        f"the sequence {shown(records[odd].name)} on line {records[odd].line} has {lengths[odd]} "
        f"sites, but {shown(records[lengths.index(width)].name)} has {width}. "
        "Align the sequences first, or remove that one."
    )


def _in_alphabet(letters: str, known: set[str]) -> tuple[str, str]:
    """The alphabet, which is a model's if it has one, and `letters` with T and U made one."""
    if known and known <= _SYMBOLS:
        alphabet = "".join(sorted({*known, "-"}))
    elif sum(map(letters.count, "ACGTUN")) >= 0.9 * (len(letters) - sum(map(letters.count, "-X?"))):
        alphabet = _RNA if letters.count("U") > letters.count("T") else _DNA
    else:
        alphabet = _PROTEIN
    if alphabet in (_DNA, _RNA):
        letters = letters.translate(str.maketrans("TU", 2 * alphabet[-1]))
    if others := sorted(set(letters).difference(alphabet, _UNKNOWN)):
        warnings.warn(
            f"{', '.join(others)} in the sequences were read as missing. The alphabet is "
            f"{alphabet}.",
            stacklevel=2,
        )
    return alphabet, letters
