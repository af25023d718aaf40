"""What several baselines need: the order of the classes, and valid parameters."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxds._numerics.arrays import best_order
from jaxds.model.params import Params, normalise

FLOOR = 1e-6  # as in the authors' code; with a zero, one answer could rule a class out
USE_EM = "The method em (--method em) can fit this."


def floored(params: Params) -> Params:
    """Set entries that are below `FLOOR` or not finite to `FLOOR`, and normalise."""
    return normalise(
        jax.tree.map(lambda x: jnp.where(jnp.isfinite(x) & (x > FLOOR), x, FLOOR), params)
    )


def largest_trace(matrix: Array) -> Array:
    """The order of a square matrix's columns that gives it the largest trace."""
    return best_order(jnp.nan_to_num(matrix).T[None])[0]
