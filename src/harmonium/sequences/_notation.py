"""Mutants' names: the short ones of the literature, such as H24A, and those of HGVS."""

import re
from collections.abc import Collection

from harmonium._io.fasta import is_nucleic, synonyms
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
