"""How much each label, task and worker moves a number that is computed from a result."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxds.analysis.refit import refit, unreliable_derivative
from jaxds.errors import warn
from jaxds.fitting.result import Fit
from jaxds.model.params import Params


class Influence(NamedTuple):
    """Derivatives in a weight that is now 1. Halving it changes `value` by about -0.5 times one."""

    value: float
    labels: np.ndarray  # in row order
    tasks: np.ndarray  # through what the task teaches about the workers and the prior
    workers: np.ndarray  # the sum over the worker's labels
    converged: bool  # whether both the fit and the derivative's linear solve did


def influence(function: Callable[[Params, Array], Array], result: Fit) -> Influence:
    """Differentiate `function(params, probabilities)`, a scalar written in JAX, in one pass.

    >>> influence(lambda params, probabilities: params.prior[0], result).workers
    """
    data, run = result.data, refit(result)

    def scalar(weights: Array, task_weights: Array) -> tuple[Array, Array]:
        _, params, probabilities, converged = run(weights, task_weights)
        return function(params, probabilities), converged

    with jax.enable_x64(True):
        ones = np.ones(len(data)), np.ones(len(data.tasks))
        found = jax.value_and_grad(scalar, argnums=(0, 1), has_aux=True)(*ones)
        (value, converged), (labels, tasks) = jax.tree.map(np.array, found)
    converged = bool(converged and np.isfinite(labels).all() and np.isfinite(tasks).all())
    if not converged:
        warn([unreliable_derivative()])
    workers = np.bincount(data.worker, labels, len(data.workers))
    return Influence(float(value), labels, tasks, workers, converged)
