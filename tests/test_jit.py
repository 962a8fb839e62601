import os
import subprocess
import sys
from functools import partial

import pytest
from knn_service import machine, precompiled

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


def test_precompiled_kernels_are_copied_to_a_new_cache(tmp_path):
    (tmp_path / "doubling.py").write_text(MODULE)
    shipping = "import pathlib, knn_service.precompiled as p; p.FOLDER = pathlib.Path('shipped')"
    start = f"{shipping}; import doubling, knn_service.jit as j; j.warm_up(lambda: print('compiling'))"
    printed = [
        subprocess.check_output([sys.executable, "-c", start], cwd=tmp_path, env=environment(NUMBA_CACHE_DIR=folder))
        for folder in ("shipped", "volume")
    ]
    assert printed == [b"compiling\n", b""]
    assert list((tmp_path / "volume").rglob("*.nbc"))


@pytest.mark.parametrize("target", precompiled.TARGETS)
def test_a_cpu_is_aimed_at_the_best_target_whose_instructions_it_has(target, monkeypatch, tmp_path):
    monkeypatch.setattr(precompiled, "FOLDER", tmp_path)
    for flags, is_chosen in ((target.flags.split(), True), (target.flags.split()[:-1], False)):
        monkeypatch.setattr(machine, "cpu_flags", partial(set, flags))
        monkeypatch.setattr(os, "environ", {})
        precompiled.aim_at_them()
        assert (os.environ == target.variables) == is_chosen
