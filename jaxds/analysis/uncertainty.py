"""Intervals for the confusion entries, the workers' accuracies and the class prior."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxds._numerics.backend import add_up, on_jax
from jaxds._numerics.trees import is_array, map_leaves
from jaxds.analysis.figures import Figures
from jaxds.analysis.influence import refit, refit_resampled, unreliable_derivative
from jaxds.analysis.information import count_trials
from jaxds.analysis.intervals import Interval, exactly, spanning
from jaxds.errors import InputError, NotApplicableError, warn
from jaxds.estimators.curvature import as_errors
from jaxds.fitting.result import Fit
from jaxds.model.crowd import Crowd, flatten
from jaxds.model.params import Params

# The delta method needs one linear solve for each output or for each task. Past this many it
# takes `draws` random directions instead.
_EXACT = 1024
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
    result: Fit,
    method: str = "delta",
    *,
    level: float = 0.95,
    of: str = "truth",
    draws: int = 200,
    seed: int = 0,
) -> Intervals:
    """The confusion matrices, the accuracies and the classes' shares, each with an interval.

    By default the accuracies and the shares are exactly those of the result's tables. With random
    known answers, all three rest on those.

    Args:
        result: From `jaxds.fit`.
        method: "delta" takes the variance from derivatives, and "bootstrap" from fits to resampled
            tasks.
        level: The intended coverage.
        of: "truth" gives intervals for the true parameters. They span the result and a fit of the
            full likelihood, because the other methods keep a bias however much data there is.
            "fit" gives intervals around `result.params`, for what its own method tends to. A
            crowd or a function of your own is never compared with another fit. A method that has
            no derivative is refitted on resampled tasks.
        draws: The bootstrap's resamples, or the delta method's directions on a large job.
        seed: For those draws.
    """
    if method not in _VARIANCES or of not in ("truth", "fit"):
        raise InputError(
            f"method must be delta or bootstrap and of truth or fit: {method!r}, {of!r}"
        )
    if not 0 < level < 1 or draws < 2:
        raise InputError(f"level must lie between 0 and 1 and draws be 2 or more: {level}, {draws}")
    result.require_classes("intervals of accuracies")
    figures, fitted, data = Figures(result, level), result, result.data
    estimates = _entries(result.params)
    if of == "truth" and figures.gold is not None:
        confusion = figures.gold_confusion
        return Intervals(confusion, figures.accuracy, figures.shares, result.converged)
    as_in_tables = of == "truth" and method == "delta" and not callable(result.estimator.location)
    of = "fit" if result.estimator.is_custom or result.estimator.takes_crowd else of
    if of == "truth":
        estimates = estimates[0], figures.accuracy.estimate, figures.shares.estimate
        fitted = figures.likelihood_fit
    centres, variances, converged = _sampling_error(
        fitted, lambda x: _entries(x.params), method, draws, seed, with_limit=of == "fit"
    )
    labels, answered = count_trials(data)
    # A method's own prior can vary less than the classes' shares do, so it gets no cap.
    tasks = answered * (1 if of == "truth" else len(data.tasks))
    trials = labels[:, None, None] * result.params.prior, labels, tasks
    limits = ([centre.clip(0, 1)] for centre in centres)
    confusion, accuracy, prior = map(spanning, estimates, limits, variances, trials, [level] * 3)
    if of == "truth":
        # What a right answer loses to shared mistakes, the wrong ones gain.
        is_right, little = np.eye(len(data.classes), dtype=bool), figures.shared_error / 10
        lost = figures.shared_error * confusion.estimate.diagonal(axis1=1, axis2=2)[:, None]
        confusion = confusion.widened(*np.where([[is_right], [~is_right]], lost, little))
        accuracy, prior = figures.with_shared_errors(accuracy), figures.with_moved_tasks(prior)
    if as_in_tables:
        accuracy, prior = figures.accuracy, figures.shares
    elif "prior" in result.options and not result.predicted:
        prior = exactly(result.params.prior)
    return Intervals(confusion, accuracy, prior, converged)


def crowd_errors(result: Fit) -> Crowd:
    """The standard errors of a crowd's parameters, in its structure.

    They come from the curvature where the crowd maximises a criterion, and else from the delta
    method.
    """
    if result.predicted or not (result.criterion or result.estimator.differentiable):
        raise NotApplicableError(
            f"this result of {result.method} has no standard errors, as it is neither a maximum "
            "nor differentiable: use jaxds.intervals"
        )
    if result.criterion:
        errors = result.curvature.errors()
    else:
        variances = _sampling_error(result, lambda x: flatten(x.crowd).vector, "delta")[1]
        errors = as_errors(flatten(result.crowd), np.sqrt(variances))
    return map_leaves(lambda x: np.asarray(x) if is_array(x) else x, errors)


def _entries(params: Params) -> tuple[Any, Any, Any]:
    return params.confusion, params.accuracy, params.prior


def _sampling_error(
    result: Fit,
    quantities: Callable[[Any], Any],
    method: str,
    draws: int = 200,
    seed: int = 0,
    with_limit: bool = False,
) -> tuple[Any, Any, bool]:
    """Some quantities of a fit, their variances, and whether every fit and solve converged."""
    data, traced = result.data, result.estimator.differentiable
    run = refit(result) if traced else partial(refit_resampled, result)
    tasks, workers, classes = data.shape

    def estimator(task_weights: Array) -> tuple[Array, Array]:
        fitted = run(None, task_weights)
        return ravel_pytree(quantities(fitted))[0], fitted.converged

    with on_jax():
        batch = max(_BATCH_FLOATS // (classes * max(len(data), workers * classes)), 1)
        find = _VARIANCES[method] if traced else partial(bootstrap_variance, traced=False)
        variance, converged = find(estimator, tasks, draws, batch, jax.random.key(seed))
        centres, unflatten = ravel_pytree(quantities(result))
        if traced and with_limit:
            # Pseudo-labels shift an estimate by about c / tasks. Scaling all tasks' weights
            # shows c, and so where the estimate is heading.
            ones = (jnp.ones(tasks),)
            centres += jax.jvp(estimator, ones, ones, has_aux=True)[1]
        if not (is_sound := bool(converged & jnp.isfinite(variance + centres).all())):
            warn([unreliable_derivative()], depth=2)
        centres, variances = jax.tree.map(np.array, (unflatten(centres), unflatten(variance)))
    return centres, variances, is_sound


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
