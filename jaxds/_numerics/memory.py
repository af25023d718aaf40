"""How much memory this process may use, so that a fit can refuse before it is killed."""

import ctypes
import os
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_UNKNOWN = 16 * 2**30  # assumed where the system does not tell


def memory_limit() -> int:
    """The least of the machine's memory and the container's and the process's limits, in bytes."""
    limits = []
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min((limit for limit in limits if limit > 0), default=_UNKNOWN)


def release_memory() -> None:
    """Have the C library return what earlier jobs freed, before a step that needs much at once."""
    with suppress(AttributeError, OSError, TypeError):  # only glibc keeps it, and has this function
        ctypes.CDLL(None).malloc_trim(0)


def reuse_memory() -> None:
    """Have the C library keep what arrays of some megabytes free. Fresh pages are slow to fill."""
    with suppress(AttributeError, OSError, TypeError):  # as in `release_memory`
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**24)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**26)
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)  # so that one thread can use what another freed
