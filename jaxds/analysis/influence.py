"""A finished fit as a function of the weights on its labels and tasks, and its derivatives."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxds._numerics.backend import tree_map
from jaxds.data import take_labels
from jaxds.errors import NotApplicableError, warn
from jaxds.fitting.methods import EVIDENCE, METHODS
from jaxds.fitting.options import call_method
from jaxds.fitting.result import Fit
from jaxds.fitting.running import label_tasks, run_method
from jaxds.model.crowd import Crowd, implied_params
from jaxds.model.params import Params


class Refit(NamedTuple):
    crowd: Crowd
    params: Params
    probabilities: Array
    converged: Array


def refit(result: Fit) -> Callable[[Array | None, Array | None], Refit]:
    """The result's method and options, to be traced in `weights` and `task_weights`.

    A fit that ran to convergence restarts at its solution, so that it stays at that optimum.
    """
    method, options, data = result.estimator, result.method_options, result.data
    if not method.differentiable:
        able = ", ".join(name for name, other in METHODS.items() if other.differentiable)
        raise NotApplicableError(f"the method {result.method} has no derivative: fit with {able}")
    if "start" in method.options and not options.get("paper"):
        options["start"] = result.params
    elif method.takes_crowd and not result.predicted:
        options |= {"crowd": result.crowd, "restarts": 1}

    def run(weights: Array | None, task_weights: Array | None) -> Refit:
        estimate = call_method(method, data, weights, task_weights, **options)
        beliefs = label_tasks(estimate, data, weights, result.options.get("gold"))
        params = implied_params(estimate.crowd, data, beliefs, weights, task_weights)
        # The paper's schedule is unrolled, so its derivative is exact wherever it stops.
        converged = jnp.asarray(estimate.converged) | options.get("paper", False)
        return Refit(estimate.crowd, params, beliefs, converged)

    return run


def refit_resampled(result: Fit, _: None, times: Array) -> Refit:
    """For a function that takes no weights: a fit to labels that have each task so many `times`."""
    data = result.data.in_numpy().by_task()
    drawn = np.arange(len(times)).repeat(np.asarray(times, int))
    depth = data.depth[drawn]
    rows = np.arange(depth.sum()) + np.repeat(data.depth.cumsum()[drawn] - depth.cumsum(), depth)
    fields = "task_evidence", "task_covariates", "sequence", "position"
    of_tasks = tree_map(lambda x: x[drawn], {x: getattr(data, x) for x in fields})
    task = np.arange(len(drawn)).repeat(depth)
    data = replace(take_labels(data, rows), task=task, tasks=range(len(drawn)), **of_tasks)
    options = result.method_options
    options |= {name: options[name][drawn] for name in ("gold", *EVIDENCE) if name in options}
    fit = run_method(result.estimator, data, options)
    return Refit(fit.crowd, fit.params, jnp.asarray(fit.probabilities), jnp.asarray(fit.converged))


def unreliable_derivative() -> str:
    return (
        "the fit or the linear solve for its derivative did not converge, so these figures cannot "
        "be trusted: raise max_steps or the smoothing"
    )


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
        derivatives = jax.value_and_grad(scalar, argnums=(0, 1), has_aux=True)(*ones)
        (value, converged), (labels, tasks) = jax.tree.map(np.array, derivatives)
    converged = bool(converged and np.isfinite(labels).all() and np.isfinite(tasks).all())
    if not converged:
        warn([unreliable_derivative()])
    workers = np.bincount(data.worker, labels, len(data.workers))
    return Influence(float(value), labels, tasks, workers, converged)
