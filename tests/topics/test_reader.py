import gzip
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from harmonium._cli.tasks.topics import word_pattern
from harmonium._io.reading import read_corpus

LINES = ['"Café, 1;2', "", "# no comment", "> one\x0cline\u2028still"]
TEXT = "\n".join(LINES) + "\n"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        TEXT[:-1].encode(),
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode(),
        TEXT.replace("\n", "\r").encode(),
        gzip.compress(TEXT.encode()),
    ],
    ids=["plain", "no last newline", "BOM", "CRLF", "CR", "gzip"],
)
def test_each_line_is_a_document(content, tmp_path):
    (tmp_path / "text").write_bytes(content)
    assert read_corpus(tmp_path / "text") == LINES


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "it is empty"), ("tea\ncafé\n".encode("cp1252"), "line 2 is not UTF-8")],
)
def test_a_bad_file_is_named(content, message, tmp_path):
    (tmp_path / "notes").write_bytes(content)
    with pytest.raises(ValueError, match=f"notes: {message}"):
        read_corpus(tmp_path / "notes")


def test_arrays_are_counts(counts, tmp_path):
    np.save(tmp_path / "dense.npy", counts)
    sparse.save_npz(tmp_path / "sparse.npz", sparse.csr_array(counts))
    assert_array_equal(read_corpus(tmp_path / "dense.npy"), counts)
    assert_array_equal(read_corpus(tmp_path / "sparse.npz").toarray(), counts)


def test_an_encoding_can_be_given(tmp_path):
    (tmp_path / "notes").write_bytes("tea\ncafé\n".encode("cp1252"))
    assert read_corpus(tmp_path / "notes", "cp1252") == ["tea", "café"]


def test_the_labels_of_libsvm_are_no_counts(tmp_path):
    (tmp_path / "counts").write_text("7 1:2 3:1\n9 2:5\n")
    assert_array_equal(read_corpus(tmp_path / "counts").toarray(), [[2, 0, 1], [0, 5, 0]])


@pytest.mark.parametrize("word", ["पुस्तकालय", "தமிழ்", "مَدْرَسَة", "می\u200cروم", "nai\u0308ve", "h2o"])
def test_words_stay_whole(word):
    assert re.findall(word_pattern(), f"{word}, 12 3rd a ({word})") == [word, word]
