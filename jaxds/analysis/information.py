"""Quick intervals for accuracy and the prior, from the likelihood's curvature.

They go into every `workers.csv` and report, so they are computed in NumPy, with nothing to
compile. Where the model holds they agree with the delta method of `uncertainty`.

One solve serves several quantities: their gradients g are added, with alternating signs and scaled
to about one standard error each, and each reads its own part of the solution. That neglects their
small correlations, and nothing where there are as many probes as quantities.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from jaxds._numerics.backend import add_up
from jaxds._numerics.machine import map_in_threads
from jaxds.analysis.intervals import Interval, spanning, wilson
from jaxds.checks.overlap import worker_groups
from jaxds.checks.sampling import merged_params, with_merged_classes
from jaxds.data import Annotations, in_fast_order, votes_given
from jaxds.fitting.methods import METHODS
from jaxds.fitting.result import Fit
from jaxds.fitting.running import run_method
from jaxds.model.blocks import map_blocks
from jaxds.model.likelihood import response_matrix
from jaxds.model.params import Params
from jaxds.parts.one_coin import is_too_wide
from jaxds.solve.loop import MAX_STEPS

# Enough to keep the fit off the boundary, and too little to shift it by much of its error.
SMOOTHING = 1.0
# The fit stops at a small part of the busiest worker's standard error. In a large crowd some rare
# worker is always still moving, so its steps are also limited, by the floats that they pass over.
_FIT_TOL, _FIT_FLOATS, _LEAST_STEPS = 0.01, 5 * 10**7, 10
_COPIES = 8  # of the parameters that the solver holds for each probe
_PROBES, _LEAST_PROBES = 32, 4
_FLOATS = 2**22  # for all probes in one step of the solver
_TOL, _MAX_STEPS = 0.02, 300  # that residual changes a typical interval's width by under 1%


def likelihood_fit(data: Annotations, start: Params, result: Fit | None = None) -> Fit:
    """Lightly smoothed EM, with what a result knew. Unlike the KL fit, it tends to the truth."""
    known = result.method_options if result and not result.predicted else {}
    given: dict[str, Any] = {
        name: known[name] for name in ("prior", "history", "gold") if name in known
    }
    floats = len(data) * len(data.classes) + start.confusion.size
    given |= {"start": start, "smoothing": SMOOTHING, "tol": _FIT_TOL / np.sqrt(data.load.max())}
    given |= {"max_steps": int(np.clip(_FIT_FLOATS // floats, _LEAST_STEPS, MAX_STEPS))}
    return run_method(METHODS["em"], in_fast_order(data), given)


def count_trials(data: Annotations) -> tuple[np.ndarray, int]:
    """The labels that bear on each worker and the tasks that bear on the prior.

    There are none where the labels cannot settle the model, which gives intervals from 0 to 1.
    """
    checked = worker_groups(data)[1] & (data.answer != data.answer[:1]).any()
    return votes_given(data) * checked, int(np.count_nonzero(data.depth)) * bool(checked.any())


def quick_intervals(result: Fit, data: Annotations, level: float) -> tuple[Interval, Interval]:
    """Intervals for the true accuracy of each worker, and for the true prior, if the model holds.

    Each spans the intervals of the result and of the full likelihood's fit to `data`, whose
    curvature gives the width. With too many classes that is a fit to groups of classes. Each class
    then has few tasks, whose number sets the width of its share.
    """
    shown, is_wide = result.params, is_too_wide(data)
    if is_wide:
        fitted = likelihood_fit(with_merged_classes(data), merged_params(shown))
    else:
        fitted = likelihood_fit(data, shown, result)
    of_accuracy, of_prior = _variances(fitted, votes_given(fitted.data))
    labels, tasks = count_trials(fitted.data)
    if history := fitted.options.get("history"):
        labels = labels + history.labels
    accuracy = spanning(shown.accuracy, [fitted.params.accuracy], of_accuracy, labels, level)
    if is_wide:
        return accuracy, wilson(
            shown.prior, shown.prior * (1 - shown.prior) / max(tasks, 1), tasks, level
        )
    return accuracy, spanning(shown.prior, [fitted.params.prior], of_prior, tasks, level)


def recall_intervals(result: Fit, fitted: Fit, level: float) -> Interval:
    """The same for each worker's recall of each class. `fitted` is from `likelihood_fit`."""
    _, workers, classes = fitted.data.shape
    shown, recall = (x.params.confusion.diagonal(axis1=1, axis2=2) for x in (result, fitted))
    trials = count_trials(fitted.data)[0][:, None] * fitted.params.prior
    probes = deal((trials + recall).ravel(), _floats(fitted.data))
    diagonal = np.arange(workers * classes), np.tile(np.arange(classes), workers)
    target = np.zeros((workers * classes + 1, classes, probes.shape[1]), np.float32)
    target[diagonal] = probes
    of_logs = np.sum(_solve_information(fitted, target)[diagonal] * readers(probes), axis=1)
    variance = of_logs.clip(0).reshape(recall.shape) * recall**2
    return spanning(shown, [recall], variance, trials, level)


def _floats(data: Annotations) -> int:
    """Those that the solver holds for one probe."""
    return len(data.classes) * max(len(data), _COPIES * len(data.workers) * len(data.classes))


