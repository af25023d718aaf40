"""The tasks most worth another label, and whom to ask."""

from typing import NamedTuple

import numpy as np
from scipy.special import entr

from jaxds.fitting.result import Result

_TASKS = 1000  # the most uncertain; an answer cannot tell more than a task leaves open
_WORKERS = 200  # the most accurate; the best for any class is nearly always among them
_LEAST_GAIN = 1e-3  # bits


class Requests(NamedTuple):
    """One entry a task, the most useful first. Workers are positions, or -1 for a new one."""

    task: np.ndarray
    worker: np.ndarray
    alternative: np.ndarray
    gain: np.ndarray  # bits that the worker's answer is expected to tell about the class


def worth_relabelling(result: Result, trusted: np.ndarray) -> Requests:
    """Rank by the mutual information of the true class and a trusted worker's next answer.

    Nobody is asked twice about a task. Where no trusted worker is left, an average one is assumed.
    """
    data, confusion = result.data, np.asarray(result.params.confusion)
    entropy = np.where(result.is_gold, 0, entr(result.probabilities).sum(axis=1))
    tasks = np.argsort(-entropy, kind="stable")[:_TASKS]
    tasks = tasks[entropy[tasks] > 0]
    ranked = np.argsort(-np.asarray(result.params.accuracy), kind="stable")
    workers = ranked[trusted[ranked]][:_WORKERS]
    beliefs = result.probabilities[tasks]

    # Two more columns stand for nobody, so that there is always a best and a second best.
    gains = np.full((len(tasks), len(workers) + 2), -1.0)
    for column, worker in enumerate(workers):
        gains[:, column] = _information(beliefs, confusion[worker])
    row, place = _places(tasks, len(data.tasks)), _places(workers, len(data.workers))
    asked = np.flatnonzero(row[data.task] >= 0)
    gains[row[data.task[asked]], place[data.worker[asked]]] = -1
    best = np.argsort(-gains, axis=1, kind="stable")[:, :2]
    gain = np.take_along_axis(gains, best, axis=1)
    chosen = np.where(gain < 0, -1, np.append(workers, [-1, -1])[best])

    load = np.bincount(data.worker, data.share, len(data.workers))
    newcomer = _information(beliefs, np.average(confusion, axis=0, weights=load))
    gain = np.where(chosen[:, 0] < 0, newcomer, gain[:, 0])
    order = np.argsort(-gain, kind="stable")[: np.count_nonzero(gain >= _LEAST_GAIN)]
    return Requests(tasks[order], chosen[order, 0], chosen[order, 1], gain[order])


def _information(beliefs: np.ndarray, confusion: np.ndarray) -> np.ndarray:
    nats = entr(beliefs @ confusion.T).sum(axis=1) - beliefs @ entr(confusion).sum(axis=0)
    return np.maximum(nats, 0) / np.log(2)


def _places(chosen: np.ndarray, size: int) -> np.ndarray:
    places = np.full(size, -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    return places
