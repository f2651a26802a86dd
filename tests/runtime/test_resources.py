import psutil
import pytest

from jaxopt_meta.runtime import resources

GIB = 2**30


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        pytest.param("0::/", {"memory.max": GIB}, GIB, id="docker-v2"),
        pytest.param("4:memory:/docker/abc", {"memory/memory.limit_in_bytes": GIB}, GIB, id="docker-v1"),
        pytest.param("0::/job/step", {"job/memory.max": GIB, "job/step/memory.max": "max"}, GIB, id="slurm-v2"),
        pytest.param("3:cpu:/\n4:memory:/job", {"memory/job/memory.limit_in_bytes": GIB}, GIB, id="slurm-v1"),
        pytest.param("0::/user", {"user/memory.max": "max"}, psutil.virtual_memory().total, id="unlimited"),
    ],
)
def test_memory_limit_follows_cgroup(tmp_path, monkeypatch, request, membership, files, expected):
    for name, limit in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    (tmp_path / "membership").write_text(membership + "\n")
    monkeypatch.setattr(resources, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources, "_CGROUP_MEMBERSHIP", tmp_path / "membership")
    resources._list_memory_limit_files.cache_clear()
    request.addfinalizer(resources._list_memory_limit_files.cache_clear)
    assert resources.get_memory_limit() == expected


def test_core_count_follows_lokys_limits(script):
    code = "from jaxopt_meta.runtime.resources import get_core_count; print(get_core_count())"
    assert script(code, LOKY_MAX_CPU_COUNT="1") == "1\n"
