"""The majority vote, and votes that weight each worker by a fitted skill."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from jaxds.baselines.kos import exchange
from jaxds.baselines.signs import Graph
from jaxds.checks.agreement import vote_counts
from jaxds.compat import base
from jaxds.compat.base import COUNTS_ARE_SORTED, Aggregator, Returns, answers, encode, matches
from jaxds.errors import InputError


@dataclass(eq=False)
class MajorityVote(Aggregator):
    """Give each task the label with the most votes, or with the most skill behind it.

    Args:
        default_skill: The skill of a worker missing from `skills`, if `on_missing_skill="value"`.
        on_missing_skill: For such a worker: raise an "error", "ignore" them, or use that "value".

    A fit sets `labels_`, `probas_` (the shares of the vote) and `skills_` (how often each worker
    gave the winning label).
    """

    default_skill: float | None = None
    on_missing_skill: str = "error"

    fit_predict_proba = Returns("probas_")

    def fit(self, data: pd.DataFrame, skills: pd.Series | None = None) -> Self:
        """Count a frame of task, worker and label. `skills`, by worker, weight the votes."""
        frame = answers(data)
        tasks, weights = frame["task"].nunique(), None
        if skills is not None:
            weights = self._weights(frame, skills)
            frame, weights = frame[~np.isnan(weights)], weights[~np.isnan(weights)]
        coded = encode(frame, sort=skills is not None or COUNTS_ARE_SORTED)
        votes = vote_counts(replace(coded, share=weights))
        totals = votes.sum(axis=1, keepdims=True)
        if undecided := tasks - np.count_nonzero(totals):
            raise InputError(f"{undecided:,} tasks have no worker with a known skill other than 0")
        self.probas_ = pd.DataFrame(votes / totals, coded.tasks, coded.classes)
        self.labels_ = base.labels_series(votes / totals, coded)
        self.skills_ = matches(frame, self.labels_, "worker").rename("skill")
        return self

    def _weights(self, frame: pd.DataFrame, skills: pd.Series) -> np.ndarray:
        """One a row, and NaN for a worker to ignore."""
        policy = self.on_missing_skill
        if policy not in ("error", "ignore", "value"):
            raise InputError(f"on_missing_skill must be error, ignore or value, not {policy!r}")
        if (policy == "value") != (self.default_skill is not None):
            raise InputError('give default_skill and on_missing_skill="value" together, or neither')
        weights = skills.reindex(frame["worker"]).astype(float)
        if policy == "error" and weights.hasnans:
            raise InputError(
                f"skills lacks {weights.index[weights.isna()].nunique():,} of the workers: add "
                'them, or set on_missing_skill to "ignore" or "value"'
            )
        return (weights.fillna(self.default_skill) if policy == "value" else weights).to_numpy()


class WeightedVote(Aggregator):
    """`fit` sets `skills_`. Predicting sets `labels_`, and the shares of the vote."""

    skills_: pd.Series
    _shares = "probas_"  # the name of their attribute

    def predict(self, data: pd.DataFrame) -> pd.Series:
        """Label these tasks. Each of their workers needs a skill."""
        return self._result("labels_", data)

    def _result(self, attribute: str, data: pd.DataFrame) -> Any:
        if not hasattr(self, "skills_"):
            raise _not_fitted(f"this {type(self).__name__} is not fitted yet: call fit first")
        vote = MajorityVote().fit(data, self.skills_)
        vars(self).update({"labels_": vote.labels_, self._shares: vote.probas_})
        return getattr(self, attribute)


class _ByAccuracy(WeightedVote):
    """No skill is negative, so the shares of the vote are probabilities."""

    fit_predict_proba = Returns("probas_")

    def predict_proba(self, data: pd.DataFrame) -> pd.DataFrame:
        """Each class's share of the skill behind each task's answers."""
        return self._result("probas_", data)


@dataclass(eq=False)
class Wawa(_ByAccuracy):
    """Worker agreement with aggregate: a skill is the share of answers that match the majority.

    `fit` sets `skills_`, and predicting sets `labels_` and `probas_`.
    """

    def fit(self, data: pd.DataFrame) -> Self:
        """Fit a frame of task, worker and label."""
        self.skills_ = MajorityVote().fit(data).skills_
        return self


@dataclass(eq=False)
class GoldMajorityVote(_ByAccuracy):
    """A skill is the share of right answers to the tasks whose labels are known.

    `fit` sets `skills_`, and predicting sets `labels_` and `probas_`.
    """

    def fit(self, data: pd.DataFrame, true_labels: pd.Series) -> Self:
        """Score a frame of task, worker and label against `true_labels`, by task."""
        base.check_type(true_labels, (frame := answers(data))["label"].unique(), "true_labels")
        self.skills_ = matches(frame, true_labels, "worker").rename("skill")
        return self


@dataclass(eq=False)
class ZeroBasedSkill(_ByAccuracy):
    """Take a weighted vote, move each skill toward the worker's agreement with it, and repeat.

    Args:
        n_iter: The number of rounds.
        lr_init: The share of the way that a skill moves at first.
        lr_steps_to_reduce: That share shrinks after every so many rounds,
        lr_reduce_factor: by this factor.
        eps: The skills start this far above chance.

    `fit` sets `skills_`, and predicting sets `labels_` and `probas_`.
    """

    n_iter: int = 100
    lr_init: float = 1.0
    lr_steps_to_reduce: int = 20
    lr_reduce_factor: float = 0.5
    eps: float = 1e-5

    def fit(self, data: pd.DataFrame) -> Self:
        """Fit a frame of task, worker and label."""
        coded = encode(frame := answers(data), sort=True)
        counted = ~frame.duplicated().to_numpy()  # as in `matches`
        load = np.bincount(coded.worker, counted)
        skills = np.full(len(load), 1 / max(len(coded.classes), 1) + self.eps)
        for number in range(1, self.n_iter + 1 if len(coded) else 0):
            labels = vote_counts(replace(coded, share=skills[coded.worker])).argmax(axis=1)
            right = np.bincount(coded.worker, counted & (coded.answer == labels[coded.task]))
            rate = self.lr_init * self.lr_reduce_factor ** (number // self.lr_steps_to_reduce)
            skills += rate * (right / load - skills)
        self.skills_ = pd.Series(skills, coded.workers, name="skill")
        return self


def _not_fitted(message: str) -> Exception:
    """Programs written for crowd-kit catch scikit-learn's error, which is a `ValueError` too."""
    try:
        from sklearn.exceptions import NotFittedError
    except ImportError:
        return InputError(message)
    return NotFittedError(message)


