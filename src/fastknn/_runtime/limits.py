"""How many cores and how much memory this process may use."""

import math
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

CGROUP_ROOT = Path("/sys/fs/cgroup")
CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")
ALWAYS_FITS = 1 << 26  # bytes


def _text_of(path: Path) -> str:
    """A file that is absent, or that a sandbox hides, sets no limit."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """This process's cgroups and their ancestors, any of which can set a limit, in both versions' hierarchies."""
    for controllers, path in re.findall(r"^\d+:([^:]*):(/.*)$", _text_of(CGROUP_MEMBERSHIP), re.MULTILINE):
        if not controllers or controller in controllers.split(","):
            for group in (Path(path), *Path(path).parents):
                yield CGROUP_ROOT / (controller if controllers else "") / group.relative_to("/")


def _limits(folder: Path, *names: str) -> list[int]:
    """The numbers in those of the files that exist. No limit is spelled "max" or -1, and gives none."""
    words = [word for name in names for word in _text_of(folder / name).split()]
    return [int(word) for word in words] if all(map(str.isdigit, words)) else []


@cache
def _core_quota() -> float:
    quotas = [_limits(folder, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for folder in _cgroup_folders("cpu")]
    return min((math.ceil(quota[0] / quota[1]) for quota in quotas if quota), default=math.inf)


@cache
def memory_limit() -> float:
    """In bytes. Windows does not overcommit, so there a failed allocation is the limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf]
    for folder in _cgroup_folders("memory"):
        limits += _limits(folder, "memory.max", "memory.limit_in_bytes")
        # In version 1, this is the only trace of a limit on an ancestor that the container cannot see.
        limits += map(int, re.findall(r"hierarchical_memory_limit (\d+)", _text_of(folder / "memory.stat")))
    return min(limits)


def thread_count(workers: int | None) -> int:
    """The threads that a `workers` argument stands for."""
    if workers is not None and workers > 0:
        return workers
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    cap = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip() if workers is None else ""
    return int(min(cores, _core_quota(), int(cap) if cap.isdecimal() and int(cap) else cores))


def require_memory(size: int, what: str) -> None:
    """Refuse up front what the system would grant and then kill the process for touching."""
    if size > ALWAYS_FITS:
        if size > min(memory_limit(), np.iinfo(np.intp).max):
            raise MemoryError(f"{what} needs {size / 2**30:,.1f} GiB, more than this process can have")
        np.empty(size, np.uint8)  # never touched; fails at once under an address-space limit
