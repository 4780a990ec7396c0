import gzip
import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from scipy import sparse

from harmonium._common import limits

TOO_LONG, TOO_WIDE = (10**9, 1000), (1, limits.MOST_COLUMNS + 1)


def npy_header(shape):
    header = io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


def idx_header(shape):
    return struct.pack(">4B2I", 0, 0, 0x08, 2, *shape)


def archive_claiming(shape):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("format.npy", npy_header(shape))
    return content.getvalue()


def empty_matrix(shape):
    content = io.BytesIO()
    sparse.save_npz(content, sparse.coo_array(shape))
    return content.getvalue()


@pytest.fixture
def lean_refusal(refusal):
    def lean_refusal(content):
        tracemalloc.start()
        try:
            message = refusal(content)
            assert tracemalloc.get_traced_memory()[1] < 2_000_000
        finally:
            tracemalloc.stop()
        return message

    return lean_refusal


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (gzip.compress(npy_header(TOO_LONG)), limits.MOST_UNPACKED_BYTES),
        (gzip.compress(npy_header(TOO_WIDE)), limits.MOST_COLUMNS),
        (gzip.compress(idx_header(TOO_LONG)), limits.MOST_UNPACKED_BYTES),
        (idx_header(TOO_WIDE), limits.MOST_COLUMNS),
        (archive_claiming(TOO_LONG), limits.MOST_UNPACKED_BYTES),
        (empty_matrix((10**12, 5)), limits.MOST_UNPACKED_BYTES),
        (empty_matrix(TOO_WIDE), limits.MOST_COLUMNS),
    ],
    ids=["long npy", "wide npy", "long idx", "wide idx", "full npz", "long npz", "wide npz"],
)
def test_a_header_is_enough_to_refuse(lean_refusal, content, limit):
    assert f"{limit:,}" in lean_refusal(content)


def test_gzipped_text_is_measured_before_it_is_kept(read, lean_refusal, monkeypatch):
    monkeypatch.setattr(limits, "MOST_UNPACKED_BYTES", 4_000_000)
    assert "limit of 4,000,000 bytes" in lean_refusal(gzip.compress(b"1,0\n" * 1_000_001))
    monkeypatch.setattr(limits, "MOST_UNPACKED_BYTES", 4000)
    assert read(gzip.compress(b"1,0\n" * 1000)).shape == (1000, 2)


def test_an_endless_line_is_not_read_to_its_end(lean_refusal, monkeypatch):
    monkeypatch.setattr(limits, "LONGEST_LINE", 1000)
    assert "a line is longer than 1,000" in lean_refusal(gzip.compress(b"1\n" + b"1" * 10_000_000))


def test_an_endless_tail_of_an_idx_file_is_not_read(lean_refusal):
    assert "IDX file is cut short, damaged" in lean_refusal(
        gzip.compress(idx_header((2, 2)) + bytes(10**7))
    )


@pytest.mark.parametrize("text", ["1,0,1,1,0,1", "1 0 1 1 0 1", '"1",0,1,1,0,1', ">a\nMKWLEF"])
def test_text_has_a_limit_on_columns(refusal, monkeypatch, text):
    monkeypatch.setattr(limits, "MOST_COLUMNS", 3)
    assert "rows and columns are not exchanged" in refusal(text)
