"""How every Numba function is compiled and cached.

A `kernel` is called from Python. It has one signature, so nothing a request sends can start the compiler,
and `warm_up` loads them all. An `inner` or `inlined` function is called from kernels only, and cannot allocate.
Numba compiles those again for each constant that they are passed, which `int64(constant)` avoids.
"""

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from llvmlite.binding import get_host_cpu_name
from numba import njit, types
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.core.compiler_lock import global_compiler_lock

from knn_service import precompiled

PACKAGE = Path(__file__).parent
COMPLETE = "complete"  # a file that says that the cache has all the server's kernels
LOCK = "lock"
_KERNELS: list["Kernel"] = []

_INNER: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
inner: Any = njit(**_INNER)
inlined: Any = njit(forceinline=True, **_INNER)
# May reorder sums, so never for a distance that decides an answer.
loose: Any = njit(forceinline=True, fastmath={"reassoc", "contract", "nsz", "nnan"}, **_INNER)


def given(dtype: Any, dimensions: int = 1) -> types.Array:
    """The type of a C-contiguous array that a kernel only reads, and which may therefore be read-only."""
    return types.Array(dtype, dimensions, "C", readonly=True)


@cache
def _cache_folder() -> Path:
    """A folder of this user's own, since cached kernels are code. A new one starts with any that came precompiled."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(home, "knn-service"), _fingerprint())
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="knn-service-"))
    shipped = precompiled.FOLDER / _fingerprint()
    if (shipped / COMPLETE).exists() and not (folder / COMPLETE).exists():
        with FileLock(folder / LOCK):
            shutil.copytree(shipped, folder, ignore=shutil.ignore_patterns(COMPLETE, LOCK), dirs_exist_ok=True)
            folder.chmod(0o700)
            (folder / COMPLETE).touch()
    return folder


@cache
def _fingerprint() -> str:
    """Of the compiler, its target and all compiled code. Numba notices only a change to a kernel's own file."""
    target = (numba.config.CPU_NAME or get_host_cpu_name(), numba.config.CPU_FEATURES or get_host_cpu_features())
    digest = hashlib.sha256(repr((numba.__version__, sys.version, str(PACKAGE), target)).encode())
    for path in sorted(PACKAGE.rglob("*.py")):
        source = path.read_bytes()
        if path.parent.name == "search" or b"numba" in source or b"knn_service.jit " in source:
            digest.update(source)
    return digest.hexdigest()[:16]


class Kernel:
    """A function with one signature, which is compiled or loaded when it is first needed."""

    def __init__(self, function: Callable[..., Any], signature: tuple[Any, ...]) -> None:
        self.function = function
        self.signature = signature

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)

    @cached_property
    def unchecked(self) -> Callable[..., Any]:
        """The kernel without the check of its arguments' types, which costs more than a small search."""
        return self._dispatcher.overloads[self.signature].entry_point

    @cached_property
    def _dispatcher(self) -> Any:
        compiler = njit([self.signature], nogil=True, cache=True, error_model="numpy", no_cfunc_wrapper=True)
        with _caching_in(str(_cache_folder())):
            try:
                return compiler(self.function)
            except Exception:  # a damaged file in the cache can raise anything, and any other error comes again
                FunctionCache(self.function).flush()
                return compiler(self.function)


@contextmanager
def _caching_in(folder: str) -> Iterator[None]:
    """Numba has one setting for the whole process, and a program that imports this package may have kernels too."""
    with global_compiler_lock:
        before = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = folder
        try:
            yield
        finally:
            numba.config.CACHE_DIR = before


def kernel(*signature: Any) -> Callable[[Callable[..., Any]], Kernel]:
    def register(function: Callable[..., Any]) -> Kernel:
        _KERNELS.append(Kernel(function, signature))
        return _KERNELS[-1]

    return register


def warm_up(on_compile: Callable[[], None] = lambda: None) -> None:
    """Load the kernels, once all are imported. If they need compiling, call `on_compile`; one process does it."""
    folder = _cache_folder()
    if not (folder / COMPLETE).exists():
        on_compile()
        with FileLock(folder / LOCK):
            if not (folder / COMPLETE).exists():
                _load_all()
                (folder / COMPLETE).touch()
    _load_all()


def _load_all() -> None:
    for each in _KERNELS:
        _ = each.unchecked
