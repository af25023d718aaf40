"""Which tasks to have answered again, and by whom, for a budget of labels.

An answer's gain is its mutual information with the true class. A worker is taken to be as poor as
the lower end of its interval, so a few lucky labels earn no work. The workers choose in turn, the
most informative first, and each takes the tasks where it gains most, up to the cap.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr, softmax

from jaxds._numerics.arrays import lowest
from jaxds.analysis.raters import RaterFigures
from jaxds.data import votes_given
from jaxds.fitting.result import Fit

_LEAST_GAIN = 1e-3  # bits
_SPREAD = 2  # the default cap, as a multiple of an even share of the budget
_TEAM = 200  # the most workers that this share is reckoned among
_CHOICE, _LEAST_CHOICE = 4, 100  # a worker chooses among so many tasks for each that it takes
_STAGES = 1 / 16, 1 / 4, 1  # dealt one by one, so that the first tasks go to several workers
_ALTERNATIVES = 20  # workers tried for a second name
_PLANNED = 100_000  # unsure tasks for which a report chooses workers. A queue has no such limit


class Requests(NamedTuple):
    """One entry a label, the most useful first. Workers are positions, or -1 for a new one."""

    task: np.ndarray
    worker: np.ndarray
    alternative: np.ndarray
    gain: np.ndarray  # bits that the worker's answer is expected to tell about the class


class Team(NamedTuple):
    """The workers who may be asked, the most informative first, and their cautious matrices."""

    workers: np.ndarray
    confusion: np.ndarray

    @classmethod
    def of(cls, result: Fit, trusted: np.ndarray, low: np.ndarray) -> "Team":
        """Mix each matrix with blind answers until its accuracy is `low`."""
        confusion, prior = map(np.asarray, result.params)
        habit = confusion @ prior
        chance = habit @ prior
        kept = ((low - chance) / np.maximum(result.params.accuracy - chance, 1e-9)).clip(0, 1)
        confusion = kept[:, None, None] * confusion + ((1 - kept)[:, None] * habit)[:, :, None]
        return cls._ranked(confusion, prior, trusted)

    @classmethod
    def of_raters(cls, result: Fit, trusted: np.ndarray, raters: RaterFigures) -> "Team":
        """The matrices of the lowest slope and the most noise that the intervals allow."""
        values, prior = np.array(result.data.classes, float), np.asarray(result.params.prior)
        slope, noise = (x[:, None, None] for x in (raters.slope.low.clip(0), raters.noise.high))
        centred = values - values @ prior
        confusion = softmax(-(((centred[:, None] - slope * centred) / noise) ** 2) / 2, axis=1)
        return cls._ranked(confusion, prior, trusted)

    @classmethod
    def _ranked(cls, confusion: np.ndarray, prior: np.ndarray, trusted: np.ndarray) -> "Team":
        nats = entr(confusion @ prior).sum(axis=1) - entr(confusion).sum(axis=1) @ prior
        bits = nats / np.log(2)
        ranked = np.argsort(-bits, kind="stable")
        workers = ranked[(trusted & (bits >= _LEAST_GAIN))[ranked]]
        return cls(workers, confusion[workers])

    def even_cap(self, budget: int) -> int:
        """The default cap, which spreads the work over the better half of the team."""
        return math.ceil(_SPREAD * budget / np.clip(len(self.workers), _SPREAD, _TEAM))


def plan_queue(result: Fit, team: Team, tasks: np.ndarray, budget: int, cap: int) -> Requests:
    """Spend a budget on these tasks. A task may get several answers, but no two from one worker."""
    draft = _Draft(result, team, tasks, once=False)
    draft.deal(budget, cap)
    draft.hire(budget)
    return draft.requests()


def worth_relabelling(result: Fit, team: Team, tasks: np.ndarray) -> Requests:
    """One more answer for each of these tasks. Those where none would tell anything come last.

    Workers are chosen only for the `_PLANNED` least confident. The others follow with no gain.
    """
    planned = np.zeros(len(tasks), bool)
    planned[lowest(result.confidence[tasks], _PLANNED)] = True
    draft = _Draft(result, team, tasks[planned], once=True)
    for stage in _STAGES:
        budget = math.ceil(stage * len(draft.tasks))
        draft.deal(budget, team.even_cap(budget))
    draft.hire(len(draft.tasks))
    assigned = draft.requests(), _unassigned(draft.tasks[draft.open > 0], 0.0)
    return Requests(*map(np.concatenate, zip(*assigned, _unassigned(tasks[~planned]), strict=True)))


def _unassigned(tasks: np.ndarray, gain: float = math.nan) -> Requests:
    return Requests(tasks, *(np.full(len(tasks), x) for x in (-1, -1, gain)))


class _Draft:
    """A queue in the making. Tasks are positions in `tasks`, and workers ranks in the team."""

    def __init__(self, result: Fit, team: Team, tasks: np.ndarray, once: bool) -> None:
        entropy = entr(result.probabilities[tasks]).sum(axis=1) / np.log(2)
        order = np.argsort(-entropy, kind="stable")  # which spares most turns a search
        self.result, self.team, self.tasks, self.once = result, team, tasks[order], once
        self.beliefs, self.entropy = result.probabilities[self.tasks], entropy[order]
        self.open = np.ones(len(tasks))  # falls from 1 as a task enters the queue
        data = result.data.in_numpy().select(self.tasks)
        marks = np.ones(len(data), bool), (data.worker, data.task)
        self.answered = sparse.csr_array(marks, data.shape[1::-1])[team.workers]
        self.load = np.zeros(len(team.workers) + 1, int)  # the last is that of new workers
        self.taken = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]

    def deal(self, budget: int, cap: int) -> None:
        """Give each worker one turn. Only a task that takes one answer allows a second deal."""
        ends, done = self.answered.indptr, self.answered.indices
        for rank, confusion in enumerate(self.team.confusion):
            if (left := budget - self.load.sum()) <= 0:
                break
            priority = self.entropy * self.open
            priority[done[ends[rank] : ends[rank + 1]]] = 0
            self._take(rank, confusion, priority, min(cap - self.load[rank], left))

    def hire(self, budget: int) -> None:
        """What is left of the budget goes to new workers, who are taken to be average."""
        data = self.result.data
        load = votes_given(data)
        average = np.average(self.result.params.confusion, axis=0, weights=load)
        while self._take(-1, average, self.entropy * self.open, budget - self.load.sum()):
            pass

    def requests(self) -> Requests:
        task, rank, gain = map(np.concatenate, zip(*self.taken, strict=True))
        order = np.argsort(-gain, kind="stable")
        names = np.append(self.team.workers, [-1])
        second = self._alternatives(task, rank)
        return Requests(*(x[order] for x in (self.tasks[task], names[rank], names[second], gain)))

    def _take(self, rank: int, confusion: np.ndarray, priority: np.ndarray, room: int) -> int:
        if room <= 0:
            return 0
        free = np.flatnonzero(priority >= _LEAST_GAIN)
        free = free[lowest(-priority[free], max(_CHOICE * room, _LEAST_CHOICE))]
        beliefs = self.beliefs[free]
        nats = entr(beliefs @ confusion.T).sum(axis=1) - beliefs @ entr(confusion).sum(axis=0)
        gain = self.open[free] * nats / np.log(2)
        best = np.argsort(-gain, kind="stable")[: min(room, np.count_nonzero(gain >= _LEAST_GAIN))]
        task, gain = free[best], gain[best]
        # The share of the entropy that is left counts twice: a second answer seldom turns a label.
        left = 1 - gain / (self.open[task] * self.entropy[task])
        self.open[task] *= 0 if self.once else left**2
        self.load[rank] += len(task)
        self.taken.append((task, np.full(len(task), rank), gain))
        return len(task)

    def _alternatives(self, task: np.ndarray, rank: np.ndarray) -> np.ndarray:
        """The next worker in rank who has neither answered the task nor been asked to."""
        size, second, pending = len(self.team.workers), np.full(len(task), -1), rank >= 0
        marks = np.ones(pending.sum(), bool), (rank[pending], task[pending])
        busy = self.answered + sparse.csr_array(marks, self.answered.shape)
        for step in range(1, min(size, _ALTERNATIVES)):
            if not len(at := np.flatnonzero(pending)):
                break
            other = (rank[at] + step) % size
            free = ~busy[other, task[at]]
            second[at[free]], pending[at[free]] = other[free], False
        return second
