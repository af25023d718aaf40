"""The pairwise fit with squared error in place of the KL divergence, for the ablation."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from scipy.optimize import minimize

import jaxds

_FLOOR = 1e-6  # a start at zero has no logit


def fit_least_squares(
    moments: jaxds.Moments, start: jaxds.Params, max_steps: int
) -> tuple[jaxds.Params, bool, int]:
    """Minimise Σ w ‖R̂ − A diag(d) Aᵀ‖² over the pairs, by L-BFGS on logits.

    A pair's weight w is its total in the KL fit's default weighting, and there is no regulariser.
    It is dense in the pairs of workers. Returns the fit, whether it converged, and its steps.
    """
    workers, classes = moments.shape
    (a, i), (b, j) = divmod(moments.cells.first, classes), divmod(moments.cells.second, classes)
    counts = jnp.zeros((workers, workers, classes, classes)).at[a, b, i, j].add(moments.balanced)
    flat, unflatten = ravel_pytree(jax.tree.map(lambda x: jnp.log(x + _FLOOR), start))
    found = minimize(
        lambda x: _loss(x, counts),
        flat,
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": max_steps},
    )
    return _softmax(unflatten(found.x)), bool(found.success), int(found.nit)


def _softmax(logits: jaxds.Params) -> jaxds.Params:
    return jaxds.Params(jax.nn.softmax(logits.confusion, axis=1), jax.nn.softmax(logits.prior))


@jax.jit
@jax.value_and_grad
def _loss(flat: Array, counts: Array) -> Array:
    shape = counts.shape[1:]
    logits = jaxds.Params(flat[: -shape[1]].reshape(shape), flat[-shape[1] :])
    weight = counts.sum(axis=(2, 3), keepdims=True)
    observed = counts / jnp.where(weight > 0, weight, 1)
    return jnp.sum(weight * (observed - jaxds.implied_pairs(_softmax(logits))) ** 2)
