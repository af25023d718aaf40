"""Answers that are lists of labels."""

from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, Self

import pandas as pd

from jaxds.compat.base import Aggregator, answers
from jaxds.compat.votes import MajorityVote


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
        chosen: dict[Any, list[Any]] = {task: [] for task in frame["task"].unique()}
        self.aggregators_ = {}
        for name in sorted(set().union(*listed)):
            self.aggregators_[name] = aggregator = deepcopy(self.base_aggregator)
            votes = frame.assign(label=[int(name in labels) for labels in listed])
            applies = aggregator.fit_predict(votes)
            for task in applies.index[applies == 1]:
                chosen[task].append(name)
        self.labels_ = pd.Series(chosen, dtype=object, name="agg_label").rename_axis("task")
        return self
