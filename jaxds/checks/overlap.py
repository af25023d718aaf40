"""Whether the way that tasks were shared out lets the model be identified at all."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jaxds._numerics.arrays import count_each
from jaxds.data import Annotations, remembered

_ENOUGH = 2**17  # labels that link all the workers of most jobs


@remembered
def worker_groups(data: Annotations) -> tuple[np.ndarray, np.ndarray]:
    """Each worker's group of those linked by shared tasks, and whether that group has a check.

    Pairs settle who is wrong only along a cycle of odd length, such as three workers on one task.
    In a group without one, the workers fall into two sides whose errors cannot be told apart.
    """
    if len(data) > 4 * _ENOUGH:
        group, checked = worker_groups(data.thinned(_ENOUGH))
        if checked.all() and not group.any():  # more tasks cannot undo that
            return group, checked
    tasks, workers, _ = data.shape
    seen = sparse.csr_array((np.ones(len(data), bool), (data.task, data.worker)), (tasks, workers))
    task, worker = np.repeat(np.arange(tasks), np.diff(seen.indptr)), seen.indices
    # Each worker's next two on a task stand for all its partners there: they give the same
    # groups, and a triangle wherever there are three.
    links = [(worker[:-gap], worker[gap:], task[:-gap] == task[gap:]) for gap in (1, 2)]
    a, b = (np.concatenate([link[end][link[2]] for link in links]) for end in (0, 1))
    # With every link crossing between two copies of the workers, only an odd cycle joins a
    # worker to its own copy.
    ends = np.concatenate([a, b]), np.concatenate([b, a]) + workers
    doubled = sparse.csr_array((np.ones(2 * len(a), bool), ends), (2 * workers, 2 * workers))
    original, copy = connected_components(doubled, directed=False)[1].reshape(2, workers)
    return np.unique(np.minimum(original, copy), return_inverse=True)[1], original == copy


def identifiability_warnings(data: Annotations, has_history: bool = False) -> list[str]:
    """Say where the labels cannot identify the model. A history can tell who is right instead."""
    used = np.flatnonzero(count_each(data.answer, len(data.classes)))
    warnings = [
        f"only one class seen ({data.classes[at]!r}): the model is not identifiable, and agreement "
        "says nothing about the workers"
        for at in (used.tolist() if len(used) == 1 else ())
    ]
    group, checked = (x[data.load > 0] for x in worker_groups(data))
    groups, workers = len(np.unique(group)), len(group)
    if workers < 3 or groups == workers:
        cause = "two workers, three are needed" if groups < workers else "no task has two workers"
        return warnings + (not has_history and workers > 0) * [
            f"not identifiable: {'one worker' if workers == 1 else cause}. The matrices and "
            "probabilities rest on the vote and are not evidence of accuracy"
        ]
    if groups > 1:
        warnings.append(
            f"{groups:,} groups of workers share no task: the model is identifiable only if each "
            "group is right more often than chance"
        )
    if not checked.all() and not has_history:
        warnings.append(
            f"not identifiable for {int(np.sum(~checked)):,} of {workers:,} workers, who work "
            "alone or only in pairs that no third worker checks. Their matrices rest on the vote"
        )
    return warnings
