"""Count pairs on an accelerator, with all labels in each step.

With the labels in the order of their tasks, step d pairs every label with the one d rows below.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from jaxds._numerics.arrays import add_rows
from jaxds._numerics.backend import Array, jit, load_jax, on_jax, while_loop, xp
from jaxds.data import Annotations, responses
from jaxds.model.params import Weights, weigh, weigh_labels

_TABLE = 2**26  # cells, of 16 bytes each
_DEEPEST = 256  # labels of a task, and so steps


def fits_one_table(data: Annotations) -> bool:
    """Whether this form suits these labels. The host counts the others."""
    _, workers, classes = data.shape
    return (workers * classes) ** 2 <= _TABLE and data.depth.max(initial=0) <= _DEEPEST


def count_at_once(
    data: Annotations, weights: Weights, task_weights: Weights, balance: Callable[..., Any]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The cells that were seen and their counts, as a batch of `moments.pairs`."""
    with on_jax(), load_jax().ensure_compile_time_eval():
        table = np.asarray(_count(data, weights, task_weights, data.depth.max(initial=0), balance))
    counts = table.view(complex).ravel()
    seen = np.flatnonzero(counts).astype(np.int32)
    return *np.divmod(seen, len(data.workers) * len(data.classes)), counts[seen]


@jit(static=("balance",))
def _count(
    data: Annotations, weights: Weights, task_weights: Weights, deepest: Any, balance: Any
) -> Array:
    (tasks, workers, classes), order = data.shape, xp.argsort(data.task)
    size, weight = workers * classes, weigh_labels(xp.ones(len(data)), data, weights)
    depth = add_rows(xp.zeros(tasks), data.task, weight)
    scale = weigh(xp.stack([xp.ones(tasks), balance(depth, xp)], axis=1), task_weights, "task")
    task, response, weight = labels = [x[order] for x in (data.task, responses(data), weight)]

    def add(state: tuple[Array, Array]) -> tuple[Array, Array]:
        offset, table = state
        other_task, other, other_weight = (xp.roll(x, -offset) for x in labels)
        paired = (task == other_task) & (xp.arange(len(task)) + offset < len(task))
        paired &= response // classes != other // classes
        cell = xp.minimum(response, other) * size + xp.maximum(response, other)
        terms = (paired * weight * other_weight)[:, None] * scale[task]
        return offset + 1, add_rows(table, cell, terms)

    start = xp.asarray(1), xp.zeros((size**2, 2))
    return while_loop(lambda state: state[0] < deepest, add, start)[1]
