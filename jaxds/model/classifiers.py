"""Learning with classifiers: their probabilities as soft labels, and a loss for training one.

A classifier f gives each task a prior, so worker m's answer has the distribution A_m f(x). The
coupled cross-entropy is the mean over labels of −log (A_m f(x))[answer]. It cannot tell f from Q f,
with the matrices changed to match. GeoCrowdNet (Ibrahim, Nguyen and Fu, ICLR 2023) settles that by
favouring predictions F that span a large volume:

    loss = coupled cross-entropy − λ log det(FᵀF)
"""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxds._numerics.arrays import safe_log
from jaxds._numerics.backend import precise
from jaxds.data import Annotations, take_labels
from jaxds.model.params import weigh

_RIDGE = 1e-4  # keeps the determinant positive where a batch lacks a class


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


@precise()
def coupled_loss(
    predictions: ArrayLike,
    confusion: ArrayLike,
    answers: ArrayLike,
    workers: ArrayLike | None = None,
    *,
    volume: ArrayLike = 1e-3,
) -> Array:
    """The loss on one batch of tasks. All shapes are fixed, so it compiles once.

    Args:
        predictions: (batch, classes) the classifier's probabilities.
        confusion: (workers, answer, truth), such as a softmax over axis 1 of logits that start
            near a multiple of the identity.
        answers: (batch, slots) class positions, with -1 for no answer.
        workers: (batch, slots) who gave each answer. By default slot m is worker m.
        volume: λ.
    """
    f, matrices, answers = jnp.asarray(predictions), jnp.asarray(confusion), jnp.asarray(answers)
    if workers is None and answers.shape[1:] != matrices.shape[:1]:
        raise ValueError(f"expected a column for each of {len(matrices)} workers: {answers.shape}")
    workers = jnp.arange(len(matrices)) if workers is None else jnp.asarray(workers)
    chances = jnp.einsum("nsk,nk->ns", matrices[workers, answers], f)
    given = answers >= 0
    entropy = -jnp.sum(safe_log(chances), where=given) / jnp.maximum(given.sum(), 1)
    gram = f.T @ f + _RIDGE * jnp.eye(f.shape[1], dtype=f.dtype)
    return entropy - volume * jnp.linalg.slogdet(gram)[1]
