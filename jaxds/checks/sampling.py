"""The part of a large job on which checks and choices are made, so that their cost is bounded."""

from dataclasses import replace

import numpy as np

from jaxds._numerics.arrays import even_draws
from jaxds._numerics.backend import xp
from jaxds.data import Annotations, remembered
from jaxds.model.params import Params
from jaxds.parts.one_coin import coin_matrices, is_too_wide

SAMPLE_LABELS = 2**18
_FEW_CLASSES = 16  # with more the sample shrinks, so that its labels by classes do not grow
_GROUPS = 64


def sample(data: Annotations) -> Annotations:
    """The labels themselves if they are few, or else an even selection of the shared tasks."""
    size = SAMPLE_LABELS * min(_FEW_CLASSES / len(data.classes), 1)
    if len(data) <= 1.1 * size:  # the margin makes a sample its own sample
        return data
    return _draw(data, size=size)


@remembered
def _draw(data: Annotations, *, size: float) -> Annotations:
    tasks = np.flatnonzero(data.depth >= min(2, data.depth.max()))
    return data.select(tasks[even_draws(len(tasks)) < size / data.depth[tasks].sum()])


def with_merged_classes(data: Annotations) -> Annotations:
    """Deal the classes out to a few groups, if there are too many for confusion matrices.

    A worker who errs then seldom hits the right group, so accuracies and agreements hardly change.
    """
    if not is_too_wide(data):
        return data
    answer = data.answer % _GROUPS
    return replace(data, answer=answer, classes=range(_GROUPS), task_evidence=None)


def merged_params(params: Params) -> Params:
    """One-coin parameters for those groups."""
    prior = xp.bincount(xp.arange(len(params.prior)) % _GROUPS, params.prior)
    return Params(coin_matrices(params.accuracy, _GROUPS), prior)
