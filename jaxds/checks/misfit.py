"""Signs, from the labels alone, that the Dawid-Skene model does not describe them.

None of them can show a mistake that the whole crowd shares. All of this is NumPy.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import entr

from jaxds._numerics.arrays import add_rows
from jaxds._numerics.backend import on_numpy, tree_map, xp
from jaxds.data import Annotations, assignments, first_answers, responses
from jaxds.model.likelihood import posterior, sum_by_task
from jaxds.model.params import Params
from jaxds.model.weights import weigh_labels
from jaxds.notes import Note
from jaxds.notes.auto import models_disagree

SORTED = 0.4, 0.6  # assignment effects from which tasks begin to look sorted, and surely are
_SHARE_GAP, _ACCURACY_GAP = 0.03, 0.1  # between models, from which it is worth a warning
_CROWD_LABELS = 20.0
_SIGNIFICANT = 3.0  # standard errors


@on_numpy()
def error_correlation(
    data: Annotations, weights: Any, params: Params, group: np.ndarray, score: np.ndarray | None
) -> tuple[float, np.ndarray]:
    """The correlation between the errors of two workers on one task, as far as a fit shows it.

    An error is `score[answer, truth]` less its expectation; with None the score is 1 for a right
    answer. If workers are independent given the class, products of errors have a mean of zero
    under the posterior. The result is zero too unless it is clearly more. A fit takes many shared
    errors for the truth, so this is far below the correlation that known answers would show.
    Workers with the same number in `group` are copies, and count as one.

    Returns the crowd's correlation, and each worker's with its partners, drawn toward the crowd's.
    """
    _, workers, classes = data.shape
    # The errors of the tasks' priors are not the workers', and would pass for shared ones.
    params, data = tree_map(np.asarray, params), replace(data, task_evidence=None)
    score = np.eye(classes) if score is None else score
    errors = score - (params.confusion * score).sum(axis=1, keepdims=True)
    errors /= np.sqrt((params.confusion * errors**2).sum(axis=1, keepdims=True) + 1e-12)
    # One row an assignment, so that a worker's repeated answers are not each other's partners.
    keys, row = np.unique(
        assignments(replace(data, worker=group[data.worker])), return_inverse=True
    )
    weight, task = weigh_labels(xp.ones(len(data)), data, weights), keys // workers
    matrix = sparse.csr_array((weight, (row, responses(data))), (len(keys), workers * classes))
    own, votes = matrix @ errors.reshape(-1, classes), matrix.sum(axis=1)
    others = np.bincount(task, votes)[task] - votes
    partners = sum_by_task(errors, data, weights)[task] - own
    products = np.einsum("lk,lk,lk->l", posterior(params, data, weights)[task], own, partners)
    paired = others > 1e-9
    products = products[paired] / others[paired]
    if products.sum() <= _SIGNIFICANT * np.sqrt(2 * products @ products):
        return 0.0, np.zeros(workers)
    crowd = products.sum() / votes[paired].sum()
    total, size = (
        np.bincount(keys[paired] % workers, x, workers) for x in (products, votes[paired])
    )
    return float(crowd), ((total + _CROWD_LABELS * crowd) / (size + _CROWD_LABELS)).clip(0, 1)[
        group
    ]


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


def assignment_effect(data: Annotations) -> float:
    """The share of the agreement beyond chance that comes from who was given which tasks.

    An answer is compared with its partners' answers to the same task, and with their answers to
    their other tasks. Handed out at random, those other tasks say nothing and the effect is 0.
    Where each worker saw one class they say as much, and it is 1.
    """
    rows = first_answers(data)
    rows = rows[np.bincount(data.worker[rows])[data.worker[rows]] > 1]
    task, worker, answer = data.task[rows], data.worker[rows], data.answer[rows]
    said = np.eye(len(data.classes))[answer]
    said -= said.sum(axis=0) / max(len(said), 1)
    elsewhere = (sum_within_groups(said, worker) - said) / (np.bincount(worker)[worker, None] - 1)
    partners = sum_within_groups(said, task) - said
    partners /= np.maximum(np.bincount(task)[task, None] - 1, 1)
    here, there = (np.einsum("lk,lk->l", partners, x) for x in (said, elsewhere))
    if here.sum() <= 0 or there.sum() <= _SIGNIFICANT * np.sqrt(2 * there @ there):
        return 0.0
    return float(min(there.sum() / here.sum(), 1))


def sum_within_groups(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    """For each row, the sum of the rows of its group."""
    with on_numpy():
        zeros = xp.zeros((group.max(initial=0) + 1, values.shape[1]))
        return np.asarray(add_rows(zeros, xp.asarray(group), xp.asarray(values)))[group]


def disagreement(models: Sequence[Params], data: Annotations, counted: np.ndarray) -> list[Note]:
    """Warn of the class, and of the `counted` worker, on which the models differ most."""
    tasks, load = len(data.tasks), data.load
    subjects = (
        ("class", data.classes, [x.prior for x in models], tasks, _SHARE_GAP),
        ("worker", data.workers, [x.accuracy for x in models], load * counted, _ACCURACY_GAP),
    )
    warnings = []
    for subject, names, values, trials, least in subjects:
        low, high = np.min(values, axis=0), np.max(values, axis=0)
        variance = (low + high) / 2 * (1 - (low + high) / 2)
        # So many known answers give a 95% interval as wide as the gap.
        needed = 16 * variance / np.maximum(high - low, 1e-9) ** 2
        gap = np.where(needed < trials, high - low, 0)
        if gap[at := int(gap.argmax())] > least:
            gold = needed[at] * (1 if subject == "class" else tasks / load[at])
            gold = min(50 * math.ceil(max(gold, 100) / 50), tasks)
            warnings.append(models_disagree(subject, names[at], low[at], high[at], gold))
    return warnings
