import pytest
from knn_service import machine


def system(root, own_groups, files):
    for name, text in {
        "proc/self/cgroup": own_groups,
        **{f"sys/fs/cgroup/{name}": files[name] for name in files},
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return machine.cores(root), machine.memory_bytes(root)


@pytest.mark.parametrize("group", ["", "system.slice/", "system.slice/knn.service/"])
def test_cores_and_memory_follow_the_quota_of_the_own_group_or_one_above(tmp_path, group):
    files = {"system.slice/other.service/memory.max": 1, f"{group}cpu.max": "50000 100000", f"{group}memory.max": 2**20}
    assert system(tmp_path, "0::/system.slice/knn.service", files) == (1, 2**20)


def test_the_first_version_of_cgroup_is_read_too(tmp_path):
    files = {
        "cpu/a/cpu.cfs_quota_us": 50000,
        "cpu/a/cpu.cfs_period_us": 100000,
        "memory/b/memory.limit_in_bytes": 2**20,
    }
    assert system(tmp_path, "4:cpu,cpuacct:/a\n3:memory:/b", files) == (1, 2**20)


def test_max_means_no_quota(tmp_path):
    unlimited = machine.cores(tmp_path), machine.memory_bytes(tmp_path)
    assert system(tmp_path, "0::/", {"cpu.max": "max 100000", "memory.max": "max"}) == unlimited