@dataclass(eq=False)
class KOS(Aggregator):
    """Message passing between tasks and workers (Karger, Oh and Shah, 2011), for two classes.

    Args:
        n_iter: The number of rounds.
        random_state: The seed of the first messages.

    A fit sets `labels_`.
    """

    n_iter: int = 100
    random_state: int = 0

    def fit(self, data: pd.DataFrame) -> Self:
        """Fit a frame of task, worker and label."""
        coded = encode(answers(data), sort=True)
        tasks, workers, classes = coded.shape
        if classes not in (0, 2):
            raise InputError(f"KOS is for binary classification only, and not {classes} classes")
        graph = Graph(coded.task, coded.worker, np.zeros(workers, int), tasks)  # type: ignore[arg-type]
        signs = 2.0 * coded.answer - 1
        y = np.random.RandomState(self.random_state).normal(1, 1, len(coded))
        for _ in range(self.n_iter):
            y = exchange(graph, signs, y)  # type: ignore[assignment, arg-type]
        scores = graph.to_tasks(signs * y)
        self.labels_ = base.labels_series(np.outer(scores, [-1, 1]), coded)
        return self


@dataclass(eq=False)
class BinaryRelevance(Aggregator):
    """Decide for each class separately whether it applies to a task.

    Args:
        base_aggregator: An aggregator of single labels, ours or crowd-kit's. A copy of it is fitted
            for each class, to answers of 1 where a worker listed the class and 0 elsewhere.

    A fit sets `labels_`, a sorted list for each task, and `aggregators_`, the copies by class.
    """

    base_aggregator: Any = field(default_factory=MajorityVote)

    def fit(self, data: pd.DataFrame) -> Self:
        """Fit a frame of task, worker and label, in which each label is a list."""
        frame = answers(data)
        listed = [set(labels) for labels in frame["label"]]
        order = frame["task"].unique()
        chosen: dict[Any, list[Any]] = {task: [] for task in order}
        self.aggregators_ = {}
        for name in sorted(set().union(*listed)):
            self.aggregators_[name] = aggregator = deepcopy(self.base_aggregator)
            votes = frame.assign(label=[int(name in labels) for labels in listed])
            applies = aggregator.fit_predict(votes)
            order = applies.index  # The tasks come in the order that the base aggregator gives.
            for task in order[applies == 1]:
                chosen[task].append(name)
        self.labels_ = pd.Series(chosen, order, dtype=object, name="agg_label").rename_axis("task")
        return self
