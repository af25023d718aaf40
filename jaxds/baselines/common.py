"""What several baselines need: a limit on the classes, their order, and valid parameters."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxds._numerics.arrays import best_order
from jaxds.data import Annotations
from jaxds.errors import NotApplicableError
from jaxds.model.likelihood import tally
from jaxds.model.params import Params, normalise
from jaxds.model.votes import vote_params
from jaxds.notes import baselines as notes

FLOOR = 1e-6  # as in the authors' code; with a zero, one answer could rule a class out
# Three methods do K² to K⁴ operations in their innermost loops: with 100 classes, even a few
# thousand labels take many minutes.
MAX_CLASSES = 40


def check_classes(data: Annotations, method: str) -> None:
    """Refuse so many classes that the fit would seem to hang."""
    if len(data.classes) > MAX_CLASSES:
        raise NotApplicableError(notes.too_many_classes(method, len(data.classes), MAX_CLASSES))


def floored(params: Params) -> Params:
    """Set entries that are below `FLOOR` or not finite to `FLOOR`, and normalise."""
    return normalise(
        jax.tree.map(lambda x: jnp.where(jnp.isfinite(x) & (x > FLOOR), x, FLOOR), params)
    )


def largest_trace(matrix: Array) -> Array:
    """The order of a square matrix's columns that gives it the largest trace."""
    return best_order(jnp.nan_to_num(matrix).T[None])[0]


@jax.jit
def count_params(data: Annotations, posterior: Array) -> Params:
    """Confusion matrices for a method that has none: its posterior is taken as the truth."""
    return vote_params(Params(tally(data, posterior), posterior.sum(axis=0)))
