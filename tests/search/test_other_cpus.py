import os
import platform
import subprocess
import sys

import pytest

CHECK = """
import numpy as np
from knn_service.search import Index
from tests.reference import scan
rows = np.random.default_rng(0).standard_t(4, size=(30_008, 20))
for p in (1, 2, 3, np.inf):
    np.testing.assert_array_equal(Index(rows[8:], p).query(rows[:8] * 2, 10), scan(rows[8:], rows[:8] * 2, 10, p))
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles for other x86 processors")
@pytest.mark.parametrize("features", ["+avx,+avx2,+fma,+bmi,+popcnt", "+sse4.2"], ids=["avx2", "portable"])
def test_answers_are_the_same_without_vnni(features, pytestconfig):
    target = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", CHECK], env=os.environ | target, cwd=pytestconfig.rootpath, check=True)
