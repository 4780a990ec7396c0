"""Aligned sequences: a record is a row, and a site a column of categories."""

import io
import re
import warnings
from collections import Counter
from functools import partial
from string import ascii_letters, ascii_lowercase
from typing import NamedTuple

import numpy as np
import pandas as pd

from harmonium._io.cells import shown
from harmonium._io.libraries import explained, optional
from harmonium._io.limits import check_columns
from harmonium._io.request import Known

# A key of `DataFrame.attrs`: the first record's title and letters, with insertions in lower case.
FIRST_RECORD = "first_record"
_PROTEIN, _DNA, _RNA = "-ACDEFGHIKLMNPQRSTVWY", "-ACGT", "-ACGU"
SYMBOLS = frozenset(ascii_letters + "-.*?")
_UNKNOWN = "XN?*"  # unless the alphabet has it
_NOT_A_SYMBOL = re.compile(r"[^A-Za-z.*?-]")
_ANNOTATION = re.compile(r"(ss|sa|aa)_(pred|conf|dssp)\b")  # HH-suite's records of structure
_INSERTS = ascii_lowercase + "."
_NO_INSERTS = str.maketrans("", "", _INSERTS)
_INSERTS_AS_DOTS = str.maketrans({symbol: "." if symbol in _INSERTS else "M" for symbol in SYMBOLS})


class _Record(NamedTuple):
    name: str
    place: str
    parts: list[str]


def read_alignment(text: str, kind: str, known: Known) -> pd.DataFrame:
    """`kind` is "Stockholm", "Clustal" or "FASTA", which includes A2M and A3M."""
    found = _parse_fasta(text) if kind == "FASTA" else _parse_blocks(text, kind)
    sequences = _aligned(found, known.width)
    check_columns(width := len(sequences[0]))
    letters = "".join(sequences).upper().replace(".", "-")
    alphabet, letters = _in_alphabet(letters, known.spellings)

    lookup = np.array([alphabet.find(chr(code)) for code in range(128)], dtype=np.int8)
    codes = lookup[np.frombuffer(letters.encode(), np.uint8)].reshape(-1, width)
    as_letters = partial(pd.Categorical.from_codes, dtype=pd.CategoricalDtype(list(alphabet)))
    sites = {site_name(number): as_letters(site) for number, site in enumerate(codes.T, start=1)}
    table, first = pd.DataFrame(sites, [record.name for record in found]), "".join(found[0].parts)
    has_inserts = len(first.removesuffix("*")) > width
    first = first.replace(".", "").removesuffix("*") if has_inserts else letters[:width]
    table.attrs[FIRST_RECORD] = [found[0].name, first]
    return table


def site_name(number: int) -> str:
    return f"site{number}"


def _parse_fasta(text: str) -> list[_Record]:
    found: list[_Record] = []
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if line.startswith(">"):
            found.append(_Record(line.lstrip("> "), f" on line {number}", []))
        elif line and line[0] not in ";#" and not _ANNOTATION.match(found[-1].name):
            found[-1].parts.append(letters := "".join(line.split()))
            if bad := _NOT_A_SYMBOL.search(letters):
                raise ValueError(
                    f"line {number} has {bad[0]!r}, which is neither a residue nor a gap. Remove "
                    "it, or put > before the line if it names a sequence."
                )
    return [record for record in found if not _ANNOTATION.match(record.name)]


def _parse_blocks(text: str, kind: str) -> list[_Record]:
    biopython = optional("Bio.AlignIO", "alignments")
    with explained(f"{kind} file", "Give one whole alignment a file."):
        alignment = biopython.read(io.StringIO(text.strip() + "\n"), kind.lower())
        letters = np.array([np.frombuffer(bytes(record.seq), "S1") for record in alignment])
    # Biopython turns the dots of Stockholm's insertions into gaps. Lower case still marks them.
    is_insert = np.char.islower(letters).any(axis=0) & ~np.char.isupper(letters).any(axis=0)
    if kind == "Stockholm" and np.char.isupper(letters).any():
        letters[is_insert & (letters == b"-")] = b"."
    pairs = zip(alignment, letters, strict=True)
    return [_Record(record.id, "", [row.tobytes().decode()]) for record, row in pairs]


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
            "Lower-case letters and dots were left out, as the insertions of an A2M, A3M or "
            "Stockholm file. If they are aligned sites, write them in capitals.",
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
    return max(Counter(map(len, sequences)).values(), default=-1)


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
        f"the sequence {shown(records[odd].name)}{records[odd].place} has {lengths[odd]} "
        f"sites, but {shown(records[lengths.index(width)].name)} has {width}. "
        "Align the sequences first, or remove that one."
    )


def _in_alphabet(letters: str, known: set[str]) -> tuple[str, str]:
    """The alphabet, which is a model's if it has one, and `letters` with T and U made one."""
    if known and known <= SYMBOLS:
        alphabet = "".join(sorted({*known, "-"}))
    elif sum(map(letters.count, "ACGTUN")) >= 0.9 * (len(letters) - sum(map(letters.count, "-X?"))):
        alphabet = _RNA if letters.count("U") > letters.count("T") else _DNA
    else:
        alphabet = _PROTEIN
    if alphabet in (_DNA, _RNA):
        letters = letters.translate(str.maketrans("TU", 2 * alphabet[-1]))
    if others := sorted(set(letters).difference(alphabet, _UNKNOWN)):
        problem = f"{', '.join(others)} in the sequences were read as missing"
        warnings.warn(f"{problem}. The alphabet is {alphabet}.", stacklevel=2)
    return alphabet, letters
