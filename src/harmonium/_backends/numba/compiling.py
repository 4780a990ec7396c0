"""Compiling kernels quickly, and keeping them for later runs."""

import sys
import zlib
from contextlib import ExitStack, suppress
from importlib import resources
from types import FunctionType
from typing import Any

import numba
from numba.core import codegen, event
from tqdm import tqdm

from harmonium._backends.numba import refusal
from harmonium._common import progress
from harmonium._common.process_settings import collection_paused

# Kernels are named after all of the sources, so that a change to a shared instruction recompiles
# its users too.
_SOURCES = sorted(resources.files(__package__).iterdir(), key=lambda source: source.name)
_DIGEST = zlib.crc32(b"".join(s.read_bytes() for s in _SOURCES if s.name.endswith(".py")))


def cpu_has(feature: str) -> bool:
    """Of the CPU that Numba compiles for, which the user may have set."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = codegen.get_host_cpu_features()
    return f"+{feature}" in features.split(",")


_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INNER: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_OwnCache: Any = None

# Where a Numba lacks the private parts that these need, its own ways serve.
with suppress(ImportError, AttributeError):
    from harmonium._backends.numba.linking import InnerCompiler

    _INNER["pipeline_class"] = InnerCompiler
with suppress(ImportError, AttributeError):
    from harmonium._backends.numba.kernel_cache import KernelCache as _OwnCache


def inner(function: Any, **options: Any) -> Any:
    """For functions that only kernels call."""
    dispatcher = numba.njit(function, **_INNER, **options)
    if usual := getattr(dispatcher, "get_call_template", None):
        # Numba would compile a version for each constant that it is called with.
        dispatcher.get_call_template = lambda kinds, named: usual(
            tuple(map(numba.types.unliteral, kinds)), named
        )
    return dispatcher


def inlined(function: Any) -> Any:
    """For the same, on the vector type or in a hot loop, where a call would spill the registers.

    That goes for Numba's calls that count references too, so these functions may not allocate.
    """
    return inner(function, forceinline=True, _nrt=False)


def cache_folder() -> str:
    """Refuses if any kernel could not be kept."""
    folder, fault = compiled(cache_folder).stats.cache_path, _OwnCache and _OwnCache.fault
    if folder is None or fault:
        raise ValueError(
            f"The kernels cannot be kept ({fault or 'no cache folder is writable'}). Set "
            "NUMBA_CACHE_DIR to a writable folder with some room."
        )
    return folder


def compiled(function: Any) -> Any:
    """Compile on first call, and cache on disk where some folder is writable."""
    renamed = FunctionType(function.__code__, function.__globals__, function.__name__)
    renamed.__qualname__ = f"{function.__qualname__}_{_DIGEST:x}"
    dispatcher = numba.njit(renamed, nogil=True, **_OPTIONS)
    if _OwnCache and hasattr(dispatcher, "_cache"):
        dispatcher._cache = _OwnCache(renamed)  # noqa: SLF001
    else:
        with suppress(RuntimeError):  # no folder is writable
            dispatcher = numba.njit(renamed, nogil=True, cache=True, **_OPTIONS)
    return dispatcher


class _Watcher(event.Listener):
    """Explains the wait. A kernel that comes from the cache raises no event."""

    has_spoken = False
    _outermost: Any = None  # Numba compiles in one thread at a time

    def on_start(self, started: Any) -> None:
        if self._outermost or not started.data["dispatcher"].__module__.startswith(__package__):
            return
        if refusal.is_refused.get():
            raise refusal.NotCompiledError
        if not self.has_spoken:
            self.has_spoken = True
            notice = "harmonium: compiling kernels for this CPU, to keep for later runs."
            tqdm.write(notice, sys.stderr)
        self._outermost, self._meanwhile = started.data["dispatcher"], ExitStack()
        self._meanwhile.enter_context(progress.compiling())
        self._meanwhile.enter_context(collection_paused())  # which would take a tenth of the time

    def on_end(self, ended: Any) -> None:
        if ended.data["dispatcher"] is self._outermost:
            self._outermost = None
            self._meanwhile.close()


event.register("numba:compile", _Watcher())
