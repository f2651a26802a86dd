"""The cores and the memory that this process may use, within the limits of its container or batch job."""

import functools
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


@functools.cache
def get_core_count() -> int:
    """Return the number of cores that the CPU affinity and the cgroup's CPU quota allow."""
    import loky

    return loky.cpu_count()


def get_memory_limit() -> int:
    """Return the bytes of physical memory, or the lowest cgroup memory limit if that is smaller."""
    limits = [psutil.virtual_memory().total]
    for path in _list_memory_limit_files():
        text = path.read_text().strip()
        if text != "max":
            limits.append(int(text))
    return min(limits)


@functools.cache
def _list_memory_limit_files() -> list[Path]:
    """Return the limit files of this process's cgroup and of its ancestors.

    Docker mounts the container's cgroup as the root, which is all that dask reads. SLURM limits a nested cgroup.
    """
    if not _CGROUP_MEMBERSHIP.exists():
        return []
    paths = []
    for line in _CGROUP_MEMBERSHIP.read_text().splitlines():
        _, controller, name = line.split(":", 2)
        if controller in ("", "memory"):  # cgroup v2 and v1
            file_name = "memory.limit_in_bytes" if controller else "memory.max"
            cgroup = Path(name.lstrip("/"))
            paths += [_CGROUP_ROOT / controller / directory / file_name for directory in (cgroup, *cgroup.parents)]
    return [path for path in paths if path.exists()]
