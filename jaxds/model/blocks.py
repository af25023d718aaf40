"""Work through a large job in blocks of whole tasks, which fit the cache and share the cores.

Tasks are independent given the parameters, so posteriors stack and counts add over any division of
them. Where a task's rows are not together all labels make one block, as they do in JAX's sums.
"""

from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics import arrays
from jaxds._numerics.backend import add_up, tree_map
from jaxds._numerics.machine import map_in_threads
from jaxds.data import Annotations, take_run

# A function of a block's labels, of their weights, and of the block's rows of arrays by task.
OfBlock = Callable[..., Any]


class _Block(NamedTuple):
    labels: slice
    tasks: slice


def map_blocks(
    function: OfBlock,
    data: Annotations,
    weights: Any = None,
    *by_task: Any,
    floats: float | None = None,
) -> Iterator[Any]:
    """`function(data, weights, *by_task)` of each block of about so many `floats`, in order."""
    if not (blocks := _divide(data, floats or arrays.NUMPY_CHUNK)):
        return iter([function(data, weights, *by_task)])

    def run(block: _Block) -> Any:
        weight = tree_map(lambda x: x[block.labels], weights)
        return function(
            take_run(data, *block), weight, *tree_map(lambda x: x[block.tasks], by_task)
        )

    return map_in_threads(run, blocks)


def sum_blocks(function: OfBlock, data: Annotations, weights: Any = None, *by_task: Any) -> Any:
    """For a function whose arrays add over tasks, such as counts."""
    return add_up(map_blocks(function, data, weights, *by_task, floats=arrays.block_floats()))


def stack_blocks(function: OfBlock, data: Annotations, weights: Any = None) -> Any:
    """For a function that gives each task a row, such as its probabilities."""
    parts = map_blocks(function, data, weights, floats=arrays.block_floats())
    if len(first := next(parts)) == len(data.tasks):
        return first
    stacked, done = np.empty((len(data.tasks), *first.shape[1:]), first.dtype), 0
    for part in chain([first], parts):
        stacked[done : done + len(part)] = part
        done += len(part)
    return stacked


def _divide(data: Annotations, floats: float) -> list[_Block]:
    """The blocks, or none if it is best not to divide. They do not depend on the cores."""
    tasks, workers, classes = data.shape
    # Each block has counts of its own for every response, so it must have more labels than those.
    size = max(floats / max(classes, 1), 2 * workers * classes)
    if len(data) < 2 * size or not data.is_by_task:
        return []
    size = -(-len(data) // int(len(data) / size))  # equal ones, so that no core waits for another
    starts = np.unique(np.append([0], data.task[size::size])).astype(data.task.dtype)
    rows = pairwise([*np.searchsorted(data.task, starts).tolist(), len(data)])
    spans = zip(rows, pairwise([*starts.tolist(), tasks]), strict=True)
    return [_Block(slice(*labels), slice(*of_tasks)) for labels, of_tasks in spans]
