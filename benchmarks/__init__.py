"""One command each, with the peers in the same run. docs/performance.md has the method and the figures.

The peers' OpenBLAS must be told the CPU before it loads, or it may run at half its speed.
"""

import os
from pathlib import Path

_FLAGS = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
AVX2_ONLY = bool(os.environ.get("BENCHMARK_AVX2"))

os.environ.pop("OPENBLAS_L2_SIZE", None)
if "avx2" in _FLAGS:
    os.environ["OPENBLAS_CORETYPE"] = "SkylakeX" if "avx512f" in _FLAGS and not AVX2_ONLY else "Haswell"
if AVX2_ONLY:
    os.environ.update(
        NUMBA_CPU_NAME="haswell",
        NUMBA_CPU_FEATURES="+avx,+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt",
        FAISS_SIMD_LEVEL="AVX2",
        MKL_ENABLE_INSTRUCTIONS="AVX2",
    )
