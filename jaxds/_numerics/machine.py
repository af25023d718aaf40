"""The machine's memory and cores. NumPy, SciPy and Polars let other threads run meanwhile."""

import ctypes
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from operator import call
from pathlib import Path
from typing import Any, TypeVar

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from glibc's malloc.h
_UNKNOWN = 16 * 2**30  # assumed where the system does not tell
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_THREADS = 8  # more would wait for memory, and for Python's lock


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
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**25)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**28)
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)  # so that one thread can use what another freed


def map_in_threads(function: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[Outcome]:
    """`map`, on the caller's backend. Only a few results are made before they are asked for."""
    threads = min(_cores(), _MOST_THREADS, len(items))
    if threads < 2:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Outcome]] = deque()
        for item in items:
            running.append(pool.submit(copy_context().run, function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


def side_by_side(*jobs: Callable[[], Any]) -> list[Any]:
    """The results of jobs that do not depend on each other."""
    return list(map_in_threads(call, jobs))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
