"""The parameters, and the optional weights on labels and tasks that every estimator takes.

The parameters are a confusion matrix A_m for each worker m, and the prior d of the classes.
A_m[j, k] is the probability that worker m answers j when the truth is k. The symbols and the
numbers of equations, here and in the estimators, are those of Ibrahim, Fu, Kargas and Huang,
"Crowdsourcing via Pairwise Co-occurrences: Identifiability and Algorithms", NeurIPS 2019.
"""

from typing import Any, NamedTuple

from jaxds._numerics.arrays import axis_sums
from jaxds._numerics.backend import Array, ArrayLike, DTypeLike, tree_map, xp
from jaxds.data import Annotations
from jaxds.errors import NotApplicableError, require_kind

Weights = ArrayLike | None  # None stands for weights of 1


class Params(NamedTuple):
    """What every estimator returns, so that any result can start any other."""

    confusion: Array  # (workers, answer, truth); sums to 1 over answer
    prior: Array  # (truth,)

    @property
    def accuracy(self) -> Array:
        """Each worker's chance of answering a random task correctly."""
        if self.confusion.shape[-1] != self.confusion.shape[-2]:
            raise NotApplicableError(
                "the states are not the classes, so no answer is right or wrong"
            )
        return (self.confusion.diagonal(axis1=-2, axis2=-1) * self.prior[..., None, :]).sum(-1)


# The axis of each field that lies on a simplex: `tree_map(f, params, SIMPLEX)`.
SIMPLEX = Params(-2, -1)  # type: ignore[arg-type]


def totals(counts: Params) -> Params:
    """The sum of each simplex, shaped to broadcast against it."""
    return tree_map(axis_sums, counts, SIMPLEX)


def normalise(counts: Params) -> Params:
    """Scale every confusion column, and the prior, to sum to 1."""
    return tree_map(xp.divide, counts, totals(counts))


def implied_pairs(params: Params) -> Array:
    """The joint distribution of two workers' answers, R_ml = A_m diag(d) A_lᵀ: Eq. (3).

    The axes are (worker, partner, answer, partner's answer). The array is dense, so it suits
    small models only; the estimators never build it.
    """
    return xp.einsum("mik,k,ljk->mlij", params.confusion, params.prior, params.confusion)


def check_shape(params: Params, workers: int, classes: int) -> None:
    """Refuse parameters of another size, which indexing would accept in silence."""
    require_kind(params, "Params", "prior")
    shapes = xp.shape(params.confusion), xp.shape(params.prior)
    if shapes != ((workers, classes, classes), (classes,)):
        raise ValueError(
            f"the data has {workers} workers and {classes} classes, but the parameters have a "
            f"confusion of shape {shapes[0]} and a prior of shape {shapes[1]}"
        )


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
