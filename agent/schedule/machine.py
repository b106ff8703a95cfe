"""How many compiler jobs this machine, or this container, can bear. Reading that blocks."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMORY_PER_JOB = 2 * 1024**3  # what a large C++ file takes at its worst


def default_jobs(root: Path = Path("/")) -> int:
    cpus = [len(os.sched_getaffinity(0))]
    memory = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _cgroups(root):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            if len(quota := _numbers(group, names)) == 2:
                cpus.append(math.ceil(quota[0] / quota[1]))
        memory += _numbers(group, ["memory.max"]) + _numbers(group, ["memory.limit_in_bytes"])
    return max(1, min(*cpus, round(min(memory) / _MEMORY_PER_JOB)))


def _cgroups(root: Path) -> Iterator[Path]:
    """This process's groups, in either version, and their parents, whose limits hold too."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                yield root / "sys/fs/cgroup" / controllers / group


def _numbers(group: Path, names: list[str]) -> list[int]:
    """Empty for a missing file, and short where "max" or -1 stands for no limit."""
    try:
        words = [word for name in names for word in (group / name).read_text().split()]
    except OSError:
        return []
    return [int(word) for word in words if word.isdigit()]
