"""What the labels say about the model itself: who copies, who errs together, what can be learnt.

All of this is NumPy on sparse matrices, so it compiles nothing.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

from jaxds._numerics.arrays import safe_log
from jaxds.checks.dependence import dependent_pairs
from jaxds.checks.flags import MIN_LABELS
from jaxds.checks.overlap import worker_groups
from jaxds.data import Annotations
from jaxds.estimators.auto.job import Labels
from jaxds.model.params import Params
from jaxds.notes.phrases import count, listing

_COPIED = 0.5  # of a pair's answers, from which it counts as copies; less is left to the echo
_IDENTICAL = 0.99  # agreement
_RULE_KAPPA = 0.2  # a source of one class that agrees this well with others knows when to speak
_SIGNIFICANT = 3.0  # standard errors
_SHOWN = 12  # names of a group of copies


class Echo(NamedTuple):
    """The correlation between two workers' errors on one task, given its class."""

    crowd: float
    workers: np.ndarray  # each one's with its partners, drawn toward the crowd's


def find_copies(data: Annotations) -> tuple[np.ndarray | None, list[str]]:
    """The part of a vote that each worker should cast, if not all, and warnings of the copies."""
    found, workers = dependent_pairs(data), len(data.workers)
    copied = (found.agreement - found.expected) / (1 - found.expected)
    if not (near := copied > _COPIED).any():
        return None, []
    first, second, tasks = found.first[near], found.second[near], (copied * found.shared)[near]
    load = np.bincount(data.worker, minlength=workers).clip(1)
    # Kish's formula, in which the one with less work of its own takes more of the discount.
    echoes = sum(
        np.bincount(own, 2 * tasks * load[other] / (load[own] + load[other]), workers)
        for own, other in ((first, second), (second, first))
    )
    worker_weights, warnings = 1 / (1 + echoes / load), []
    for group in found.groups:
        if len(group := np.intersect1d(group, [first, second])):
            least = found.agreement[near][np.isin(first, group)].min()
            names = sorted((data.workers[at] for at in group), key=lambda x: (len(str(x)), str(x)))
            warnings.append(
                f"workers {listing(names, _SHOWN)} give {'nearly ' * int(least < _IDENTICAL)}"
                f"identical answers: not independent. These {len(group)} count as "
                f"{worker_weights[group].sum():.1f}"
            )
    if len(warnings) > _SHOWN:
        warnings[_SHOWN:] = [f"{count(len(warnings) - _SHOWN, 'more group')} of copies"]
    return worker_weights, warnings


def given_answers(data: Annotations) -> np.ndarray:
    """How often each worker gave each answer, (workers, answer)."""
    _, workers, classes = data.shape
    counts = np.bincount(data.worker * classes + data.answer, data.share, workers * classes)
    return counts.reshape(workers, classes)


def nothing_to_learn(data: Annotations) -> str | None:
    """Why the labels cannot tell who is right, if they cannot."""
    given = given_answers(data)
    subtypes = np.count_nonzero(given, axis=1)
    if np.count_nonzero(given.sum(axis=0)) < 2:
        return "all answers are the same"
    if not worker_groups(data)[1].any():
        return "no third worker checks any two"
    one_class = (subtypes == 1) & (given.sum(axis=1) >= MIN_LABELS)
    if subtypes.max() == 1 or _are_rules(data, one_class[data.worker]):
        return "the answers come from rule-like sources, which each only ever give one class"
    return None


def _are_rules(data: Annotations, rows: np.ndarray) -> bool:
    """Whether these labels are most of all, and agree with the others as a spammer's would not."""
    if rows.mean() < 0.5:
        return False
    tasks, _, classes = data.shape
    votes = np.bincount(data.task * np.int64(classes) + data.answer, minlength=tasks * classes)
    others = votes.reshape(tasks, classes)[data.task[rows]]
    others[np.arange(len(others)), data.answer[rows]] -= 1
    table = sparse.eye_array(classes, format="csr")[data.answer[rows]].T @ others
    if np.count_nonzero(table.sum(axis=1)) < 2:
        return False
    table /= table.sum()
    chance = table.sum(axis=0) @ table.sum(axis=1)
    return table.trace() - chance > _RULE_KAPPA * (1 - chance)


def measure_echo(labels: Labels, params: Params, score: np.ndarray, smoothing: float) -> Echo:
    """Correlate each answer's `score[answer, truth]`, less its expectation, with its partners'.

    Where workers are independent given the class, the mean under the posterior is zero. The echo
    is zero too unless it is clearly more. A worker's gets `smoothing` labels of the crowd's.
    """
    data, confusion = labels.data, np.asarray(params.confusion)
    residual = score - (confusion * score).sum(axis=1, keepdims=True)
    residual /= np.sqrt((confusion * residual**2).sum(axis=1, keepdims=True) + 1e-12)
    # One entry a visit, so that a worker's repeated answers are not each other's partners.
    visits, visit = np.unique(
        data.task * np.int64(len(confusion)) + data.worker, return_inverse=True
    )
    task, worker = np.divmod(visits, len(confusion))
    said = sparse.csr_array(
        (labels.cast, (visit, labels.response)), (len(task), labels.matrix.shape[1])
    )
    own, cast = said @ residual.reshape(said.shape[1], -1), said.sum(axis=1)
    others = np.bincount(task, cast)[task] - cast
    products = np.einsum(
        "lk,lk,lk->l", labels.beliefs(params)[task], own, labels.by_task(residual)[task] - own
    )
    paired = others > 1e-9
    products, cast, worker = products[paired] / others[paired], cast[paired], worker[paired]
    if products.sum() <= _SIGNIFICANT * np.sqrt(2 * products @ products):
        return Echo(0.0, np.zeros(len(confusion)))
    crowd = products.sum() / cast.sum()
    total, size = (np.bincount(worker, x, len(confusion)) for x in (products, cast))
    return Echo(float(crowd), ((total + smoothing * crowd) / (size + smoothing)).clip(0, 1))


def left_out_likelihood(labels: Labels, model: Params, pseudo: Any) -> float:
    """The log-likelihood of each task under the counts of all other tasks, summed."""
    data, beliefs = labels.data, labels.beliefs(model)
    counts = labels.tally(beliefs) + np.asarray(pseudo)
    own = beliefs[data.task] * labels.cast[:, None]
    chances = counts.reshape(-1, own.shape[1])[labels.response] - own
    chances /= counts.sum(axis=1)[data.worker] - own
    rows = sparse.csr_array(
        (labels.cast, (data.task, np.arange(len(own)))), (len(beliefs), len(own))
    )
    return float(logsumexp(rows @ safe_log(chances) + safe_log(model.prior), axis=1).sum())
