"""Intervals for the confusion entries, the workers' accuracies and the class prior."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxds._numerics.threads import add_up
from jaxds.analysis.information import count_trials, likelihood_fit
from jaxds.analysis.interval import Interval, exactly, spanning
from jaxds.analysis.refit import refit, refit_resampled
from jaxds.errors import InputError, warn
from jaxds.fitting.methods import OwnMethod, find_method
from jaxds.fitting.result import Result
from jaxds.notes.fitting import unreliable_derivative

# The delta method needs one linear solve for each output or for each task. Past this many it
# takes `draws` random directions instead.
_EXACT = 1024
_LIKELIHOOD = "em", "spa-em"  # the methods whose own limit is the truth
_BATCH_FLOATS = 2**22  # labels times classes times the solves or refits that run side by side

# Task weights to flat estimates, and whether the fit converged.
Estimator = Callable[[Array], tuple[Array, Array]]


class Intervals(NamedTuple):
    """Each field but the last has `estimate`, `low`, `high` and `standard_error`."""

    confusion: Interval  # (workers, answer, truth)
    accuracy: Interval  # (workers,)
    prior: Interval  # (truth,)
    converged: bool  # whether every fit and linear solve did


def intervals(
    result: Result,
    method: str = "delta",
    *,
    level: float = 0.95,
    of: str = "truth",
    draws: int = 200,
    seed: int = 0,
) -> Intervals:
    """How far the estimates could move with another sample of tasks.

    Args:
        result: From `jaxds.fit`.
        method: "delta" sums the squared derivative in each task's weight; "bootstrap" refits
            on resampled tasks, in batches.
        level: The intended coverage.
        of: "truth" gives intervals for the true parameters. They surround the fit of the full
            likelihood next to `result`, because the other methods keep a bias however much data
            there is. "fit" gives intervals for what the result's own method tends to. A
            crowd or a function of your own is its own model, so both are of that. A function that
            takes no `weights` is always refitted on resampled tasks.
        draws: The bootstrap's resamples, or the delta method's directions on a large job.
        seed: For those draws.
    """
    if method not in _VARIANCES or of not in ("truth", "fit"):
        raise InputError(
            f"method must be delta or bootstrap and of truth or fit: {method!r}, {of!r}"
        )
    if not 0 < level < 1 or draws < 2:
        raise InputError(f"level must lie between 0 and 1 and draws be 2 or more: {level}, {draws}")
    if result.method in _LIKELIHOOD and not result.options.get("paper"):
        of = "truth"
    own = isinstance(result.method, OwnMethod) or "criterion" in find_method(result.method).options
    if of == "truth" and not own:
        result = likelihood_fit(result)
    traced = find_method(result.method).differentiable or not own
    data, run = result.data, refit(result) if traced else partial(refit_resampled, result)
    tasks, workers, classes = data.shape
    estimates = result.params.confusion, result.params.accuracy, result.params.prior

    def estimator(task_weights: Array) -> tuple[Array, Array]:
        params, _, converged = run(None, task_weights)
        return ravel_pytree((params.confusion, params.accuracy, params.prior))[0], converged

    with jax.enable_x64(True):
        batch = max(_BATCH_FLOATS // (classes * max(len(data), workers * classes)), 1)
        find = _VARIANCES[method] if traced else partial(bootstrap_variance, traced=False)
        variance, fitted = find(estimator, tasks, draws, batch, jax.random.key(seed))
        centres, unflatten = ravel_pytree(estimates)
        if traced and (own or of == "fit"):
            # Pseudo-labels shift an estimate by about c / tasks. Scaling all tasks' weights
            # shows c, and so where the estimate is heading.
            ones = (jnp.ones(tasks),)
            centres += jax.jvp(estimator, ones, ones, has_aux=True)[1]
        converged = bool(fitted & jnp.isfinite(variance + centres).all())
        centres, variances = jax.tree.map(
            np.array, (unflatten(centres.clip(0, 1)), unflatten(variance))
        )
    if not converged:
        warn([unreliable_derivative()])
    labels, answered = count_trials(data)
    # A method's own prior can vary less than the classes' shares do, so it gets no cap.
    trials = (
        labels[:, None, None] * result.params.prior,
        labels,
        answered * (1 if of == "truth" and not own else tasks),
    )
    confusion, accuracy, prior = (
        spanning(estimate, [centre], variance, count, level)
        for centre, variance, count, estimate in zip(
            centres, variances, trials, estimates, strict=True
        )
    )
    if "prior" in result.options:
        prior = exactly(result.params.prior)
    return Intervals(confusion, accuracy, prior, converged)


def delta_variance(
    estimator: Estimator, tasks: int, draws: int, batch: int, key: Array
) -> tuple[Array, Array]:
    """Σ over tasks of the squared derivative in the task's weight.

    Scaling all weights at once is no resampling, so the derivatives are centred.
    """
    estimate, push, converged = jax.linearize(estimator, jnp.ones(tasks), has_aux=True)
    outputs = len(estimate)
    if outputs <= min(tasks, _EXACT):
        pull = jax.linear_transpose(push, jnp.ones(tasks))

        def of_output(index: Array) -> Array:
            output = jax.nn.one_hot(index, outputs)
            return output * tasks * pull(output)[0].var()

        return _total(of_output, outputs, batch), converged

    def squared_response(index: Array) -> Array:
        if tasks <= _EXACT:
            direction = jax.nn.one_hot(index, tasks)
        else:
            direction = jax.random.rademacher(jax.random.fold_in(key, index), (tasks,)) / draws**0.5
        return push(direction - direction.mean()) ** 2

    return _total(squared_response, tasks if tasks <= _EXACT else draws, batch), converged


def bootstrap_variance(
    estimator: Estimator, tasks: int, draws: int, batch: int, key: Array, traced: bool = True
) -> tuple[Array, Array]:
    """The variance over refits, each on as many tasks drawn with replacement."""

    def moments(index: Array) -> tuple[Array, Array, Array]:
        drawn = jax.random.randint(jax.random.fold_in(key, index), (tasks,), 0, tasks)
        estimate, converged = estimator(jnp.bincount(drawn, length=tasks).astype(float))
        return estimate, estimate**2, converged.astype(float)

    sums = _total(moments, draws, batch) if traced else add_up(map(moments, jnp.arange(draws)))
    total, squares, converged = sums
    return jnp.maximum(squares - total**2 / draws, 0) / (draws - 1), converged == draws


def _total(function: Callable[[Array], Any], count: int, batch: int) -> Any:
    """Sum `function` over `range(count)`, a batch at a time, without keeping the terms."""
    batches = -(-count // batch)
    indices = jnp.arange(batches * -(-count // batches)).reshape(batches, -1)

    def partial_sum(index: Array) -> Any:
        wanted = (index < count).astype(float)
        return jax.tree.map(lambda x: wanted @ x, jax.vmap(function)(index))

    return reduce(lambda a, b: jax.tree.map(jnp.add, a, b), map(partial_sum, indices))


_VARIANCES = {"delta": delta_variance, "bootstrap": bootstrap_variance}
