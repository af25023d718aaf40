"""KOS with crowd-kit's interface and random start."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from jaxds.baselines.kos import exchange
from jaxds.baselines.signs import Graph
from jaxds.compat.base import Aggregator
from jaxds.compat.frames import answers, encode, labels_series
from jaxds.errors import InputError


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
        self.labels_ = labels_series(np.outer(scores, [-1, 1]), coded)
        return self
