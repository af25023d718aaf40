"""A multinomial logistic regression on the tasks' features, trained on soft labels with optax.

    minimise  −Σ_n Σ_k q_n[k] log softmax(W x_n + b)[k] + λ/2 ‖W‖²

It is fitted once for each fold. A task's logits come from the fit that left its fold out, because
a classifier would otherwise repeat the labels that it was trained on.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxds.estimators.gold import FOLDS

RIDGE = 0.03  # for features that are scaled to a length of about 1
_STEPS = 50  # of L-BFGS


@jax.jit
def cross_fit(features: Array, beliefs: Array, fold: Array) -> tuple[Array, Array]:
    """The logits, (tasks, classes), and the folds' mean W, (features, classes).

    `beliefs` is q, with zeros for a task that has no answer. Such a task, which has the fold -1,
    gets the logits of the mean W. The intercept is left out of both.
    """

    def train(left_out: Array) -> Array:
        targets = beliefs * (fold != left_out)[:, None]

        def loss(model: tuple[Array, Array]) -> Array:
            weights, intercept = model
            logs = jax.nn.log_softmax(features @ weights + intercept)
            return RIDGE * jnp.sum(weights**2) / 2 - jnp.sum(targets * logs)

        optimiser, value_and_grad = optax.lbfgs(), optax.value_and_grad_from_state(loss)

        def step(carry: tuple[Any, Any], _: None) -> tuple[tuple[Any, Any], None]:
            model, state = carry
            value, grad = value_and_grad(model, state=state)
            updates, state = optimiser.update(
                grad, state, model, value=value, grad=grad, value_fn=loss
            )
            return (optax.apply_updates(model, updates), state), None

        start = jnp.zeros((features.shape[1], beliefs.shape[1])), jnp.zeros(beliefs.shape[1])
        return jax.lax.scan(step, (start, optimiser.init(start)), length=_STEPS)[0][0][0]

    weights = jax.lax.map(train, jnp.arange(FOLDS))
    logits, mean = jnp.einsum("nd,fdk->fnk", features, weights), weights.mean(axis=0)
    own = logits[fold, jnp.arange(len(fold))]
    return jnp.where(fold[:, None] >= 0, own, features @ mean), mean
