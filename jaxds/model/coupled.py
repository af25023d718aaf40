"""A loss for training any classifier on the workers' answers, together with their matrices.

A classifier f gives each task a prior, so worker m's answer has the distribution A_m f(x). The
coupled cross-entropy is the mean over labels of −log (A_m f(x))[answer]. It cannot tell f from Q f,
with the matrices changed to match. GeoCrowdNet (Ibrahim, Nguyen and Fu, ICLR 2023) settles that by
favouring predictions F that span a large volume:

    loss = coupled cross-entropy − λ log det(FᵀF)
"""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxds._numerics.arrays import safe_log
from jaxds._numerics.backend import precise

_RIDGE = 1e-4  # keeps the determinant positive where a batch lacks a class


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
