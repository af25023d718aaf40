"""The labels that `auto` works on, with what is known of them, in the forms that its steps need."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from jaxds._numerics.arrays import even_draws, safe_log
from jaxds._numerics.backend import xp
from jaxds.data import Annotations, responses
from jaxds.estimators.kernels.tiles import Tiles, tile
from jaxds.model.likelihood import response_matrix
from jaxds.model.params import Params
from jaxds.model.weights import weigh_labels

SAMPLE = 2**18  # labels on which the choices are made
_FEW_CLASSES = 16  # with more the sample shrinks, so that its labels by classes do not grow


@dataclass(frozen=True)
class Job:
    data: Annotations
    gold: np.ndarray | None  # a class position for each task, or -1
    prior: Any
    ordered: bool
    worker_weights: np.ndarray | None = (
        None  # the part of a vote that each worker casts, if not all
    )

    def cast(self, weights: Any = None) -> Any:
        """One weight a label, or None: the given ones times the workers' voices."""
        if self.worker_weights is None:
            return weights
        return self.worker_weights[self.data.worker] * (1 if weights is None else weights)

    def sample(self) -> "Job":
        """The job itself if it is small, or else an even selection of its shared tasks."""
        size = SAMPLE * min(_FEW_CLASSES / len(self.data.classes), 1)
        if len(self.data) <= size:
            return self
        depth = np.bincount(self.data.task, minlength=len(self.data.tasks))
        tasks = np.flatnonzero(depth >= min(2, depth.max()))
        tasks = tasks[even_draws(len(tasks)) < size / depth[tasks].sum()]
        gold = None if self.gold is None else self.gold[tasks]
        return replace(self, data=self.data.select(tasks), gold=gold)

    def in_order(self, order: Any) -> "Job":
        """What is known, with class k renamed to `order[k]`."""
        gold = None if self.gold is None else np.append(order, -1)[self.gold]
        prior = None if self.prior is None else np.asarray(self.prior)[np.argsort(order)]
        return replace(self, gold=gold, prior=prior)

    @property
    def tiles(self) -> Tiles:
        return tile(self.data)

    @cached_property
    def labels(self) -> "Labels":
        return Labels(self.data, self.cast())


class Labels:
    """Labels as a sparse matrix of tasks by responses, which holds their weights. Host only."""

    def __init__(self, data: Annotations, weights: np.ndarray | None) -> None:
        self.data, self.response = data, responses(data)
        self.cast: Any = weigh_labels(xp.ones(len(data)), data, weights)
        self.matrix = response_matrix(data, self.cast)

    def by_task(self, table: Any) -> np.ndarray:
        return self.matrix @ table.reshape(self.matrix.shape[1], -1)

    def tally(self, beliefs: np.ndarray) -> np.ndarray:
        return (self.matrix.T @ beliefs).reshape(*self.data.shape[1:], -1)

    def beliefs(self, model: Params) -> np.ndarray:
        answers, shares = map(safe_log, model)
        return softmax(self.by_task(answers) + shares, axis=1)
