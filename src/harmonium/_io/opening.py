"""Opening a data file: unzipping, decoding, finding its library, and explaining a failure."""

import codecs
import gzip
import importlib
import io
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from harmonium._common import limits

Stream = io.BufferedReader | gzip.GzipFile
_BEST_GZIP_RATIO = 1032
_FIX = "Name the file's encoding (--encoding), such as cp1252 or utf-16, or save it in UTF-8."


@contextmanager
def named_in_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(
            f"Cannot read {path}: the compressed data is cut short or damaged. "
            "Copy or download the file again."
        ) from error
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from error.__cause__
    except OSError as error:
        reason = error.strerror or error
        raise type(error)(f"Cannot read {path}: {reason}. Check the path.") from error


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Stream]:
    with named_in_errors(path), Path(path).open("rb") as file:
        yield _unzipped(file) if file.peek(2).startswith(b"\x1f\x8b") else file


def _unzipped(file: io.BufferedReader) -> gzip.GzipFile:
    stream = gzip.GzipFile(fileobj=file)
    at_most = os.fstat(file.fileno()).st_size * _BEST_GZIP_RATIO
    if at_most > limits.MOST_UNPACKED_BYTES:  # Seeking measures it and keeps nothing.
        limits.check_unpacked(stream.seek(limits.MOST_UNPACKED_BYTES + 1))
        stream.rewind()
    return stream


def as_utf8(stream: Stream, encoding: str | None) -> bytes:
    """All the text, with no byte-order mark, and with newlines for any line ends."""
    fix = "Split it, or save the rows as .npy, which is read in blocks."
    # The bytes and their decoded copy are held together.
    limits.check_memory(2 * os.fstat(stream.fileno()).st_size, f"Reading {stream.name}", fix)
    blocks, limit = [], limits.LONGEST_LINE
    while block := stream.read(limit + 1):
        if len(block) > limit and b"\n" not in block and b"\r" not in block:
            raise ValueError(f"a line is longer than {limit:,} bytes. Save one sample a line.")
        blocks.append(block)
    content = b"".join(blocks)
    try:
        text = content.decode(encoding or "utf-8")
    except LookupError:
        raise ValueError(f"there is no encoding {encoding!r}. {_FIX}") from None
    except UnicodeDecodeError as error:
        line = 1 + content.count(b"\n", 0, error.start)
        raise ValueError(f"line {line} is not {encoding or 'UTF-8'} text. {_FIX}") from error
    content = (text.encode() if encoding else content).removeprefix(codecs.BOM_UTF8)
    if b"\0" in (content := content.rstrip(b"\0")):  # MMseqs2 ends its files with one
        raise ValueError(f"it holds zero bytes, so it is not {encoding or 'UTF-8'} text. {_FIX}")
    return content.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in content else content


def optional(module: str, extra: str, needed_by: str = "the format") -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        fix = f"pip install 'harmonium[{extra}]'"
        raise ValueError(f"{needed_by} needs the extra {extra!r}. Run: {fix}") from error


@contextmanager
def explained(kind: str, fix: str = "Copy or save it again.") -> Iterator[None]:
    """Parsers report a bad file with errors of every class, and in their own words."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        detail = f" ({str(error)[:150]!r})" if str(error) else ""
        raise ValueError(f"the {kind} is cut short, damaged or unusual{detail}. {fix}") from error
