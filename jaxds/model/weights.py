"""Optional weights on labels and on tasks. None always stands for weights of 1."""

from typing import Any

from jaxds._numerics.backend import Array, ArrayLike, DTypeLike, xp
from jaxds.data import Annotations

Weights = ArrayLike | None


def label_weights(data: Annotations, weights: ArrayLike | None, dtype: DTypeLike) -> Array | None:
    """Each label's share of a vote times its weight, or None where all are 1."""
    if weights is None and data.share is None:
        return None
    return weigh_labels(xp.ones(len(data), dtype), data, weights)


def weigh_labels(terms: Array, data: Annotations, weights: ArrayLike | None) -> Array:
    """Scale one row a label by its share of a vote and by its weight."""
    return weigh(weigh(terms, data.share, "label"), weights, "label")


def weigh(terms: Any, weights: ArrayLike | None, unit: str) -> Any:
    """Scale the rows of `terms`, which has one a `unit`."""
    if weights is None:
        return terms
    if xp.shape(weights) != terms.shape[:1]:
        raise ValueError(
            f"expected one weight a {unit}, shape ({len(terms)},), not {xp.shape(weights)}"
        )
    return terms * xp.expand_dims(xp.asarray(weights, terms.dtype), tuple(range(1, terms.ndim)))


def float_type(*arrays: ArrayLike | None) -> DTypeLike:
    """The floating type of the arrays that are given, or else JAX's default."""
    return xp.result_type(float, *(array for array in arrays if array is not None))
