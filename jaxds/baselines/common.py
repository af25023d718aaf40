"""What several baselines need: a limit on their size, an order of classes, and valid parameters."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxds._numerics.memory import gigabytes, memory_limit
from jaxds.data import Annotations
from jaxds.errors import NotApplicableError, TooLargeError
from jaxds.model.likelihood import tally
from jaxds.model.params import Params, normalise
from jaxds.model.votes import vote_params

FLOOR = 1e-6  # as in the authors' code; a zero would let one answer veto a class
# Three methods do K² to K⁴ operations in their innermost loops: with 100 classes, even a few
# thousand labels take many minutes.
MAX_CLASSES = 40


def check_classes(data: Annotations, method: str) -> None:
    """Refuse so many classes that the fit would seem to hang."""
    if len(data.classes) > MAX_CLASSES:
        raise NotApplicableError(
            f"{method} is too slow for more than {MAX_CLASSES} classes, and the data has "
            f"{len(data.classes):,}. The method em (--method em) can fit this."
        )


def check_memory(needed: float, cause: str) -> None:
    """Refuse before allocating so many bytes. `cause` is the subject of the message."""
    if needed > (limit := memory_limit()):
        raise TooLargeError(
            f"{cause} need about {gigabytes(needed)} of memory where there are "
            f"{gigabytes(limit)}. The method em (--method em) can fit this."
        )


def floored(params: Params) -> Params:
    """Lift entries that are negative, zero or not finite, and normalise."""
    return normalise(
        jax.tree.map(lambda x: jnp.where(jnp.isfinite(x) & (x > FLOOR), x, FLOOR), params)
    )


def largest_trace(matrix: Array) -> Array:
    """The order of a square matrix's columns that gives it the largest trace."""
    from optax.assignment import hungarian_algorithm

    rows, columns = hungarian_algorithm(-jnp.nan_to_num(matrix))
    return jnp.zeros_like(columns).at[rows].set(columns)


@jax.jit
def params_from_beliefs(data: Annotations, beliefs: Array) -> Params:
    """The answers counted against a method's beliefs, for one that has no matrices of its own."""
    return vote_params(Params(tally(data, beliefs), beliefs.sum(axis=0)))
