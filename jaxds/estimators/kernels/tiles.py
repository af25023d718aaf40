"""Labels laid out for an EM step that stays in cache.

A task's labels are cut into tiles of one width, and whole tasks are packed into chunks of one
size. A step is then a short loop over chunks, whatever the tasks' depths. An accelerator gets
one chunk.
"""

from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.arrays import stable_order, step_floats
from jaxds._numerics.backend import Array, is_numpy, is_traced, xp
from jaxds.data import Annotations

_LARGE = 48_000_000  # labels times classes
_WIDEST = 12  # wider tiles compile more slowly and run no faster


class Tiles(NamedTuple):
    """The place of each label. An empty place holds the number of labels, one past the last."""

    label: Any  # (chunks, width, tiles)
    task: Any  # (chunks, tiles); an empty tile holds the number of tasks
    portion: Any  # (chunks, tiles) 1 / the number of tiles of that task; 0 in an empty tile
    # (chunks, tiles) the task's number inside its chunk, or None where each task is one tile
    local: Any


def is_large(data: Annotations, *_: Any) -> bool:
    """For `jit`: whether a fit to these labels takes longer in NumPy than compiling it does."""
    return len(data) * len(data.classes) >= _LARGE


def tile(data: Annotations) -> Tiles:
    """Lay the labels out by task. Traced indices cannot be sorted here, and make one slow chunk."""
    labels, (tasks, _, classes) = len(data), data.shape
    if is_numpy() and not is_large(data):
        return Tiles(None, None, None, None)  # NumPy will run the fit, and needs no layout
    if is_traced(data.task):
        return _one_chunk(data.task, tasks)
    depth = np.bincount(np.asarray(data.task), minlength=tasks)
    mean = max(-(-labels // tasks), 1)
    whole = 0 < depth.max() <= min(_WIDEST, 2 * mean)
    width = int(depth.max()) if whole else min(mean, _WIDEST)
    count = -(-depth // width)
    first = np.cumsum(count) - count
    # A task goes to the chunk in which it starts, so a chunk has room for one task more.
    total, most = max(int(count.sum()), 1), max(int(count.max()), 1)
    chunks = max(total // max(step_floats() // (2 * classes), 4 * most), 1)
    stride = -(-total // chunks)
    size = stride + (most - 1) * (chunks > 1)
    chunk, local = np.divmod(first, stride)
    start = chunk * size + local

    place = np.arange(labels) + np.repeat(start * width - (np.cumsum(depth) - depth), depth)
    label = np.full(chunks * size * width, labels, np.int32)
    label[place] = stable_order(np.asarray(data.task))
    task = np.full((chunks, size), tasks, np.int32)
    task.reshape(-1)[np.arange(count.sum()) + np.repeat(start - first, count)] = np.repeat(
        np.arange(tasks), count
    )
    return Tiles(
        label=np.ascontiguousarray(label.reshape(chunks, size, width).transpose(0, 2, 1)),
        task=task,
        portion=np.append(1 / np.maximum(count, 1), 0)[task],
        local=None if whole else np.append(local, [0]).astype(np.int32)[task],
    )


def _one_chunk(task: Array, tasks: int) -> Tiles:
    """Each label as a tile, in row order, with room to number every task."""
    labels = len(task)
    padding = 0, max(tasks - labels, 0)
    portion = xp.pad(1 / xp.bincount(task, length=tasks)[task], padding)[None]
    task = xp.pad(task, padding)[None]
    return Tiles(
        np.arange(task.size, dtype=np.int32).clip(max=labels)[None, None], task, portion, task
    )
