"""What a recipe needs of the labels, so that it serves a fit in memory and a streamed one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from jaxds._numerics.backend import Array, ArrayLike, xp
from jaxds.data import Annotations
from jaxds.estimators.crowd import Labels, fit_labels
from jaxds.estimators.em import fit_em
from jaxds.model.blocks import sum_blocks
from jaxds.model.crowd import Crowd
from jaxds.model.params import Params, Weights, float_type, weigh
from jaxds.model.votes import SHARPNESS, count_against, tally_votes
from jaxds.moments.cooccurrence import Moments, cooccurrence
from jaxds.solve.loop import Solution


@dataclass(frozen=True, eq=False)
class Source:
    """Labels in memory, whose weights may be traced.

    `stream.partitions` has the same methods for labels in files, except `weighted_labels`.
    """

    data: Annotations
    weights: Weights = None
    task_weights: Weights = None

    @property
    def labels(self) -> int:
        return len(self.data)

    @property
    def weighted_labels(self) -> tuple[Annotations, Weights, Weights]:
        """The first arguments of the core's functions."""
        return self.data, self.weights, self.task_weights

    @cached_property
    def moments(self) -> Moments:
        return cooccurrence(*self.weighted_labels)

    @property
    def sample(self) -> Source:
        """As many tasks as memory holds, and all with a known answer. `gold` follows these."""
        return self

    def votes(self, sharpness: int = SHARPNESS) -> Params:
        return tally_votes(*self.weighted_labels, sharpness=sharpness)

    def count(self, beliefs: Callable[..., Array]) -> Params:
        """Count all labels against a function of any of the tasks and of their labels' weights."""
        return sum_blocks(partial(count_block, beliefs), *self.weighted_labels)

    def fit_em(self, start: Params, **settings: Any) -> Solution:
        return fit_em(self.data, start, self.weights, self.task_weights, **settings)

    def fit_crowd(self, crowd: Crowd, criterion: str, *settings: Any) -> Solution:
        labels = Labels.of(*self.weighted_labels, criterion)
        return fit_labels(labels, crowd, *settings)

    def weighted(self, worker_weights: Array) -> Source:
        """The same labels, each weighted by its worker's weight."""
        return replace(self, weights=weigh(worker_weights[self.data.worker], self.weights, "label"))

    def without(self, gold: ArrayLike) -> Source:
        """The tasks whose class is not known."""
        unknown = (xp.asarray(gold) < 0).astype(float_type(self.weights, self.task_weights))
        return replace(self, task_weights=weigh(unknown, self.task_weights, "task"))


def count_block(
    beliefs: Callable[..., Array], data: Annotations, weights: Weights = None, *task_weights: Any
) -> Params:
    """`Source.count` of some tasks."""
    return count_against(data, beliefs(data, weights), weights, *task_weights)
