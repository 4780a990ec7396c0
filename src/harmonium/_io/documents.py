"""Reading a corpus: text with one document a line, or an array of word counts."""

import io
import os
from typing import Any

from harmonium._io.reading import _opened, read_data
from harmonium._io.text_rows import numbered_lines

_ARRAY_STARTS = (b"\x93NUMPY", b"PK\x03\x04")


def read_documents(path: str | os.PathLike[str]) -> list[str]:
    """The lines of a UTF-8 file, gzipped or not. A blank line is an empty document."""
    with _opened(path) as stream:
        return _lines(stream)


def read_corpus(path: str | os.PathLike[str]) -> Any:
    """`read_documents`, unless the file is an ``.npy`` or a sparse ``.npz``: then its array."""
    with _opened(path) as stream:
        if not stream.peek(8).startswith(_ARRAY_STARTS):
            return _lines(stream)
    return read_data(path)


def _lines(stream: Any) -> list[str]:
    with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
        lines = [line.removesuffix("\n") for _, line in numbered_lines(text)]
    if not lines:
        raise ValueError("it is empty. Give a text file with one document a line.")
    return lines
