"""Matrix Market files. SciPy reads as much of a line as it understands, so each is checked."""

import io
import re

import numpy as np
import scipy.io
from scipy import sparse

from harmonium._common.notices import shown, warn
from harmonium._io.opening import explained

_PARTS = re.compile(rb"(?i)%%?MatrixMarket(.*)((?:\s*%.*)*+\s*+(.*))")  # the banner, then the sizes
_NUMBER = rb"(?:-?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?|(?i:nan|-?inf(?:inity)?))"
_FORTRAN_EXPONENTS = bytes.maketrans(b"dD", b"ee")


def read_matrix_market(text: bytes) -> np.ndarray | sparse.coo_array:
    parts = _PARTS.search(text)
    assert parts is not None
    words = parts[1].lower().split()
    if b"complex" in words:
        raise ValueError("the matrix holds complex numbers. Save it as real numbers.")
    body = re.sub(rb"%.*|\+(?<!\S\+)", b"", text[parts.end() :]).translate(_FORTRAN_EXPONENTS)
    _check_lines(body, words, first_line=1 + text.count(b"\n", 0, parts.end()))
    if b"integer" in words and re.search(rb"[^\d\s-]", body):  # or 1.7 would be read as 1
        words[words.index(b"integer")] = b"real"
    head = b" ".join([b"%%MatrixMarket", *words]) + b"\n" + parts[3]
    with explained("Matrix Market file"):
        matrix = scipy.io.mmread(io.BytesIO(head + body.rstrip() + b"\n"), spmatrix=False)
    if sparse.issparse(matrix):
        _merge_repeats(matrix, words)
    return matrix


def _check_lines(body: bytes, words: list[bytes], first_line: int) -> None:
    entry, wanted = _NUMBER, "one number"
    if b"pattern" in words:
        entry, wanted = rb"\d++[ \t]++\d++", "a row and a column"
    elif b"coordinate" in words:
        entry, wanted = rb"\d++[ \t]++\d++[ \t]++" + _NUMBER, "a row, a column and one number"
    if bad := re.search(rb"\n(?![ \t]*+(?:%b[ \t]*+)?(?:\n|\Z))(.*)" % entry, body):
        line = first_line + body.count(b"\n", 0, bad.start(1))
        raise ValueError(
            f"line {line} is {shown(bad[1].decode())}, but its Matrix Market banner promises "
            f"{wanted}. Correct either. Numbers take decimal points, and spaces between them."
        )


def _merge_repeats(matrix: sparse.coo_array, words: list[bytes]) -> None:
    n_entries = matrix.nnz
    matrix.sum_duplicates()
    if matrix.nnz == n_entries:
        return
    if b"pattern" in words:
        matrix.data[:] = 1
    elif b"general" in words:
        warn("Some cells are listed more than once. Their values were added.")
    else:
        raise ValueError(
            "its banner says that the matrix is symmetric, but it lists a cell twice, or on both "
            "sides of the diagonal. Keep one side, or write 'general' in the banner."
        )
