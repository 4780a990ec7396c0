"""Aligned sequences: a record is a row, and a site a column of categories."""

import io
import re
from collections import Counter
from collections.abc import Collection, Iterable
from functools import partial
from string import ascii_letters, ascii_lowercase
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from harmonium._common.limits import check_columns
from harmonium._common.notices import shown, warn
from harmonium._io.opening import explained, optional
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
# A format's first line as it may be written and as Biopython wants it, and the lines to leave out.
_BLOCKS = {
    "Stockholm": (r"(?i)# *STOCKHOLM +1\..*", "# STOCKHOLM 1.0", r"(?m)^#=(?!GC +RF ).*"),
    "Clustal": (
        r"(?im)^\s*(?:CLUSTAL|(?:MUSCLE|PROBCONS|MSAPROBS|Kalign|Biopython) .*alignment).*",
        "CLUSTAL",
        r"(?m)^[ *:.]+$|^ +| +\d+ *$",
    ),
}


class _Record(NamedTuple):
    name: str
    place: str
    parts: list[str]


def read_alignment(text: str, kind: str, known: Known) -> pd.DataFrame:
    """`kind` is "Stockholm", "Clustal" or "FASTA", which includes A2M and A3M."""
    found, is_marked = (_parse_fasta(text), False) if kind == "FASTA" else _parse_blocks(text, kind)
    sequences = _aligned(found, known.width, is_marked)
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


def is_nucleic(alphabet: Iterable[object]) -> bool:
    return set(alphabet) - {"-"} in (set(_DNA[1:]), set(_RNA[1:]))


def synonyms(alphabet: Collection[object]) -> dict[str, str]:
    """Files write the same base as T or as U."""
    if not is_nucleic(alphabet):
        return {}
    return {"U": "T"} if "T" in alphabet else {"T": "U"}


def _parse_fasta(text: str) -> list[_Record]:
    found: list[_Record] = []
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if line.startswith(">"):
            found.append(_Record(line.lstrip("> "), f" on line {number}", []))
        elif found and line and line[0] not in ";#" and not _ANNOTATION.match(found[-1].name):
            found[-1].parts.append(letters := "".join(line.split()))
            if bad := _NOT_A_SYMBOL.search(letters):
                raise ValueError(
                    f"line {number} has {bad[0]!r}, which is neither a residue nor a gap. Remove "
                    "it, or put > before the line if it names a sequence."
                )
    return [record for record in found if not _ANNOTATION.match(record.name)]


def _parse_blocks(text: str, kind: str) -> tuple[list[_Record], bool]:
    """The records, and whether the file marks some columns as insertions."""
    biopython = optional("Bio.AlignIO", "alignments")
    first_line, banner, unread = _BLOCKS[kind]
    body = re.split(first_line, text.expandtabs(), maxsplit=1)[1]
    # Biopython insists on the layout of lines that are of no use here.
    plain = f"{banner}\n{re.sub(unread, '', body)}\n\n"
    with explained(f"{kind} file", "Give one whole alignment a file."):
        alignment = biopython.read(io.StringIO(plain), kind.lower())
        letters = np.array([np.frombuffer(bytes(record.seq), "S1") for record in alignment])
    letters[np.isin(letters, [b"~", b"_"])] = b"-"
    # Biopython turns the dots of Stockholm's insertions into gaps. The RF line still marks them,
    # or else lower case does.
    reference = alignment.column_annotations.get("reference_annotation", "")
    is_insert: Any = np.isin(list(reference), list(".-_~"))
    if is_insert.all():
        is_insert = np.char.islower(letters).any(axis=0) & ~np.char.isupper(letters).any(axis=0)
    if has_inserts := kind == "Stockholm" and 0 < is_insert.sum() < len(is_insert):
        inserts = np.where(letters == b"-", b".", np.char.lower(letters))
        letters = np.where(is_insert, inserts, np.char.upper(letters))
    else:
        letters = np.char.upper(letters)
    pairs = zip(alignment, letters, strict=True)
    return [_Record(record.id, "", [row.tobytes().decode()]) for record, row in pairs], has_inserts


def _aligned(records: list[_Record], wanted: int, has_inserts: bool) -> list[str]:
    """Give the sequences one length, which is `wanted` where that is possible."""
    sequences = ["".join(record.parts) for record in records]
    # A final * ends a sequence, unless it takes the place of a site that the others have.
    unstopped = [sequence.removesuffix("*") for sequence in sequences]
    if _width(unstopped) or not _width(sequences):
        sequences = unstopped
    matches = [sequence.translate(_NO_INSERTS) for sequence in sequences]
    if wanted and wanted in (_width(sequences), _width(matches)):
        return sequences if _width(sequences) == wanted else matches
    if _width(matches) and (has_inserts or _has_inserts(sequences)):
        warn(
            "The insertions were left out: lower-case letters and dots, or the columns that a "
            "Stockholm file's RF line has dots in. If they are aligned sites, write them in "
            "capitals, with no RF line."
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
    letters = letters.translate(str.maketrans(synonyms(alphabet)))
    if others := sorted(set(letters).difference(alphabet, _UNKNOWN)):
        problem = f"{', '.join(others)} in the sequences were read as missing"
        warn(f"{problem}. The alphabet is {alphabet}.")
    return alphabet, letters
