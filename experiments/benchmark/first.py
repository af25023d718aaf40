"""First calls, each in a process of its own: `python first.py JOB FILE` prints the seconds.

The model is the tutorial's. Its peer is the same loss in plain JAX, under SciPy's L-BFGS.
"""

import sys
import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

import jaxds
from jaxds import Annotations


class Guessers(NamedTuple):
    knows: Any
    habit: Any

    def confusion(self) -> jax.Array:
        knows, same = jax.nn.sigmoid(self.knows)[:, None, None], jnp.eye(self.habit.shape[1])
        return knows * same + (1 - knows) * jax.nn.softmax(self.habit)[..., None]

    def log_prior(self) -> jax.Array:
        return -jnp.sum(self.knows**2) / 8 - jnp.sum(self.habit**2) / 2


def plain(data: Annotations, start: Guessers, errors: bool = False) -> Any:
    from scipy.optimize import minimize

    point, unravel = ravel_pytree((start, np.zeros(len(data.classes), np.float32)))

    def loss(vector: jax.Array) -> jax.Array:
        part, odds = unravel(vector)
        logs = jnp.log(part.confusion())[data.worker, data.answer]
        joint = jax.ops.segment_sum(logs, data.task, len(data.tasks)) + jax.nn.log_softmax(odds)
        return -jax.nn.logsumexp(joint, axis=1).sum() - part.log_prior()

    slope = jax.jit(jax.value_and_grad(loss))
    best = minimize(
        lambda x: jax.tree.map(np.float64, slope(x)), point, jac=True, method="L-BFGS-B"
    )
    return np.linalg.pinv(jax.jit(jax.hessian(loss))(best.x)).diagonal() if errors else best.x


def gradient(data: Annotations, _: Guessers) -> jax.Array:
    def probability(weights: jax.Array) -> jax.Array:
        moments = jaxds.cooccurrence(data, weights)
        params = jaxds.fit_kl(moments, jaxds.spa(moments)).params
        return jaxds.posterior(params, data, weights)[0, 0]

    return jax.grad(probability)(jnp.ones(len(data)))


JOBS: dict[str, Any] = {
    "fit_crowd": lambda data, start: jaxds.fit_crowd(data, jaxds.Crowd(start)),
    "plain JAX": plain,
    "fit, with standard errors": lambda data, x: jaxds.fit(data, jaxds.Crowd(x)).standard_errors,
    "plain JAX, with standard errors": lambda data, start: plain(data, start, errors=True),
    "the README's gradient": gradient,
}

if __name__ == "__main__":
    labels = jaxds.read(sys.argv[2])
    first = Guessers(jnp.ones(labels.shape[1]), jnp.zeros(labels.shape[1:]))
    began = time.perf_counter()
    jax.block_until_ready(JOBS[sys.argv[1]](labels, first))
    print(time.perf_counter() - began)
