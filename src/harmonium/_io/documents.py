"""Reading a corpus: text with one document a line, or an array of word counts."""

import os
import sys
import unicodedata
from functools import cache

from harmonium._io.arrays import Matrix
from harmonium._io.formats import identified
from harmonium._io.opening import as_utf8, opened
from harmonium._io.reading import read_data
from harmonium._io.variables import check_variable


def read_documents(path: str | os.PathLike[str], encoding: str | None = None) -> list[str]:
    """The lines of a text file, gzipped or not. A blank line among them is an empty document."""
    with opened(path) as stream:
        return _lines(as_utf8(stream, encoding))


def read_corpus(
    path: str | os.PathLike[str], encoding: str | None = None, variable: str | None = None
) -> list[str] | Matrix:
    """`read_documents`, unless the file holds an array. LIBSVM's labels are left out."""
    with opened(path) as stream:
        kind, text = identified(stream, encoding)
        if kind in ("xlsx", "Parquet", "ARFF", "IDX"):
            raise ValueError(
                f"its format is {kind}. Give text with one document a line, or word counts as "
                ".npz, .npy, Matrix Market or LIBSVM."
            )
        check_variable(variable, kind)
        if kind not in ("npy", "npz", "sparse npz", "HDF5", "MATLAB", "Matrix Market", "LIBSVM"):
            return _lines(text)
    return read_data(
        path, drop=0 if kind == "LIBSVM" else None, encoding=encoding, variable=variable
    )


@cache
def word_pattern() -> str:
    """Matches a letter and what follows it, so that a table of numbers does not pass for text.

    Python's own idea of a word ends at a combining mark, such as a vowel sign of Hindi, and at the
    joiners inside Persian words.
    """
    characters = map(chr, range(sys.maxunicode + 1))
    marks = "".join(c for c in characters if unicodedata.category(c).startswith("M"))
    return rf"\b[^\W\d_](?:[\u200c\u200d]?[\w{marks}])+"


def _lines(text: bytes) -> list[str]:
    if not (text := text.rstrip()):
        raise ValueError("it is empty, or not text. Give a text file with one document a line.")
    return text.decode().split("\n")