def _variances(fitted: Fit, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """gᵀ H⁻¹ g for the gradient g of each accuracy and of each class's share."""
    _, workers, classes = fitted.data.shape
    confusion, prior = map(np.asarray, fitted.params)
    size = _floats(fitted.data)
    # Gradients are in the logarithms of the probabilities, and the prior is the last row.
    right = confusion.diagonal(axis1=1, axis2=2) * prior
    through_prior = right - right.sum(axis=1, keepdims=True) * prior
    by_worker, by_class = deal(labels + right.sum(axis=1), size), deal(prior, size)
    split = by_worker.shape[1]
    diagonal = np.arange(workers * classes).reshape(workers, classes), np.arange(classes)
    target = np.zeros((workers * classes + 1, classes, split + by_class.shape[1]), np.float32)
    target[(*diagonal, slice(split))] = right[:, :, None] * by_worker[:, None]
    target[-1, :, split:] = by_class

    solution = _solve_information(fitted, target)
    by_worker, by_class = readers(by_worker), readers(by_class)
    moved = np.einsum("mk,mkp->mp", right, solution[diagonal])
    of_prior = solution[-1, :, split:] @ by_class.T
    of_accuracy = np.sum(moved[:, :split] * by_worker, axis=1) + np.sum(
        through_prior * (2 * moved[:, split:] @ by_class.T + through_prior @ of_prior), axis=1
    )
    return np.maximum(of_accuracy, 0), np.maximum(of_prior.diagonal(), 0) * prior**2


class _Block(NamedTuple):
    """Some tasks, in float32 for speed. The prior is one more response, which every task has."""

    given: sparse.csr_array  # (tasks, responses)
    beliefs: np.ndarray  # (tasks, classes, 1)

    @classmethod
    def of(cls, data: Annotations, _: None, probabilities: np.ndarray) -> "_Block":
        always = sparse.csr_array(np.ones((len(data.tasks), 1)))
        given = sparse.hstack([response_matrix(data, data.share), always], format="csr")
        return cls(given.astype(np.float32), probabilities[:, :, None].astype(np.float32))

    def counts(self) -> np.ndarray:
        return _apply(self.given.T, self.beliefs.astype(float))

    def missing_information(self, x: np.ndarray) -> np.ndarray:
        """The posterior covariance of the scores, times x."""
        scores = _apply(self.given, x)
        scores -= self.beliefs.mT @ scores
        scores *= self.beliefs
        return _apply(self.given.T, scores)


def _apply(matrix: Any, x: np.ndarray) -> np.ndarray:
    return (matrix @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])


def _solve_information(fitted: Fit, target: np.ndarray) -> np.ndarray:
    """Solve with the observed information on the simplices, by conjugate gradients.

    It is the information that known classes would give, less the missing information
    (Louis, 1982). The first is diagonal and serves as the preconditioner.
    """
    _, workers, classes = fitted.data.shape
    blocks = list(map_blocks(_Block.of, fitted.data, None, fitted.probabilities))

    def simplex_sums(x: np.ndarray) -> np.ndarray:
        columns = np.einsum("mjx->mx", x[:-1].reshape(workers, classes, -1))
        columns = columns.reshape(workers, classes, -1).repeat(classes, axis=0)
        return np.concatenate([columns, np.broadcast_to(x[-1].sum(axis=0), x[-1:].shape)])

    confusion, prior = fitted.params
    point = np.vstack([confusion.reshape(-1, classes), prior])[..., None]
    counts = point * (simplex_sums(add_up(map(_Block.counts, blocks))) + SMOOTHING)
    if history := fitted.options.get("history"):
        counts[:-1] += point[:-1] * history.counts.sum(axis=1).repeat(classes, axis=0)[..., None]
    point, counts = point.astype(np.float32), counts.astype(np.float32)

    def information(x: np.ndarray) -> np.ndarray:
        return counts * x - add_up(
            map_in_threads(lambda block: block.missing_information(x), blocks)
        )

    def tangent(gradient: np.ndarray) -> np.ndarray:
        projected = gradient - point * simplex_sums(gradient)
        projected[-1] *= "prior" not in fitted.options  # a known prior cannot move
        return projected

    return conjugate_gradients(lambda x: tangent(information(x)), tangent(target), counts)


def deal(size: np.ndarray, floats: int) -> np.ndarray:
    """(quantities, probes), dealt by the rank of `size`. A probe takes `floats` in the solver."""
    probes = min(int(np.clip(_FLOATS // floats, _LEAST_PROBES, _PROBES)), len(size))
    turn, probe = np.divmod(np.argsort(np.argsort(-size.round(9))), probes)
    return np.eye(probes)[probe] * ((-1.0) ** turn * np.sqrt(size))[:, None]


def readers(probes: np.ndarray) -> np.ndarray:
    """The weights with which each quantity reads its part of the solutions."""
    return probes / (probes**2).sum(axis=1, keepdims=True)


def conjugate_gradients(
    matvec: Callable[[np.ndarray], np.ndarray], residual: np.ndarray, diagonal: np.ndarray
) -> np.ndarray:
    """SciPy's solver takes one right-hand side at a time. This takes all, along the last axis."""

    tiny = np.finfo(residual.dtype).tiny ** 0.5

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("rkp,rkp->p", a, b) + tiny

    solution, direction = np.zeros_like(residual), residual / diagonal
    size = first = dot(residual, direction)
    for _ in range(_MAX_STEPS):
        if not (going := size > _TOL**2 * first + tiny).any():
            break
        image = matvec(direction)
        if ((curvature := dot(direction, image)) <= 0)[going].any():
            break  # a fit that was cut short is at no maximum, and further steps would be noise
        step = size / curvature * going
        solution += step * direction
        residual = residual - step * image
        previous, size = size, dot(residual, scaled := residual / diagonal)
        direction = scaled + size / previous * direction
    return solution
