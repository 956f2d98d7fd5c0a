"""Taking memory, and how much this process may still take."""

import os
from pathlib import Path

import numpy as np
import psutil

LINE = 64  # the bytes of a cache line
_HUGE_PAGE = 2**21  # NumPy asks Linux for these in arrays of two or more

# By version of Linux's control groups: the file with the limit, and the lines of `memory.stat`
# that count what the group cannot give back. Files that it has read or mapped, it can.
_VERSION_1 = ("memory.limit_in_bytes", ("total_rss", "total_shmem"))
_VERSION_2 = ("memory.max", ("anon", "shmem"))
_NO_LIMIT = 2**62  # where version 2 writes "max", version 1 writes a number above this


class TooLargeError(MemoryError, ValueError):
    """A model that this process cannot hold."""


def aligned_zeros(size: int) -> np.ndarray:
    """Bytes that start on a cache line. The system hands them out only when they are touched."""
    # A large array starts on a huge page, or its first and busiest slots would get small ones.
    alignment = _HUGE_PAGE if size >= 2 * _HUGE_PAGE else LINE
    memory = np.zeros(size + alignment, np.uint8)
    start = -memory.ctypes.data % alignment
    return memory[start : start + size]


def free_memory() -> int:
    """In bytes: the least that the machine, the container and `ulimit -v` leave to this process.

    Linux promises memory that it may not have, and later kills the process, so one has to ask.
    """
    free = [psutil.virtual_memory().available]
    if psutil.LINUX:
        process = psutil.Process()
        free += free_in_containers()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            free.append(limit - process.memory_info().vms)
    return min(free)


def free_in_containers(root: Path = Path("/")) -> list[int]:
    """What is left under the limit of this process's control group, and of each of its parents."""
    free = []
    for line in _lines(root / "proc/self/cgroup"):
        _, controllers, path = line.split(":", 2)  # version 1 lists those that share a hierarchy
        if controllers and "memory" not in controllers.split(","):
            continue
        limit_file, counted = _VERSION_1 if controllers else _VERSION_2
        mount = root / "sys/fs/cgroup" / ("memory" if controllers else "")  # which may be a link
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            folder = mount / group
            limit = _lines(folder / limit_file)
            if limit and limit != ["max"] and int(limit[0]) < _NO_LIMIT:
                sizes = map(str.split, _lines(folder / "memory.stat"))
                free.append(int(limit[0]) - sum(int(n) for name, n in sizes if name in counted))
    return free


def _lines(file: Path) -> list[str]:
    return file.read_text().splitlines() if os.access(file, os.R_OK) else []
