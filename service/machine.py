"""What this process may use: the machine's cores and memory, or the container's share of them."""

import math
import os
from pathlib import Path

import psutil

CGROUP = Path("/sys/fs/cgroup")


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
