"""What this process may use: the machine's cores and memory, or the container's share of them."""

import ctypes
import importlib
import math
import os
import platform
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_LINUX_C = ctypes.PyDLL(None) if sys.platform == "linux" else None
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_MALLOC_OPTIONS = {
    -8: 1,  # M_ARENA_MAX, so that what one thread frees another can use
    -3: 4 << 20,  # M_MMAP_THRESHOLD; NumPy asks for huge pages from this size, which would stay behind in the heap
    -1: 32 << 20,  # M_TRIM_THRESHOLD
}
ROOT = Path("/")


def _groups(root: Path, controller: str) -> list[Path]:
    """The folders of this process's control group and of all those above it, in both versions of cgroup."""
    listing = root / "proc/self/cgroup"
    lines = listing.read_text().splitlines() if listing.is_file() else []
    own = [path for _, names, path in (line.split(":", 2) for line in lines) if {"", controller} & {*names.split(",")}]
    paths = {each for path in ["/", *own] for each in (Path(path.lstrip("/")), *Path(path.lstrip("/")).parents)}
    return [root / "sys/fs/cgroup" / mount / path for mount in ("", controller) for path in paths]


def _numbers(group: Path, *names: str) -> list[int]:
    """The positive numbers in a control group's files. "max", -1 and a missing file all mean no limit."""
    words = [word for name in names if (group / name).is_file() for word in (group / name).read_text().split()]
    return [int(word) for word in words if word.isdigit()]


def cores(root: Path = ROOT) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _groups(root, "cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                allowed = min(allowed, math.ceil(quota / period))
    return allowed


def memory_bytes(root: Path = ROOT) -> int:
    groups = _groups(root, "memory")
    limits = [limit for group in groups for limit in _numbers(group, "memory.max", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *limits])


def cpu_flags(root: Path = ROOT) -> set[str]:
    """As Linux lists them. Elsewhere there are none."""
    listing = root / "proc/cpuinfo"
    lines = listing.read_text().splitlines() if listing.is_file() else []
    return next(
        (set(line.partition(":")[2].split()) for line in lines if line.startswith(("flags", "Features"))), set()
    )


def require_usable_polars() -> None:
    """polars only warns that the CPU lacks its instructions, and then ends the process with one of them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Missing required CPU features")
        try:
            importlib.import_module("polars")
        except RuntimeWarning:
            raise ImportError(
                "This CPU lacks AVX2, which the usual build of polars needs; install knn-service with the extra "
                "[old-cpu], or run: pip install 'polars[rtcompat]'"
            ) from None


def resident_bytes() -> int:
    return psutil.Process().memory_info().rss


def keep_allocators_lean() -> None:
    """Have freed memory reused by other threads, or returned. Call this before polars and pyarrow are imported."""
    os.environ.setdefault("_RJEM_MALLOC_CONF", "background_thread:true,dirty_decay_ms:100,muzzy_decay_ms:0")
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if _GLIBC:
        for option, value in _MALLOC_OPTIONS.items():
            _GLIBC.mallopt(option, value)


def return_free_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


def allow_open_files() -> None:
    """As many as the system lets this process ask for."""
    if sys.platform == "linux":
        _, most = psutil.Process().rlimit(psutil.RLIMIT_NOFILE)
        psutil.Process().rlimit(psutil.RLIMIT_NOFILE, (most, most))


def open_files() -> int:
    return os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 2**14


class Sleepers:
    """Pool threads that wait for work, and are to start it on other cores than their waker's.

    Linux may let a woken thread share its waker's core for many milliseconds while another core is idle.
    """

    def __init__(self) -> None:
        self._threads: set[int] = set()
        self._allowed = os.sched_getaffinity(0) if _LINUX_C else set()

    def keep_off_this_core(self) -> None:
        if _LINUX_C:
            others = self._allowed - {_LINUX_C.sched_getcpu()}
            for thread in list(self._threads):
                _confine(thread, others)

    @contextmanager
    def awake(self) -> Iterator[None]:
        """The calling thread is free to move again, and so are any threads that it starts."""
        thread = threading.get_native_id()
        self._threads.discard(thread)
        _confine(thread, self._allowed)
        try:
            yield
        finally:
            self._threads.add(thread)


def _confine(thread: int, cores: set[int]) -> None:
    if cores:
        with suppress(OSError):
            os.sched_setaffinity(thread, cores)
