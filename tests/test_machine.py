from knn_service import machine


def test_cores_and_memory_follow_the_containers_quota(tmp_path):
    (tmp_path / "cpu.max").write_text("50000 100000\n")
    (tmp_path / "memory.max").write_text("1048576\n")
    assert (machine.cores(tmp_path), machine.memory_bytes(tmp_path)) == (1, 1048576)


def test_max_means_no_quota(tmp_path):
    unlimited = machine.cores(tmp_path), machine.memory_bytes(tmp_path)
    (tmp_path / "cpu.max").write_text("max 100000\n")
    (tmp_path / "memory.max").write_text("max\n")
    assert (machine.cores(tmp_path), machine.memory_bytes(tmp_path)) == unlimited
