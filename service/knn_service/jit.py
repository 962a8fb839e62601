"""How every Numba function is compiled and cached.

A `kernel` is called from Python. It has one signature, so nothing a request sends can start the compiler,
and `warm_up` loads them all. An `inner` or `inlined` function is called from kernels only, and cannot allocate.
Numba compiles those again for each constant that they are passed, which `int64(constant)` avoids.
"""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numba
from numba import njit, types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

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
def _cache_folder(package: Path) -> str:
    """A folder of this user's own, since cached kernels are code.

    Numba notices only a change to a kernel's own file, so the folder is named after all of the package's compiled code.
    """
    sources = (path.read_bytes() for path in (Path(__file__), *sorted(package.glob("*.py"))))
    digest = hashlib.sha256(
        b"".join(
            text for text in sources if b"numba" in text or b"knn_service.jit" in text or b"knn_service.search." in text
        )
    )
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(home, "knn-service"), digest.hexdigest()[:16])
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return tempfile.mkdtemp(prefix="knn-service-")
    return str(folder)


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
        with _caching_in(_cache_folder(Path(self.function.__code__.co_filename).parent)):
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
    """Load every imported kernel. `on_compile` is called once, first, if any is not in the cache."""

    class Announcer(numba.core.event.Listener):
        """Tells of the first compilation."""

        announced = False

        def on_start(self, event: Any) -> None:
            if not self.announced:
                self.announced = True
                on_compile()

        def on_end(self, event: Any) -> None:
            pass

    with numba.core.event.install_listener("numba:compile", Announcer()):
        for each in _KERNELS:
            _ = each.unchecked
