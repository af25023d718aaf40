"""What a recipe needs of the labels, so that it serves a fit in memory and a streamed one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol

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


class Source(Protocol):
    """Sums over all tasks, wherever they are kept. `stream.partitions` keeps them in files."""

    @property
    def labels(self) -> int:
        """The number of labels."""

    @property
    def moments(self) -> Moments:
        """`cooccurrence` of all labels."""

    @property
    def sample(self) -> InMemory:
        """As many tasks as memory holds, and all with a known answer. `gold` follows these."""

    def votes(self, sharpness: int = SHARPNESS) -> Params:
        """`tally_votes` of all labels."""

    def count(self, beliefs: Callable[..., Array]) -> Params:
        """Count all labels against a function of any of the tasks and of their labels' weights."""

    def fit_em(self, start: Params, **settings: Any) -> Solution:
        """`fit_em` on all labels. Give at least `smoothing`, `prior`, `tol` and `max_steps`."""

    def fit_crowd(self, crowd: Crowd, criterion: str, *settings: Any) -> Solution:
        """`fit_labels` on all labels, from its argument `known` to `max_steps`."""

    def weighted(self, worker_weights: Array) -> Source:
        """The same labels, each weighted by its worker's weight."""

    def without(self, gold: ArrayLike) -> Source:
        """The tasks whose class is not known."""


@dataclass(frozen=True, eq=False)
class InMemory:
    """The source of labels in memory. Its weights may be traced."""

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
    def sample(self) -> InMemory:
        return self

    def votes(self, sharpness: int = SHARPNESS) -> Params:
        return tally_votes(*self.weighted_labels, sharpness=sharpness)

    def count(self, beliefs: Callable[..., Array]) -> Params:
        return sum_blocks(partial(count_block, beliefs), *self.weighted_labels)

    def fit_em(self, start: Params, **settings: Any) -> Solution:
        return fit_em(self.data, start, self.weights, self.task_weights, **settings)

    def fit_crowd(self, crowd: Crowd, criterion: str, *settings: Any) -> Solution:
        labels = Labels.of(*self.weighted_labels, criterion)
        return fit_labels(labels, crowd, *settings)

    def weighted(self, worker_weights: Array) -> InMemory:
        return replace(self, weights=weigh(worker_weights[self.data.worker], self.weights, "label"))

    def without(self, gold: ArrayLike) -> InMemory:
        unknown = (xp.asarray(gold) < 0).astype(float_type(self.weights, self.task_weights))
        return replace(self, task_weights=weigh(unknown, self.task_weights, "task"))


def count_block(
    beliefs: Callable[..., Array], data: Annotations, weights: Weights = None, *task_weights: Any
) -> Params:
    """`Source.count` of some tasks."""
    return count_against(data, beliefs(data, weights), weights, *task_weights)
