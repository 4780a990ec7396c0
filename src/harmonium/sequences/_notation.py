"""Mutants' names, such as H24A or those of HGVS, and the residue numbers that they refer to."""

import re
from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from harmonium._common.notices import shown, warn
from harmonium._io.fasta import FIRST_RECORD, is_nucleic, site_name, synonyms
from harmonium.sequences._sites import GAP

STOP = "*"
HOW_TO_WRITE = (
    "Write the wild type's letter, the residue's number and the new letter, as in H24A, and join "
    "several with colons. HGVS serves too: p.His24Ala for a protein, and n.5T>A for DNA or RNA."
)
_AMINO_ACIDS = "ALA CYS ASP GLU PHE GLY HIS ILE LYS LEU MET ASN PRO GLN ARG SER THR VAL TRP TYR"
_LETTERS = dict(zip(_AMINO_ACIDS.split(), "ACDEFGHIKLMNPQRSTVWY", strict=True))
_LETTERS |= {"TER": STOP, "STOP": STOP, "DEL": GAP}

_WILD_TYPE = re.compile(r"_?WT|_SY|WILD[ _-]?TYPE|=")
_REFERENCE = r"(?:[\w.()]+:)?"  # an accession, such as NP_000537.3:
_AMINO_ACID = "|".join([*_LETTERS, "[A-Z*]"])
_BETWEEN = re.compile(r"[\s:,;+/|()\[\]]+")
# For a protein, and then for DNA or RNA: the prefix, and the forms of one substitution.
_PREFIXES = re.compile(rf"(^{_REFERENCE}|\b)P\."), re.compile(rf"(^{_REFERENCE}|\b)[CGMNR]\.")
_SUBSTITUTIONS = (
    [rf"(?P<old>{_AMINO_ACID})(?P<number>\d+)(?P<new>{_AMINO_ACID}|[=-])"],
    [
        r"(?P<old>[A-Z])(?P<number>\d+)(?P<new>DEL|[A-Z*=-])",
        r"(?P<number>\d+)(?P<old>[A-Z])>(?P<new>[A-Z])",
    ],
)
_CHANGE_OF_LENGTH = re.compile(r"[A-Z*]*\d+(_[A-Z*]*\d+)?[A-Z]*(DEL|INS|DUP|FS|EXT)[\w*?-]*")
_RANGE = re.compile(r"\S*/(\d+)-(\d+)(\s|$)")


class Residue(NamedTuple):
    letter: str
    site: int | None  # the position of its column, if it has one


def is_mutant(name: str, letters: Collection[object]) -> bool:
    """Whether it names a mutant of a molecule with these letters."""
    parts = _parts(name, letters)
    return bool(parts) and all(
        _substitution(part, letters)
        or _WILD_TYPE.fullmatch(part)
        or _CHANGE_OF_LENGTH.fullmatch(part)
        for part in parts
    )


def substitutions(name: str, letters: Collection[object]) -> list[tuple[str, int, str]] | None:
    """Each change's old letter, number and new letter. None if one is no substitution."""
    parts = [part for part in _parts(name, letters) if not _WILD_TYPE.fullmatch(part)]
    found = [match for part in parts if (match := _substitution(part, letters))]
    if len(found) < len(parts):
        return None
    spelt = _LETTERS | synonyms(letters)
    changes = ((x["old"], x["number"], x["new"].replace("=", x["old"])) for x in found)
    return [(spelt.get(old, old), int(at), spelt.get(new, new)) for old, at, new in changes]


def _parts(name: str, letters: Collection[object]) -> list[str]:
    if _WILD_TYPE.fullmatch(name := name.strip().upper()):
        return [name]
    return list(filter(None, _BETWEEN.split(_PREFIXES[is_nucleic(letters)].sub("", name))))


def _substitution(part: str, letters: Collection[object]) -> re.Match[str] | None:
    matches = (re.fullmatch(form, part) for form in _SUBSTITUTIONS[is_nucleic(letters)])
    return next(filter(None, matches), None)


def numbered_residues(alignment: pd.DataFrame) -> dict[int, Residue]:
    """Number from 1, unless the sequence's title ends in a range, as "BLAT_ECOLX/24-286" does."""
    title, residues = str(alignment.index[0]), _residues(alignment)
    found = _RANGE.match(title)
    first, last = (int(found[1]), int(found[2])) if found else (1, len(residues))
    if residues and abs(last - first) + 1 != len(residues):
        warn(
            f"The title {shown(title)} promises {abs(last - first) + 1} residues, but that "
            f"sequence has {len(residues)}, which were numbered from {first}. If its insertions "
            "were removed, later numbers are wrong: use the A2M file that has them in lower case."
        )
    step = 1 if last >= first else -1  # a gene on the reverse strand counts down
    return {first + step * at: residue for at, residue in enumerate(residues)}


def _residues(alignment: pd.DataFrame) -> list[Residue]:
    """With the insertions and the dropped columns, if the sequence was also its file's first."""
    cells = ["X" if pd.isna(cell) else str(cell) for cell in alignment.iloc[0]]
    title, letters = alignment.attrs.get(FIRST_RECORD, (None, ""))
    positions = {name: at for at, name in enumerate(alignment.columns)}
    if title != alignment.index[0] or not all(str(x).startswith("site") for x in positions):
        return [Residue(letter, at) for at, letter in enumerate(cells) if letter != GAP]

    residues, n_sites = [], 0
    for letter in letters:
        n_sites += not letter.islower()
        site = None if letter.islower() else positions.get(site_name(n_sites))
        if letter != GAP:
            residues.append(Residue(letter.upper() if site is None else cells[site], site))
    return residues
