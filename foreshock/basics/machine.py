"""How many cores and how much memory this process may use, from which limits take their defaults."""

import os
import resource
from functools import cache
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def usable_memory() -> int:
    """In bytes: the machine's, or less where a container, a service or `ulimit` says so."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    if (own := Path("/proc/self/cgroup")).exists():
        limits += cgroup_limits(own.read_text(), _CGROUPS)
    # Libraries reserve addresses that they never fill, so only half of such a limit is to be had.
    addresses = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min(limits + [limit // 2 for limit in addresses if limit != resource.RLIM_INFINITY])


def cgroup_limits(membership: str, root: Path) -> list[int]:
    """Of the groups that a process is in, and of those above them, in either version of cgroups."""
    files = []
    for line in membership.splitlines():
        _, controllers, path = line.split(":", 2)
        for group in (relative := Path(path.lstrip("/")), *relative.parents):
            if not controllers:
                files.append(root / group / "memory.max")
            elif "memory" in controllers.split(","):
                files.append(root / "memory" / group / "memory.limit_in_bytes")
    return [int(text) for file in files if file.exists() and (text := file.read_text().strip()).isdecimal()]
