"""Keep all cores busy. NumPy, SciPy and Polars let other threads run while they compute."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial, reduce
from operator import add, call
from typing import Any, TypeVar

from jaxds._numerics.backend import tree_map

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MOST_THREADS = 8  # more would wait for memory, and for Python's lock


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


def add_up(terms: Iterable[Outcome]) -> Outcome:
    """The sum of arrays, or of tuples of them, in an order that does not depend on the threads."""
    return reduce(partial(tree_map, add), terms)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
