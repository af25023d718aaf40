"""Where the work on blocks and partitions is done."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from jaxds._numerics.backend import on_numpy

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_THREADS = 2  # each holds a block or a partition, and Polars spreads its share over all cores


class Runner:
    """Maps functions with an executor. On a cluster, one may run twice on the same item."""

    width = 1  # how many jobs may each hold all the moments at once
    _ahead = _THREADS  # jobs that are submitted before the oldest is awaited

    def __init__(self, executor: Executor) -> None:
        self._submit: Callable[[Callable[[], Any]], Any] = executor.submit

    def map(self, function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        """The outcomes in order. Items are drawn only a little ahead of them."""
        pending: deque[Any] = deque()
        for item in items:
            pending.append(self._submit(partial(_run, function, item)))
            if len(pending) > self._ahead:
                yield self._outcome(pending.popleft())
        while pending:
            yield self._outcome(pending.popleft())

    def compute(self, jobs: list[Any]) -> list[Any]:
        """The values of Dask's delayed objects."""
        import dask

        return list(dask.compute(*jobs, scheduler="threads", num_workers=_THREADS))

    def _outcome(self, future: Any) -> Any:
        return future.result()


@on_numpy()
def _run(function: Callable[[Item], Outcome], item: Item) -> Outcome:
    """Another thread or process does not inherit the caller's backend."""
    return function(item)


@contextmanager
def local() -> Iterator[Runner]:
    """Run in threads of this process."""
    executor = ThreadPoolExecutor(_THREADS)
    try:
        yield Runner(executor)
    finally:
        executor.shutdown(cancel_futures=True)
