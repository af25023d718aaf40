"""The parameters: a confusion matrix A_m for each worker m, and the prior d of the classes.

A_m[j, k] is the probability that worker m answers j when the truth is k. The symbols and the
numbers of equations, here and in the estimators, are those of Ibrahim, Fu, Kargas and Huang,
"Crowdsourcing via Pairwise Co-occurrences: Identifiability and Algorithms", NeurIPS 2019.
"""

from typing import NamedTuple

from jaxds._numerics.arrays import axis_sums
from jaxds._numerics.backend import Array, tree_map, xp
from jaxds.errors import require_kind


class Params(NamedTuple):
    """What every estimator returns, so that any result can start any other."""

    confusion: Array  # (workers, answer, truth); sums to 1 over answer
    prior: Array  # (truth,)

    @property
    def accuracy(self) -> Array:
        """Each worker's chance of answering a random task correctly."""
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
    found = xp.shape(params.confusion), xp.shape(params.prior)
    if found != ((workers, classes, classes), (classes,)):
        raise ValueError(
            f"the data has {workers} workers and {classes} classes, but the parameters have a "
            f"confusion of shape {found[0]} and a prior of shape {found[1]}"
        )
