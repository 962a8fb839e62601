"""What this process may use: the machine's cores and memory, or the container's share of them."""

import ctypes
import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")
_LINUX_C = ctypes.PyDLL(None) if sys.platform == "linux" else None


def _numbers(root: Path, *names: str) -> list[int]:
    """The positive numbers in a control group's files. "max", -1 and a missing file all mean no limit."""
    words = [word for name in names if (root / name).is_file() for word in (root / name).read_text().split()]
    return [int(word) for word in words if word.isdigit()]


def cores(root: Path = CGROUP) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    match _numbers(root, "cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"):
        case [quota, period]:
            return min(allowed, math.ceil(quota / period))
    return allowed


def memory_bytes(root: Path = CGROUP) -> int:
    return min([psutil.virtual_memory().total, *_numbers(root, "memory.max", "memory/memory.limit_in_bytes")])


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
