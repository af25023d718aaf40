"""Soft labels: each answer a probability vector, such as a classifier's output."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxds.data import Annotations, take_labels
from jaxds.model.weights import weigh


def soft_labels(probabilities: ArrayLike, data: Annotations | None = None) -> Annotations:
    """Labels that every core function accepts and can differentiate in `probabilities`.

    A soft label is one worker's vote shared among the classes. It becomes one row a class, so
    counts and log-likelihoods are their expectations over an answer drawn from it.

    Args:
        probabilities: (tasks, workers, classes), with zeros where a worker gave no answer;
            or, with `data`, (labels, classes).
        data: Says who answered what. Its own answers are replaced.
    """
    share = jnp.asarray(probabilities)
    if data is None and share.ndim == 3:
        tasks, workers, classes = share.shape
        task, worker = np.indices((tasks, workers), np.int32).reshape(2, -1)
        data = Annotations(task, worker, None, None, range(tasks), range(workers), range(classes))
        share = share.reshape(-1, classes)
    if data is None or share.shape != (len(data), len(data.classes)):
        raise ValueError(
            "soft labels have the shape (tasks, workers, classes), or (labels, classes) "
            f"together with data, not {share.shape}"
        )
    classes = len(data.classes)
    return replace(
        take_labels(data, np.arange(len(data)).repeat(classes)),
        answer=np.tile(np.arange(classes, dtype=np.int32), len(data)),
        share=weigh(share, data.share, "label").ravel(),
        repeats="soft",
    )
