"""Workers who are less accurate than they were.

With b the other workers' belief about a task, and A the worker's earlier matrix, its answer j has
the probability (1 − ε) (A b)[j] + ε (1 − b[j]) / (K − 1). Here ε is the share of answers that have
turned wrong, and a likelihood-ratio test asks whether it is 0. Poor partners make b vague, so
disagreeing with them is not held against a good worker.
"""

from statistics import NormalDist

import numpy as np
from scipy.special import softmax

from jaxds.checks.design import sum_within_groups
from jaxds.checks.habits import MIN_LABELS
from jaxds.data import Annotations
from jaxds.model.params import Params

_LEVEL = 0.01  # the chance that any steady worker is named, shared out over the workers
_LEAST_FALL = 0.1  # of accuracy; less is common when the tasks merely get harder
_SHARES = np.linspace(0, 1, 41)  # the values of ε that are tried
_DOUBT = 0.05  # the weight of a uniform distribution in the beliefs, which are too sure
_FLOOR = 1e-4
_ENOUGH, _ENOUGH_EACH = 2**18, 300  # labels in all and a worker; more are sampled


def fallen_accuracy(data: Annotations, params: Params, earlier: np.ndarray) -> np.ndarray:
    """The present accuracy of each worker whose accuracy fell, and NaN for the others.

    `earlier` holds their earlier answers as counts, (workers, answer, truth).
    """
    _, workers, classes = data.shape
    data = data.thinned(max(_ENOUGH, _ENOUGH_EACH * workers))
    share = np.ones(len(data)) if data.share is None else data.share
    own = share[:, None] * np.log(params.confusion + _FLOOR)[data.worker, data.answer]
    others = sum_within_groups(own, data.task) - own + np.log(params.prior + _FLOOR)
    beliefs = (1 - _DOUBT) * softmax(others, axis=1) + _DOUBT / classes
    matrices = (earlier + 1 / classes) / (earlier.sum(axis=1, keepdims=True) + 1)
    as_before = np.einsum("lk,lk->l", matrices[data.worker, data.answer], beliefs)
    wrong = (1 - beliefs[np.arange(len(data)), data.answer]) / max(classes - 1, 1)
    fit = np.array(
        [
            np.bincount(data.worker, share * np.log1p(x * (wrong / as_before - 1) + 1e-12), workers)
            for x in _SHARES
        ]
    )
    then, now = earlier.sum(axis=(1, 2)), np.bincount(data.worker, share, workers)
    tested = np.minimum(then, now) >= MIN_LABELS
    # The earlier matrix has an error of its own, which takes its share of the evidence.
    statistic = 2 * fit.max(axis=0) * then / np.maximum(then + now, 1)
    critical = NormalDist().inv_cdf(_LEVEL / max(int(tested.sum()), 1)) ** 2
    before = earlier.trace(axis1=1, axis2=2) / np.maximum(then, 1)
    fall = before * _SHARES[fit.argmax(axis=0)]
    return np.where(tested & (statistic > critical) & (fall >= _LEAST_FALL), before - fall, np.nan)
