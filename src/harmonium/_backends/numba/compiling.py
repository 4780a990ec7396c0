"""Compiling kernels quickly, and keeping them for later runs."""

import sys
import zlib
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib import resources
from types import FunctionType
from typing import Any

import numba
from numba.core import caching, codegen, compiler, event
from tqdm import tqdm

from harmonium._backends.numba import refusal
from harmonium._common import progress
from harmonium._common.garbage import collection_paused

# Numba's cache watches only a kernel's own file. Naming kernels after all of the sources makes a
# change to a shared instruction recompile its users too.
_SOURCES = sorted(resources.files(__package__).iterdir(), key=lambda source: source.name)
_DIGEST = zlib.crc32(b"".join(s.read_bytes() for s in _SOURCES if s.name.endswith(".py")))


def cpu_has(feature: str) -> bool:
    """Of the CPU that Numba compiles for, which the user may have set."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = codegen.get_host_cpu_features()
    return f"+{feature}" in features.split(",")


class _OnlyLinked(codegen.JITCodeLibrary):
    """Numba would optimise a function and make machine code of it, and do so again within each
    of its callers, which took most of the time. This leaves both to the outermost one.
    """

    def _optimize_final_module(self) -> None:
        self._to_link = self._final_module.clone()
        for own, linked in zip(self._final_module.functions, self._to_link.functions, strict=True):
            if not own.is_declaration:
                linked.linkage = "linkonce_odr" if own.linkage.name == "external" else own.linkage
                own.linkage = "available_externally"

    def _get_module_for_linking(self) -> Any:
        self._ensure_finalized()
        return self._to_link


class _InnerCompiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _OnlyLinked(self.state.targetctx.codegen(), function.__name__)
        return super().compile_extra(function)


_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
_INNER = _OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _InnerCompiler}


def inner(function: Any, **options: Any) -> Any:
    """For functions that only kernels call."""
    dispatcher = numba.njit(function, **_INNER, **options)
    usual = dispatcher.get_call_template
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


class _Cache(caching.FunctionCache):
    fault: OSError | None = None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except OSError as error:  # on a full disk, a kernel serves this run only
            _Cache.fault = error


def cache_folder() -> str:
    """Refuses if any kernel could not be kept."""
    try:
        folder = _Cache(cache_folder).cache_path
    except RuntimeError:
        folder = None
    if folder is None or _Cache.fault:
        raise ValueError(
            f"The kernels cannot be kept ({_Cache.fault or 'no cache folder is writable'}). Set "
            "NUMBA_CACHE_DIR to a writable folder with some room."
        )
    return folder


def compiled(function: Any) -> Callable[..., Any]:
    """Compile on first call, and cache on disk where some folder is writable."""
    renamed = FunctionType(function.__code__, function.__globals__, function.__name__)
    renamed.__qualname__ = f"{function.__qualname__}_{_DIGEST:x}"
    dispatcher = numba.njit(renamed, nogil=True, **_OPTIONS)
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(renamed)  # noqa: SLF001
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
