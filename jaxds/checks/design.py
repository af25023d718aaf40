"""What the labels show of how the work was handed out, and of where the model fails.

None of them can show a mistake that the whole crowd shares. All of this is NumPy.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import entr

from jaxds._numerics.arrays import add_rows
from jaxds._numerics.backend import tree_map, xp
from jaxds.checks.agreement import vote_counts
from jaxds.checks.habits import given_answers
from jaxds.checks.overlap import worker_groups
from jaxds.checks.sampling import sample
from jaxds.checks.scores import leaders
from jaxds.data import Annotations, assignments, first_answers, responses, take_labels
from jaxds.model.likelihood import posterior, sum_by_task
from jaxds.model.params import Params, weigh_labels

SORTED = 0.45  # the assignment effect from which tasks count as sorted. Real sets reach 0.12
SIGNIFICANT = 3.0  # standard errors
_NEARLY_ALL = 0.9
_INFORMATIVE = 0.3  # the spread of the tasks' log-priors from which they stand for a third worker
_CROWD_LABELS = 20.0
_GRADER_GAIN = 2.0  # a fit hides part of a grader's correlation, so it is scaled up


def obstacle(data: Annotations, counted: np.ndarray) -> str | None:
    """Why the labels of the workers who count cannot tell who is right, if they cannot."""
    if np.count_nonzero(given_answers(data).sum(axis=0)) < 2:
        return "all answers are the same"
    if worker_groups(data)[1].any() and np.count_nonzero(given_answers(data), axis=1).max() == 1:
        return "no worker ever gives a second answer"
    kept = data if counted.all() else take_labels(data, counted[data.worker])
    return None if worker_groups(kept)[1].any() else "no third worker checks any two"


def has_informative_evidence(data: Annotations) -> bool:
    """Whether features or a model's probabilities tell the tasks apart."""
    evidence = data.task_evidence
    return evidence is not None and np.std(evidence, axis=0).max() > _INFORMATIVE


def has_one_common_class(data: Annotations, counted: np.ndarray) -> bool:
    """Whether the majority gives nearly all tasks the same class, so that any other is rare."""
    data = take_labels(data, counted[data.worker])
    leads = leaders(vote_counts(data)[data.answered()])
    return bool((leads / leads.sum(axis=1, keepdims=True)).mean(axis=0).max() > _NEARLY_ALL)


def overdispersion(data: Annotations, params: Params, weights: np.ndarray) -> float:
    """A score test of the fitted model against tasks that differ in difficulty, as a z-score.

    Each answer's log-probability, less its expectation, is a residual. Given the class, the
    residuals of two answers to a task are uncorrelated if the model holds. That stays so where
    further answers are asked for only when the first ones disagree.
    """
    logs = np.log(params.confusion)
    residuals = logs - np.sum(params.confusion * logs, axis=1, keepdims=True)
    squares = weights**2 * (1 if data.share is None else data.share)
    products = sum_by_task(residuals, data, weights) ** 2 - sum_by_task(residuals**2, data, squares)
    scores = np.einsum("nk,nk->n", posterior(params, data, weights), products)
    return float(scores.sum() / (np.linalg.norm(scores) + 1e-6))


def assignment_effect(data: Annotations) -> float:
    """The share of the agreement beyond chance that comes from who was given which tasks.

    An answer is compared with its partners' answers to the same task, and with their answers to
    their other tasks. Handed out at random, those other tasks say nothing and the effect is 0.
    Where each worker saw one class they say as much, and it is 1.
    """
    rows = first_answers(data)
    rows = rows[np.bincount(data.worker[rows])[data.worker[rows]] > 1]
    task, worker, answer = data.task[rows], data.worker[rows], data.answer[rows]
    answers = np.eye(len(data.classes))[answer]
    answers -= answers.sum(axis=0) / max(len(answers), 1)
    elsewhere = (sum_within_groups(answers, worker) - answers) / (
        np.bincount(worker)[worker, None] - 1
    )
    partners = sum_within_groups(answers, task) - answers
    partners /= np.maximum(np.bincount(task)[task, None] - 1, 1)
    here, there = (np.einsum("lk,lk->l", partners, x) for x in (answers, elsewhere))
    if here.sum() <= 0 or there.sum() <= SIGNIFICANT * np.sqrt(2 * there @ there):
        return 0.0
    return float(min(there.sum() / here.sum(), 1))


