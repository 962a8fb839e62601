import os
import platform
import subprocess
import sys

import pytest
from knn_service.search import bytewise

CHECK = """
import numpy as np
from knn_service.search import Index
from tests.reference import scan
rows = np.random.default_rng(0).standard_t(4, size=(30_008, 20))
for p in (1, 2, 3, np.inf):
    np.testing.assert_array_equal(Index(rows[8:], p).query(rows[:8] * 2, 10), scan(rows[8:], rows[:8] * 2, 10, p))
rows = np.random.default_rng(0).standard_t(4, size=(8_008, 200)) * np.arange(1, 201) ** -0.5
np.testing.assert_array_equal(Index(rows[8:]).query(rows[:8], 10), scan(rows[8:], rows[:8], 10, 2))
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles for other x86 processors")
@pytest.mark.parametrize("features", ["+avx,+avx2,+fma,+bmi,+popcnt", "+sse4.2"], ids=["avx2", "portable"])
def test_answers_are_the_same_without_vnni(features, pytestconfig):
    if "avx2" in features and bytewise.WRAPS and bytewise.LANES == 16:
        pytest.skip("every other test runs that code on this CPU")
    target = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", CHECK], env=os.environ | target, cwd=pytestconfig.rootpath, check=True)


@pytest.mark.parametrize(
    ("name", "features", "has_dots"),
    [
        ("generic", "+neon,+dotprod", True),
        ("neoverse-n1", "+neon", True),
        ("apple-m1", "", True),
        ("cortex-a72", "+neon", False),
    ],
)
def test_arm_gets_dot_products_only_where_it_has_them(name, features, has_dots, pytestconfig):
    target = os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-m", "tests.search.for_arm"]
    assembly = subprocess.check_output(command, env=target, cwd=pytestconfig.rootpath, text=True)
    assert ("\tsdot\t" in assembly) == has_dots
