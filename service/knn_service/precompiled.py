"""Kernels for the common kinds of CPU, compiled when an image is built: python -m knn_service.precompiled

Numba compiles for one exact CPU. A server that finds these has it aim at the best kind that its CPU belongs to.
"""

import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from knn_service import machine

FOLDER = Path(sys.prefix, "share", "knn-service")
_COMPILE = "import knn_service.app; knn_service.jit.warm_up()"


class Target(NamedTuple):
    """A kind of CPU as LLVM names it, and the flags by which Linux shows that a CPU has all of its instructions."""

    name: str
    features: str
    flags: str

    @property
    def variables(self) -> dict[str, str]:
        return {"NUMBA_CPU_NAME": self.name, "NUMBA_CPU_FEATURES": self.features}


_AVX2 = "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave sse4_2 popcnt cx16"
_AVX512 = f"{_AVX2} avx512f avx512bw avx512cd avx512dq avx512vl"
TARGETS = {  # the best first
    "x86_64": [
        Target("x86-64-v4", "+avx2,+avx512bw,+avx512vnni", f"{_AVX512} avx512_vnni"),
        Target("x86-64-v4", "+avx2,+avx512bw", _AVX512),
        Target("x86-64-v3", "+avx2,+avxvnni", f"{_AVX2} avx_vnni"),
        Target("x86-64-v3", "+avx2", _AVX2),
    ],
    "aarch64": [Target("generic", "+neon,+dotprod", "asimd asimddp"), Target("generic", "+neon", "asimd")],
}.get(platform.machine(), [])


def aim_at_them() -> None:
    """Call this before Numba is imported."""
    if not FOLDER.is_dir() or os.environ.keys() & {"NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES"}:
        return
    flags = machine.cpu_flags()
    os.environ.update(next((target.variables for target in TARGETS if flags.issuperset(target.flags.split())), {}))


def _compile(target: Target) -> None:
    """Nothing compiled is run, so this machine need not have the target's instructions."""
    variables = os.environ | target.variables | {"NUMBA_CACHE_DIR": str(FOLDER)}
    subprocess.run([sys.executable, "-c", _COMPILE], env=variables, check=True)


if __name__ == "__main__":
    with ThreadPoolExecutor(machine.cores()) as pool:
        list(pool.map(_compile, TARGETS))
    for path in FOLDER.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
