"""Signs, from the labels alone, that the Dawid-Skene model does not describe them.

None of them can show a mistake that the whole crowd shares. All of this is NumPy.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import entr

from jaxds._numerics.backend import tree_map, xp
from jaxds.checks.copies import find_copies
from jaxds.checks.design import SIGNIFICANT
from jaxds.checks.sampling import sample
from jaxds.data import Annotations, assignments, responses
from jaxds.model.likelihood import posterior, sum_by_task
from jaxds.model.params import Params
from jaxds.model.weights import weigh_labels

_CROWD_LABELS = 20.0
_GRADER_GAIN = 2.0  # a fit hides part of a grader's correlation, so it is scaled up


def grader_discounts(data: Annotations, worker_weights: np.ndarray, params: Params) -> np.ndarray:
    """A factor on each grader's evidence: one who errs with its partners says less."""
    part, group = sample(data), find_copies(data).group
    crowd, own = error_correlation(part, worker_weights[part.worker], params, group)
    gain = _GRADER_GAIN * (len(part) / len(part.tasks) - 1)
    return (1 + gain * crowd) / (1 + gain * own)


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
    own, votes = matrix @ errors.reshape(-1, classes), matrix.sum(axis=1)
    others = np.bincount(task, votes)[task] - votes
    partners = sum_by_task(errors, data, weights)[task] - own
    products = np.einsum("lk,lk,lk->l", posterior(params, data, weights)[task], own, partners)
    paired = others > 1e-9
    products = products[paired] / others[paired]
    if products.sum() <= SIGNIFICANT * np.sqrt(2 * products @ products):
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
