"""One-coin Dawid-Skene: worker m has one accuracy p_m, and spreads its errors evenly.

    A_m[j, k] = p_m if j = k, and (1 − p_m) / (K − 1) otherwise

`one_coin_step` is the mathematics of one EM step. The fit takes it with `kernels.expectation`.
"""

from jaxds._numerics.backend import Array, ArrayLike, jit, jnp, tree_map, xp
from jaxds.data import Annotations
from jaxds.estimators.em import SMOOTHING, e_step, label_statistics
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.kernels.tiles import Tiles, is_large, tile
from jaxds.estimators.recipes import TOL, from_solution
from jaxds.model.params import Params, normalise
from jaxds.model.votes import TRACE, pseudo_counts, tally_votes, vote_params
from jaxds.model.weights import Weights, float_type
from jaxds.solve.anderson import multiplicative
from jaxds.solve.fixed_point import MAX_STEPS, hold_prior, regularised, solve
from jaxds.solve.solution import Solution


def one_coin_step(params: Params, answers: Array, pseudo: Params) -> Params:
    """One step, with the arguments of `dense_em_step`. An accuracy is a share of the counts."""
    counts, tasks = tree_map(jnp.add, e_step(params, answers), pseudo)
    accuracy = (jnp.einsum("mkk->m", counts) / counts.sum(axis=(1, 2)))[:, None, None]
    right = jnp.eye(len(tasks), dtype=bool)
    confusion = jnp.where(right, accuracy, (1 - accuracy) / (len(tasks) - 1))
    return Params(confusion, tasks / tasks.sum())


def run_one_coin(
    data: Annotations,
    weights: Weights = None,
    task_weights: Weights = None,
    *,
    start: Params | None = None,
    prior: ArrayLike | None = None,
    smoothing: float = SMOOTHING,
    tol: float = TOL,
    max_steps: int = MAX_STEPS,
) -> Estimate:
    """EM from the vote. Each worker gets `smoothing` pseudo-labels of the crowd's accuracy."""
    settings = start, prior, smoothing, tol, max_steps
    return from_solution(_fit(data, tile(data), weights, task_weights, *settings))


@jit(when=is_large)
def _fit(
    data: Annotations,
    tiles: Tiles,
    weights: Weights,
    task_weights: Weights,
    start: Params | None,
    prior: ArrayLike | None,
    smoothing: ArrayLike,
    tol: ArrayLike,
    max_steps: ArrayLike,
) -> Solution:
    votes = tally_votes(data, weights, task_weights, sharpness=1)
    crowd = xp.broadcast_to(votes.confusion.sum(axis=0) + TRACE, votes.confusion.shape)
    target = normalise(_tie(Params(crowd, vote_params(votes).prior)))
    pseudo = pseudo_counts(target, smoothing / len(data.classes))
    full = label_statistics(data, tiles, weights, task_weights, float_type(weights, task_weights))

    def statistics(params: Params) -> tuple[Array, Params]:
        value, counts = full(_tie(params))
        return value, _tie(counts)

    start = start or tree_map(xp.add, votes, pseudo)
    criterion, start = hold_prior(regularised(statistics, pseudo), normalise(_tie(start)), prior)
    return solve(criterion, start, multiplicative, tol, max_steps)


def _tie(params: Params) -> Params:
    """Average each matrix over its diagonal, and over the rest."""
    classes = len(params.prior)
    right = params.confusion.trace(axis1=1, axis2=2)[:, None, None]
    diagonal = xp.eye(classes, dtype=bool)
    wrong = xp.where(diagonal, 0, params.confusion).sum(axis=(1, 2), keepdims=True)
    tied = xp.where(diagonal, right, wrong / max(classes - 1, 1)) / classes
    return params._replace(confusion=tied)
