"""The residue numbers of an alignment's first sequence, which mutants' names refer to."""

import re
import warnings
from typing import NamedTuple

import pandas as pd

from harmonium._io.cells import shown
from harmonium._io.fasta import FIRST_RECORD, site_name
from harmonium.sequences._sites import GAP

_RANGE = re.compile(r"\S*/(\d+)-(\d+)(\s|$)")


class Residue(NamedTuple):
    letter: str
    site: int | None  # the position of its column, if it has one


def numbered_residues(alignment: pd.DataFrame) -> dict[int, Residue]:
    """Number from 1, unless the sequence's title ends in a range, as "BLAT_ECOLX/24-286" does."""
    title, residues = str(alignment.index[0]), _residues(alignment)
    found = _RANGE.match(title)
    first, last = (int(found[1]), int(found[2])) if found else (1, len(residues))
    if residues and abs(last - first) + 1 != len(residues):
        warnings.warn(
            f"The title {shown(title)} promises {abs(last - first) + 1} residues, but that "
            f"sequence has {len(residues)}, which were numbered from {first}. If its insertions "
            "were removed, later numbers are wrong: use the A2M file that has them in lower case.",
            stacklevel=3,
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
