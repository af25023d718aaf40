"""What a method returns: a crowd, and the calibration from its evidence to probabilities.

A fitted model is a `Crowd` and a `Calibration`. With p the crowd's posterior for a task that has n
votes, and v the vote's shares, its probabilities are

    q = (1 − w) · normalise(p ^ (1 / (1 + (n − 1) ρ))) + w · v

The exponent is one over Kish's design effect, for workers whose errors have the correlation ρ.
Known answers may then recalibrate q. With the default `Calibration()`, q is p.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.arrays import by_rows, row_peaks, row_sums, safe_log, take_rows
from jaxds._numerics.backend import Array, jit, xp
from jaxds.data import Annotations
from jaxds.model.blocks import stack_blocks
from jaxds.model.crowd import Crowd, class_logs, factors, has_states, is_dawid_skene, is_local
from jaxds.model.likelihood import infer, posterior, sum_by_task
from jaxds.model.params import Weights, weigh
from jaxds.model.votes import count_votes, vote, weighted_means
from jaxds.parts import OneCoin
from jaxds.parts.one_coin import coin_evidence

PER_WORKER = "worker_weights", "discounts", "precision", "bonus"
TOL = 1e-9  # a method's default. The core goes further, for the sake of finite differences
LARGE_TOL = 1e-4  # still far below sampling error, and it spares a large job some steps


class Calibration(NamedTuple):
    """A field that is None has no effect."""

    worker_weights: Any = None  # (workers,) the weight of each one's answers; copies share one vote
    discounts: Any = None  # (workers,) a further factor on each one's log-likelihoods
    shares: Any = None  # (classes,) the prior to label with, in place of the crowd's shares
    correlation: Any = None  # ρ
    # A task's own prior counts as so many votes, and is tempered with them. Otherwise it is added
    # after the tempering.
    evidence_votes: Any = None
    vote_weight: Any = None  # w
    pseudo_votes: Any = None  # (classes,) added to each task's votes
    precision: Any = None  # (workers, classes) each worker's weight in the vote on each class
    order: Any = None  # (classes,) the answer that is a vote for each class, if not its own
    power: Any = None  # the recalibration raises q to this,
    shift: Any = None  # (classes,) adds these to its logarithms,
    bonus: Any = None  # (workers,) and adds each of these, over √n, to the class that it answered

    @property
    def is_plain_vote(self) -> bool:
        """Whether the probabilities are just the shares of the votes."""
        return bool(self.vote_weight == 1) and self.pseudo_votes is None


def probabilities(
    crowd: Crowd, calibration: Calibration, data: Annotations, weights: Weights = None
) -> Any:
    """The probabilities of each task's classes, (tasks, classes)."""
    if calibration.is_plain_vote:
        return stack_blocks(vote, data, weights)
    if has_states(crowd, data):
        return posterior(crowd, data, weights)
    prior = class_logs(crowd, data) if calibration.shares is None else safe_log(calibration.shares)
    label = partial(_label, _evidence(crowd, data), prior, calibration)
    return stack_blocks(label, data, weights) if is_local(crowd, data) else label(data, weights)


def untempered(tempered: Any, data: Annotations, calibration: Calibration) -> Any:
    """About what these probabilities would be without the tempering.

    Counting answers against tempered probabilities would make good workers look poor.
    """
    if not calibration.correlation:
        return tempered

    def sharpen(tempered: Any, depth: Any) -> Any:
        power = 1 + calibration.correlation * np.maximum(depth - 1, 0)
        sharp = (tempered / row_peaks(tempered)[:, None]) ** power[:, None]
        return sharp / row_sums(sharp)[:, None]

    return by_rows(sharpen, tempered, data.depth)


def _evidence(crowd: Crowd, data: Annotations) -> Callable[[Annotations, Weights], Array]:
    """`crowd.evidence`, by a kernel that does not form the matrices again for each block."""
    if type(crowd.answers) is OneCoin:
        return partial(coin_evidence, crowd.answers.odds)
    if is_dawid_skene(crowd, data) and not hasattr(crowd.answers, "task_log_prob"):
        return partial(sum_by_task, factors(crowd, data).answers)
    return crowd.evidence


def _label(
    evidence: Callable[[Annotations, Weights], Array],
    prior: Array,
    calibration: Calibration,
    data: Annotations,
    weights: Weights,
) -> Array:
    weight = _by_worker(calibration.discounts, data, weights)
    joint = evidence(data, _by_worker(calibration.worker_weights, data, weight)) + prior
    return _calibrate(joint, calibration, data, weights)


@jit
def _calibrate(
    joint: Array, calibration: Calibration, data: Annotations, weights: Weights
) -> Array:
    c, order = calibration, slice(None) if calibration.order is None else calibration.order
    task_prior = 0 if data.task_evidence is None else data.task_evidence[:, order]
    if c.vote_weight is None:
        return infer(None, joint + task_prior)[0]
    votes = count_votes(data, _by_worker(c.worker_weights, data, weights), joint.dtype)
    sources = depth = row_sums(votes)[:, None]
    if c.precision is not None:
        votes = weighted_means(data, weights, c.precision, c.pseudo_votes)
    else:
        votes = votes[:, order] + c.pseudo_votes
    if data.task_evidence is not None:
        votes = infer(None, xp.log(votes) + task_prior)[0]
        if c.evidence_votes is not None:
            joint, sources = joint + c.evidence_votes * task_prior, depth + c.evidence_votes
            task_prior = 0
    if c.correlation is not None:
        joint = joint / (1 + c.correlation * xp.maximum(sources - 1, 0))
    mixed = (1 - c.vote_weight) * infer(None, joint + task_prior)[0]
    mixed += c.vote_weight * votes / row_sums(votes)[:, None]
    if c.power is None:
        return mixed
    logits = c.power * safe_log(mixed) + c.shift
    if c.bonus is not None:
        bonus = count_votes(data, _by_worker(c.bonus, data, weights), joint.dtype)
        logits += bonus[:, order] / xp.sqrt(xp.maximum(depth, 1))
    return infer(None, logits)[0]


def _by_worker(factors: Array | None, data: Annotations, weights: Weights) -> Weights:
    """The labels' weights, each times its worker's factor."""
    return weights if factors is None else weigh(take_rows(factors, data.worker), weights, "label")


class Estimate(NamedTuple):
    """The fitted model, which is the first two fields, and how the fit went."""

    crowd: Crowd
    calibration: Calibration = Calibration()
    converged: Any = True
    steps: Any = 0
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    unused: tuple[str, ...] = ()  # options that the method takes, but not with these labels
    criterion: str | None = None  # that of `fit_crowd`, if the crowd is at its maximum
    # (tasks, classes) from a method that can label only the tasks that it was fitted to
    probabilities: Any = None
    # (known tasks, classes) from fits that did not see the task's class, if the method has them
    held_out: Any = None
    corrected: bool = False  # whether known answers have corrected the crowd's own figures
