"""EM for the one-coin model of `model.coins`, in which a worker has one accuracy.

`one_coin_step` is the mathematics of one step. The fit takes it on two numbers a worker, the
chances of a right and of a wrong answer, which it holds as a confusion matrix of one column.
"""

from functools import partial

from jaxds._numerics.arrays import add_rows, row_sums
from jaxds._numerics.backend import Array, ArrayLike, jit, jnp, tree_map, xp
from jaxds.data import Annotations
from jaxds.estimators.em import SMOOTHING, e_step
from jaxds.estimators.estimate import Estimate
from jaxds.estimators.recipes import TOL, from_solution
from jaxds.model.blocks import sum_blocks
from jaxds.model.coins import coin_evidence, coin_matrices
from jaxds.model.likelihood import infer
from jaxds.model.params import Params, normalise
from jaxds.model.votes import TRACE, pseudo_counts, vote_beliefs, vote_prior
from jaxds.model.weights import Weights, float_type, weigh, weigh_labels
from jaxds.solve.anderson import multiplicative
from jaxds.solve.fixed_point import hold_prior, regularised, solve
from jaxds.solve.loop import MAX_STEPS
from jaxds.solve.solution import Solution


def one_coin_step(params: Params, answers: Array, pseudo: Params) -> Params:
    """One step, with the arguments of `dense_em_step`. An accuracy is a share of the counts."""
    counts, tasks = tree_map(jnp.add, e_step(params, answers), pseudo)
    accuracy = jnp.einsum("mkk->m", counts) / counts.sum(axis=(1, 2))
    return Params(coin_matrices(accuracy, len(tasks)), tasks / tasks.sum())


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
    if start is not None:
        right = start.confusion.trace(axis1=1, axis2=2) / len(start.prior)
        start = _coins(right, 1 - right, start.prior)
    found = from_solution(
        _fit(data, weights, task_weights, start, prior, smoothing, tol, max_steps)
    )
    coins, shares = found.params
    return found._replace(params=Params(coin_matrices(coins[:, 0, 0], len(shares)), shares))


@jit
def _fit(
    data: Annotations,
    weights: Weights,
    task_weights: Weights,
    start: Params | None,
    prior: ArrayLike | None,
    smoothing: ArrayLike,
    tol: ArrayLike,
    max_steps: ArrayLike,
) -> Solution:
    workers, classes = data.shape[1:]
    votes = sum_blocks(_against_vote, data, weights, task_weights)
    crowd = votes.confusion.sum(axis=0) + TRACE * classes * xp.array([[1.0], [classes - 1]])
    crowd = xp.broadcast_to(crowd / crowd.sum(), (workers, 2, 1)).astype(votes.prior.dtype)
    pseudo = pseudo_counts(Params(crowd, vote_prior(votes.prior) / classes), smoothing)

    def statistics(params: Params) -> tuple[Array, Params]:
        return sum_blocks(partial(_expect, params), data, weights, task_weights)

    start = normalise(start or tree_map(xp.add, votes, pseudo))
    criterion, start = hold_prior(regularised(statistics, pseudo), start, prior)
    return solve(criterion, start, multiplicative, tol, max_steps)


def _against_vote(data: Annotations, weights: Weights, task_weights: Weights) -> Params:
    beliefs = vote_beliefs(data, weights, 1, float_type(weights, task_weights))
    return _count(data, weights, weigh(beliefs, task_weights, "task"))


def _expect(
    params: Params, data: Annotations, weights: Weights, task_weights: Weights
) -> tuple[Array, Params]:
    right, wrong = params.confusion[..., 0].T
    evidence = coin_evidence(right, wrong, data, weights)
    if data.task_evidence is not None:
        evidence += data.task_evidence
    beliefs, likelihood = infer(params.prior, evidence)
    beliefs, likelihood = (weigh(x, task_weights, "task") for x in (beliefs, likelihood))
    return likelihood.sum(), _count(data, weights, beliefs)


def _count(data: Annotations, weights: Weights, beliefs: Array) -> Params:
    """Each worker's right and wrong answers, and the classes, by these beliefs."""
    agreeing = beliefs[data.task, data.answer]
    right, wrong = (
        add_rows(xp.zeros(len(data.workers), x.dtype), data.worker, weigh_labels(x, data, weights))
        for x in (agreeing, xp.maximum(row_sums(beliefs)[data.task] - agreeing, 0))
    )
    return _coins(right, wrong, beliefs.sum(axis=0))


def _coins(right: Array, wrong: Array, prior: Array) -> Params:
    return Params(xp.stack([right, wrong], axis=1)[..., None], prior)
