"""The part of a large job on which checks and choices are made, so that their cost is bounded."""

import numpy as np

from jaxds._numerics.arrays import even_draws
from jaxds.data import Annotations

SAMPLE_LABELS = 2**18
_FEW_CLASSES = 16  # with more the sample shrinks, so that its labels by classes do not grow


def sample(data: Annotations) -> Annotations:
    """The labels themselves if they are few, or else an even selection of the shared tasks."""
    size = SAMPLE_LABELS * min(_FEW_CLASSES / len(data.classes), 1)
    if len(data) <= 1.1 * size:  # the margin makes a sample its own sample
        return data
    tasks = np.flatnonzero(data.depth >= min(2, data.depth.max()))
    return data.select(tasks[even_draws(len(tasks)) < size / data.depth[tasks].sum()])
