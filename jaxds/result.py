"""What `jaxds.fit` returns: NumPy arrays under the user's own names."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxds.analysis.scores import Scores, leaders, score
from jaxds.data import Annotations
from jaxds.io.read import read_answers
from jaxds.model import Params
from jaxds.rules import Rule


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Rows follow `data.tasks` and `data.workers`, and columns `data.classes`."""

    data: Annotations
    method: str
    options: dict[str, Any]  # those that were given and that the method used
    probabilities: np.ndarray  # (tasks, classes)
    params: Params
    rule: Rule  # how further tasks are labelled
    converged: bool
    steps: int
    notes: tuple[str, ...]  # what was done with the data
    warnings: tuple[str, ...]  # reasons to doubt the result

    @cached_property
    def answered(self) -> np.ndarray:
        """Which tasks have a label. Only a matrix can hold one that has none."""
        return np.bincount(self.data.task, minlength=len(self.data.tasks)) > 0

    @cached_property
    def positions(self) -> np.ndarray:
        """Each task's label as a position in `data.classes`, or -1. A tie goes to the first."""
        return np.where(self.answered, leaders(self.probabilities).argmax(axis=1), -1)

    @cached_property
    def labels(self) -> np.ndarray:
        """Each task's most probable class, by name; None for a task with no answer."""
        return np.fromiter([*self.data.classes, None], object)[self.positions]

    @property
    def confidence(self) -> np.ndarray:
        """The probability of each task's label."""
        return self.probabilities.max(axis=1)

    def score(self, truth: Any) -> Scores:
        """Compare with true classes: a file, a frame or a mapping from task to class."""
        return score(self.probabilities, read_answers(truth, self.data, unseen_classes=True))

    def __repr__(self) -> str:
        return f"Result({self.method!r}, {self.data!r}, converged={self.converged})"
