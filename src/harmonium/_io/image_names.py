"""What the names of a folder's images say: their classes, their order, and their labels' rows."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache
from pathlib import Path

from PIL import Image

from harmonium._common.notices import shown
from harmonium._io.cells import folded

Parts = tuple[str, ...]

# Pillow knows these, but would need another program or library to draw them.
_NOT_DECODED = ("BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "PALM", "PDF", "WMF")
_SPLIT = re.compile(r"(.*[-_ ])?(train|test|val|valid|validation|dev|eval)(ing)?([-_ ].*|set)?")
_PAGE = re.compile(r"#\d+$")
_SUFFIX = re.compile(r"\.\w+(?=(#\d+)?$)")


@cache
def image_suffixes() -> dict[str, str]:
    """Map each suffix to the format that reads it."""
    formats = Image.registered_extensions() | {".mpo": "JPEG"}
    return {suffix: kind for suffix, kind in formats.items() if kind not in _NOT_DECODED}


def classes_of(files: Sequence[str], known: Collection[str] = ()) -> list[str]:
    """The first level of folders that has a `known` class, or else that tells images apart."""
    folders = [unicodedata.normalize("NFC", name).split("/")[:-1] for name in files]
    levels = list(zip(*folders, strict=False))  # those that every image has
    if level := next((names for names in levels if set(names) & set(known)), None):
        return list(level)
    at = next((at for at, names in enumerate(levels) if len(set(names)) > 1), len(levels))
    deeper = [name for name, own in zip(files, folders, strict=True) if len(own) > at]
    if at == len(levels) and deeper:
        loose = next(name for name, own in zip(files, folders, strict=True) if len(own) == at)
        raise ValueError(
            f"a folder has images both in it and in its subfolders, such as {shown(loose)} and "
            f"{shown(deeper[0])}. Put each image in the folder of its class."
        )
    level = levels[min(at, len(levels) - 1)]
    parts = sorted(name for name in set(level) if _SPLIT.fullmatch(name.lower()))
    if len(parts) > 1 and 2 * len(parts) > len(set(level)):
        raise ValueError(
            f"the folders {shown(parts[0])} and {shown(parts[1])} seem to be parts of a data set, "
            "and not its classes. Give one of them."
        )
    return list(level)


def numbered_order(files: Sequence[str]) -> list[int]:
    """The positions of the files as a person would list them, with 2.png before 10.png."""

    def key(at: int) -> list[list[str | int]]:
        words = (re.split(r"(\d+)", part) for part in files[at].split("/"))
        return [[int(word) if word.isdecimal() else word for word in part] for part in words]

    return sorted(range(len(files)), key=key)


def unclear_order(files: Sequence[str]) -> str | None:
    """A warning's text, if the files' order differs from that of their numbers."""
    for at, other in enumerate(numbered_order(files)):
        if at != other:
            pair = f"{shown(files[at])} comes before {shown(files[other])}"
            return f"The images are in the order of their names as text, so {pair}"
    return None


def has_image_suffix(cell: str) -> bool:
    return "." in cell and _without_suffix(cell) != cell


def rows_naming(folder: Path, files: Sequence[str], cells: Sequence[str]) -> list[list[int]]:
    """For each file, the positions of the cells that name it best.

    A cell may have more of the path than the file's name has, or less. Failing an exact match,
    letter case, the suffix and leading zeros are set aside, in that order.
    """
    found: list[list[int]] = [[] for _ in files]
    places = dict.fromkeys([folder.absolute().parts[1:], folder.resolve().parts[1:]])
    for spell in _exact, folded, _stem, _number:
        wholes, tails = defaultdict(list), defaultdict(list)
        for row, cell in enumerate(cells):
            wholes[parts := _parts(cell, spell)].append(row)
            for start in range(len(parts)):
                tails[parts[start:]].append(row)
        names = [
            [_parts(x, spell) for x in dict.fromkeys([name, _PAGE.sub("", name)])] for name in files
        ]
        # In the folder train, 1.png is the cell train/1.png, and not test/1.png.
        aboves = [_parts("/".join(x[at:]), spell) for x in places for at in range(len(x))]
        above = next((x for x in aboves if any(x + own[-1] in tails for own in names)), ())
        for at, own in enumerate(names):
            longer = (tails.get(above + parts) for parts in own)
            shorter = (wholes.get(parts[start:]) for parts in own for start in range(len(parts)))
            found[at] = found[at] or next(filter(None, [*longer, *shorter]), [])
        if all(found):
            break
        # A cell that has matched a file is left out of the looser rounds.
        used = {row for rows in found for row in rows}
        cells = ["" if row in used else cell for row, cell in enumerate(cells)]
    return found


def _parts(path: str, spell: Callable[[str], str]) -> Parts:
    return tuple(spell(part) for part in re.split(r"[/\\]", path) if part not in ("", "."))


def _exact(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _stem(name: str) -> str:
    return _without_suffix(folded(name))


def _number(name: str) -> str:
    """A spreadsheet turns 007 into 7, and a table of floats into 7.0."""
    return re.sub(r"^0*(\d+)(\.0*)?$", r"\1", _stem(name))


def _without_suffix(name: str) -> str:
    return _SUFFIX.sub(lambda x: "" if x[0].lower() in image_suffixes() else x[0], name)
