"""The confusion matrices of `auto`: the pairwise fit, then EM shrunk toward what that suggests."""

from functools import partial
from typing import Any

from jaxds._numerics.arrays import row_sums
from jaxds._numerics.backend import ArrayLike, jit, tree_map, xp
from jaxds.data import Annotations
from jaxds.estimators.auto.choice import Choice
from jaxds.estimators.auto.job import Job
from jaxds.estimators.em import fit_em
from jaxds.estimators.gold import count_known, fix_known
from jaxds.estimators.kl import fit_kl
from jaxds.estimators.ordinal import fit_ordinal
from jaxds.estimators.source import InMemory
from jaxds.estimators.spa import spa
from jaxds.model.likelihood import posterior, tally
from jaxds.model.params import Params
from jaxds.model.votes import count_votes, from_vote, tally_votes, vote_params
from jaxds.model.weights import Weights, weigh
from jaxds.moments.cells import count_pairs
from jaxds.moments.cooccurrence import cooccurrence
from jaxds.solve.fixed_point import Solution

# The share of the pseudo-labels that follows the vote. The others know the class or guess.
FROM_VOTE = 1 / 3
_MOST_WORK = 3_000_000  # cells times classes; more would cost more than all the rest
_START_TOL = 1e-4
_CROWD_LABELS = 4.0  # that draw a worker's accuracy and habits toward the crowd's


def pairwise_start(job: Job, sample: Job) -> Params:
    """MultiSPA and the KL fit on the sample, or the vote where its pairs are too many."""
    _, workers, classes = job.data.shape
    if classes * min(count_pairs(sample.data), (workers * classes) ** 2 // 2) > _MOST_WORK:
        return from_vote(job.data, job.cast())
    moments = cooccurrence(sample.data, sample.cast())
    return fit_kl(moments, spa(moments), tol=_START_TOL).params


def fit_matrices(
    job: Job,
    pseudo: Params,
    start: Params,
    weights: Weights,
    task_weights: Weights,
    **stopping: Any,
) -> Solution:
    """EM with these pseudo-labels, and the known answers counted beside them."""
    cast = job.cast(weights)
    if job.gold is not None:
        source = InMemory(job.data, cast, task_weights)
        known, task_weights = count_known(source, job.gold), source.without(job.gold).task_weights
        pseudo = tree_map(xp.add, pseudo, known)
    settings = {"smoothing": 1.0, "target": pseudo, "prior": job.prior, **stopping}
    return fit_em(job.data, start, cast, task_weights, **settings)


def choose_grades(job: Job) -> Choice:
    """The model of ordered classes."""
    name = "answers that fall off with their distance from the true grade"
    return Choice(name, _fit_grades(job, None, None), partial(_fit_grades, job))


def _fit_grades(job: Job, weights: Weights, task_weights: Weights) -> Params:
    cast, known = job.cast(weights), None
    if job.gold is not None:
        source = InMemory(job.data, cast, task_weights)
        known, task_weights = count_known(source, job.gold), source.without(job.gold).task_weights
    return fit_ordinal(job.data, job.tiles, known, cast, task_weights, job.prior)


@jit
def shrinkage_target(
    data: Annotations, start: Params, weights: ArrayLike | None, gold: ArrayLike | None
) -> Params:
    """What a worker with few labels is taken to be.

    Part is its matrix against the vote. The rest is a worker who either knows the class or
    answers by habit, which takes only its accuracy and the frequencies of its answers. A task
    that nobody else answered says nothing of accuracy, and is left out.
    """
    classes = len(data.classes)
    depth = row_sums(count_votes(data, None, start.prior.dtype))
    checked = ((depth > 1.5) | (False if gold is None else xp.asarray(gold) >= 0)) * 1.0
    beliefs = fix_known(posterior(start, data, weights), gold)
    counts = tally(data, weigh(beliefs, checked, "task"), weights)
    # With no overlap at all, the crowd is taken to lie halfway between guessing and knowing.
    crowd = counts.sum(axis=0) + (xp.eye(classes) + 1 / classes) / (2 * classes)
    counts += _CROWD_LABELS * crowd / crowd.sum()
    size = counts.sum(axis=(1, 2), keepdims=True)
    accuracy = counts.trace(axis1=1, axis2=2)[:, None, None] / size
    knows = xp.clip((classes * accuracy - 1) / max(classes - 1, 1), 0, 1)
    simple = knows * xp.eye(classes) + (1 - knows) * counts.sum(axis=2, keepdims=True) / size
    voted = vote_params(tally_votes(data, weights, checked)).confusion
    return Params(FROM_VOTE * voted + (1 - FROM_VOTE) * simple, start.prior)
