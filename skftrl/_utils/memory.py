"""How much memory this process may still take."""

import os
import sys
from pathlib import Path


class TooLargeError(MemoryError, ValueError):
    """A model that this process cannot hold."""


def free_memory() -> int:
    """In bytes: the least that the machine, the container and `ulimit -v` leave to this process.

    Linux promises memory that it may not have, and later kills the process, so one has to ask.
    """
    if sys.platform == "win32":
        return sys.maxsize  # Windows refuses what it cannot give
    page = os.sysconf("SC_PAGE_SIZE")
    physical = os.sysconf("SC_PHYS_PAGES") * page
    if sys.platform != "linux":
        return physical
    import resource

    mapped, resident = (page * int(n) for n in Path("/proc/self/statm").read_text().split()[:2])
    free = min([physical, *container_limits()]) - resident
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    return free if address_space == resource.RLIM_INFINITY else min(free, address_space - mapped)


def container_limits(root: Path = Path("/")) -> list[int]:
    """The memory limits of this process's control group and its parents, in version 1 or 2."""
    membership = root / "proc/self/cgroup"
    files = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, path = line.split(":", 2)
        if controller in ("", "memory"):
            name = "memory.limit_in_bytes" if controller else "memory.max"
            group = Path(path.lstrip("/"))
            files += [
                root / "sys/fs/cgroup" / controller / g / name for g in (group, *group.parents)
            ]
    texts = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(text) for text in texts if text != "max"]