def sum_within_groups(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each row, the sum of the rows of its group."""
    zeros = xp.zeros((group.max(initial=0) + 1, values.shape[1]))
    return np.asarray(add_rows(zeros, xp.asarray(group), xp.asarray(values)))[group]


def grader_discounts(
    data: Annotations, worker_weights: np.ndarray, params: Params, group: np.ndarray
) -> np.ndarray:
    """A factor on each grader's evidence: one who errs with its partners says less."""
    part = sample(data)
    crowd, by_worker = error_correlation(part, worker_weights[part.worker], params, group)
    gain = _GRADER_GAIN * (len(part) / len(part.tasks) - 1)
    return (1 + gain * crowd) / (1 + gain * by_worker)


def error_correlation(
    data: Annotations, weights: Any, params: Params, group: np.ndarray
) -> tuple[float, np.ndarray]:
    """The correlation between the errors of two graders on one task, as far as a fit shows it.

    An error is the number of grades by which an answer is too high, less its expectation.
    If workers are independent given the class, products of errors have a mean of zero
    under the posterior. The result is zero too unless it is clearly more. A fit takes many shared
    errors for the truth, so this is far below the correlation that known answers would show.
    Workers with the same number in `group` are copies, and count as one.

    Returns the crowd's correlation, and each worker's with its partners, drawn toward the crowd's.
    """
    _, workers, classes = data.shape
    # The errors of the tasks' priors are not the workers', and would pass for shared ones.
    params, data = tree_map(np.asarray, params), replace(data, task_evidence=None)
    score = np.subtract.outer(np.arange(classes), np.arange(classes))
    errors = score - (params.confusion * score).sum(axis=1, keepdims=True)
    errors /= np.sqrt((params.confusion * errors**2).sum(axis=1, keepdims=True) + 1e-12)
    # One row an assignment, so that a worker's repeated answers are not each other's partners.
    keys, row = np.unique(
        assignments(replace(data, worker=group[data.worker])), return_inverse=True
    )
    weight, task = weigh_labels(xp.ones(len(data)), data, weights), keys // workers
    matrix = sparse.csr_array((weight, (row, responses(data))), (len(keys), workers * classes))
    worker_errors, votes = matrix @ errors.reshape(-1, classes), matrix.sum(axis=1)
    others = np.bincount(task, votes)[task] - votes
    partners = sum_by_task(errors, data, weights)[task] - worker_errors
    products = np.einsum(
        "lk,lk,lk->l", posterior(params, data, weights)[task], worker_errors, partners
    )
    paired = others > 1e-9
    products = products[paired] / others[paired]
    if products.sum() <= SIGNIFICANT * np.sqrt(2 * products @ products):
        return 0.0, np.zeros(workers)
    crowd = products.sum() / votes[paired].sum()
    worker = keys[paired] % workers
    total, size = (np.bincount(worker, x, workers) for x in (products, votes[paired]))
    shrunk = (total + _CROWD_LABELS * crowd) / (size + _CROWD_LABELS)
    return float(crowd), shrunk.clip(0, 1)[group]


def least_margin(params: Params, load: np.ndarray) -> float:
    """How clearly the crowd favours the class that it favours least, relative to the most.

    A class's margin is the lead of the right answer over the next, in the crowd's confusion
    matrix. Each worker counts by its `load` times its mutual information with the class, so
    spammers do not. Below zero, the fit has made a class of tasks that the crowd calls another.
    """
    confusion, prior = map(np.asarray, params)
    if len(prior) < 2:
        return 1.0
    information = entr(confusion @ prior).sum(axis=1) - entr(confusion).sum(axis=1) @ prior
    crowd = np.average(confusion, axis=0, weights=information.clip(0) * load + 1e-12)
    margin = crowd.diagonal() - (crowd * (1 - np.eye(len(prior)))).max(axis=0)
    return float(margin.min() / max(np.abs(margin).max(), 1e-12))
