import subprocess
import sys

from tests.servers import environment

MODULE = """
from numba import int64
from knn_service.jit import kernel

@kernel(int64)
def double(number):
    return 2 * number
"""


def test_a_damaged_cache_is_compiled_again(tmp_path):
    (tmp_path / "doubling.py").write_text(MODULE)
    command = [sys.executable, "-c", "import doubling; print(doubling.double(21))"]
    variables = environment(NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert subprocess.check_output(command, cwd=tmp_path, env=variables) == b"42\n"
    for pattern in ("*.nbi", "*.nbc"):
        (file,) = (tmp_path / "cache").rglob(pattern)
        file.write_bytes(b"")
        assert subprocess.check_output(command, cwd=tmp_path, env=variables) == b"42\n"
        assert file.stat().st_size
