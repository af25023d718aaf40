"""A finished fit as a function of the weights on its labels and tasks."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxds.errors import NotApplicableError
from jaxds.fitting.methods import METHODS, find_method
from jaxds.fitting.options import accepted_options, usable_options
from jaxds.fitting.result import Result
from jaxds.fitting.running import label_tasks
from jaxds.model.params import Params


class Refit(NamedTuple):
    params: Params
    probabilities: Array
    converged: Array


def refit(result: Result) -> Callable[[Array | None, Array | None], Refit]:
    """The result's method and options, to be traced in `weights` and `task_weights`.

    A fit that ran to convergence restarts at its solution, so that it stays at that optimum.
    """
    method = find_method(result.method)
    if "weights" not in accepted_options(method):
        able = ", ".join(
            name for name, other in METHODS.items() if "weights" in accepted_options(other)
        )
        raise NotApplicableError(f"the method {result.method} has no derivative: fit with {able}")
    options = usable_options(method, result.options)
    if "start" in accepted_options(method) and not options.get("paper"):
        options["start"] = result.params

    def run(weights: Array | None, task_weights: Array | None) -> Refit:
        estimate = method.load()(result.data, weights, task_weights, **options)
        probabilities = label_tasks(estimate, result.data, weights, result.options.get("gold"))
        # The paper's schedule is unrolled, so its derivative is exact wherever it stops.
        converged = jnp.asarray(estimate.converged) | options.get("paper", False)
        return Refit(estimate.params, probabilities, converged)

    return run
