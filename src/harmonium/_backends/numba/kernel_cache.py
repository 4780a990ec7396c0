"""Compiled kernels on disk. This rests on private parts of Numba, so `compiling` can do without it.

Numba's own cache ignores a folder that it cannot write to, and fails for good on a damaged file.
Here each version of a kernel is one file with a checksum, and a damaged one is compiled again.
"""

import hashlib
import pickle
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import numba
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from harmonium._io.atomic import replacing

_reduce, _rebuild = CompileResult._reduce, CompileResult._rebuild  # noqa: SLF001
_CHECKSUM_SIZE = hashlib.sha256().digest_size


class KernelCache:
    """Has the methods that a dispatcher calls on its cache."""

    fault: ClassVar[Exception | None] = None  # why some kernel was not kept

    def __init__(self, function: Any) -> None:
        self._name = f"{function.__module__.rpartition('.')[2]}.{function.__qualname__}"

    @property
    def cache_path(self) -> str | None:
        return next(map(str, filter(_is_writable, _folders())), None)

    def load_overload(self, signature: Any, context: Any) -> Any:
        for folder in _folders():
            with suppress(OSError):
                stored = (folder / self._file_name(signature, context)).read_bytes()
                checksum, content = stored[:_CHECKSUM_SIZE], stored[_CHECKSUM_SIZE:]
                if checksum == hashlib.sha256(content).digest():
                    context.refresh()
                    return _rebuild(context, *pickle.loads(content))
            if _is_writable(folder):  # so it would have been saved here
                break
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        # Dynamic globals are addresses in this process.
        if (folder := self.cache_path) is None or result.library.has_dynamic_globals:
            return
        content = dumps(_reduce(result))
        try:
            with replacing(Path(folder, self._file_name(signature, result.target_context))) as file:
                file.write_bytes(hashlib.sha256(content).digest() + content)
        except OSError as error:  # on a full disk, a kernel serves this run only
            KernelCache.fault = error

    def _file_name(self, signature: Any, context: Any) -> str:
        cpu = context.codegen().magic_tuple()
        target = cpu, numba.__version__, sys.implementation.cache_tag, getattr(sys, "abiflags", "")
        version = repr((list(map(str, signature)), target))
        return f"{self._name}-{hashlib.sha256(version.encode()).hexdigest()[:16]}.nbc"


def _folders() -> Iterator[Path]:
    """The places that Numba would try, in its order."""
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, "harmonium")
    yield Path(__file__).with_name("__pycache__")
    yield Path(user_cache_dir("numba", False), "harmonium")


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
