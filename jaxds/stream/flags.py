"""The tests of the workers, on sums over all partitions, so that a rare worker is judged too."""

from functools import partial
from typing import NamedTuple

import numpy as np

from jaxds._numerics.arrays import even_draws
from jaxds.checks.flags import Flags, Record, against_others, count_answers, judge_workers
from jaxds.checks.habits import count_misses, given_answers, ignore_tasks, one_answer_only
from jaxds.data import Annotations
from jaxds.model.params import Params
from jaxds.stream.partitions import Partitions

# Labels in all and of each worker that are compared with the others' answers, if there are so many.
TESTED, TESTED_EACH = 2**19, 500


class Judged(NamedTuple):
    """What the tests found."""

    flags: Flags
    effective_labels: np.ndarray  # (workers,) on known tasks, that would tell as much as these


def judge(parts: Partitions, params: Params) -> Judged:
    """One pass, and a second if some worker only ever gave one answer."""
    chance = max(TESTED_EACH, TESTED / len(parts.load)) / parts.load.clip(1)
    first, given, record, tested = parts.sum(partial(_examine, params, chance))
    constant = one_answer_only(given)
    if constant.any():
        constant = ignore_tasks(given, parts.sum(partial(count_misses, constant)))
    # The squares of a belief add up to 1 where the class is known, and to this with no answer.
    blind = np.sum(params.prior**2)
    sharper = record.sharpness - blind * record.table.sum(axis=(1, 2))
    effective = sharper.clip(0) / max(1 - blind, 1e-9) * parts.load / tested.clip(1)
    return Judged(judge_workers(parts.sample.data, first, record, constant), effective)


def _examine(
    params: Params, chance: np.ndarray, data: Annotations
) -> tuple[np.ndarray, np.ndarray, Record, np.ndarray]:
    """A task is tested with the highest `chance` among its workers."""
    tasks = len(data.tasks)
    drawn = np.zeros(tasks, bool)
    drawn[data.task[even_draws(tasks)[data.task] < chance[data.worker]]] = True
    some = data.select(drawn)
    record = against_others(some, params, np.asarray(params.prior)[None])
    return count_answers(data), given_answers(data), record, some.load
