"""Intervals for the confusion entries, the workers' accuracies and the class prior.

For the likelihood the covariance is H⁻¹. Pairs that share a task are not independent, so theirs is
Godambe's H⁻¹ (J + P) H⁻¹, with J the scatter of the tasks' gradients and P the prior's curvature.

Directions in which the objective is flat, such as a constant added to a softmax's logits, are left
out. A parameter that lies wholly in them has an infinite standard error.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

from jaxds._numerics.backend import add_up, on_jax
from jaxds._numerics.trees import Flat, arrays, is_array, is_float, map_leaves
from jaxds.analysis.figures import Figures
from jaxds.analysis.influence import refit, refit_resampled, unreliable_derivative
from jaxds.analysis.information import count_trials
from jaxds.analysis.intervals import Interval, exactly, spanning
from jaxds.data import Annotations
from jaxds.errors import InputError, NotApplicableError, warn
from jaxds.estimators.crowd import Labels, is_pairs
from jaxds.estimators.recipes import with_known
from jaxds.estimators.source import Source
from jaxds.fitting.result import Fit
from jaxds.model.crowd import Crowd, flatten
from jaxds.model.params import Params
from jaxds.solve.descent import curvature_scale
from jaxds.solve.implicit import Linear, least_squares

# The delta method needs one linear solve for each output or for each task. Past this many it
# takes `draws` random directions instead.
_EXACT = 1024
_BATCH_FLOATS = 2**22  # labels times classes times the solves or refits that run side by side

# Task weights to flat estimates, and whether the fit converged.
Estimator = Callable[[Array], tuple[Array, Array]]
_DENSE = 3000  # parameters up to which H is formed
_PROBES = 64  # beyond that, the solves for each array. One with no more entries is still exact
_FLAT, _WHOLLY, _SOLVE_TOL = 1e-7, 0.99, 1e-5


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
            crowd or a function of your own always gets those. A method that has no derivative is
            then refitted on resampled tasks.
        draws: The bootstrap's resamples, or the delta method's directions on a large job.
        seed: For those draws.
    """
    if method not in _VARIANCES or of not in ("truth", "fit"):
        raise InputError(
            f"method must be delta or bootstrap and of truth or fit: {method!r}, {of!r}"
        )
    if not 0 < level < 1 or draws < 2:
        raise InputError(f"level must lie between 0 and 1 and draws be 2 or more: {level}, {draws}")
    figures, fitted, data = Figures(result, level), result, result.data
    estimates = _entries(result.params)
    if of == "truth" and figures.gold is not None:
        confusion = figures.gold_confusion
        return Intervals(confusion, figures.accuracy, figures.shares, result.converged)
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
    if of == "truth" and method == "delta":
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
    with on_jax():
        flat, options = flatten(result.crowd), result.method_options
        if result.criterion:
            known = options.get("gold"), options.get("history")
            variances = crowd_variances(
                result.data.in_numpy(), result.crowd, result.criterion, *known
            )
        else:
            variances = _sampling_error(result, lambda x: flatten(x.crowd).vector, "delta")[1]
        zeros: Any = tuple(np.zeros(x.shape) if is_float(x) else x for x in flat.constants)
        errors = replace(flat, constants=zeros).at(np.sqrt(variances))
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

    with jax.enable_x64(True):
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


class Problem(NamedTuple):
    """What an objective is made of, in a form that can pass through `jit`."""

    labels: Labels
    flat: Flat
    known: Params | None

    def gradient(self, vector: Array) -> Array:
        return self.labels.objective(self.flat, self.known).slope(vector)[1]


def crowd_variances(
    data: Annotations, crowd: Crowd, criterion: str, gold: Any, history: Any
) -> Any:
    """Those of the parameters, in the order of `flatten`. The caller provides float64."""
    source, known = with_known(Source(data), crowd, criterion, gold, history)
    flat, ones = flatten(crowd), jnp.ones(len(data.tasks))
    counted = ones if source.task_weights is None else source.task_weights

    def weighted(task_weights: Array) -> Problem:
        return Problem(Labels.of(source.data, None, counted * task_weights, criterion), flat, known)

    problem = weighted(ones)
    scale = _scale(problem)
    batch = max(_BATCH_FLOATS // (len(data.classes) * max(len(data), len(scale))), 1)

    def filling(rows: Array) -> Array:
        """J + P, times each row."""
        _, push = jax.linearize(lambda x: weighted(x).gradient(flat.vector) / scale, ones)
        pull = jax.linear_transpose(push, ones)
        scatter = jax.lax.map(
            lambda x: push((scores := pull(x)[0]) - scores.mean()), rows, batch_size=batch
        )
        return scatter + _products(weighted(0 * ones), scale, rows, batch)

    between = jax.jit(filling) if is_pairs(criterion) else None
    variance = (_exact if len(scale) <= _DENSE else _probed)(problem, scale, batch, between)
    return variance / np.square(scale)


def _exact(problem: Problem, scale: Array, batch: int, filling: Linear | None) -> Any:
    values, vectors = np.linalg.eigh(_products(problem, scale, np.eye(len(scale)), batch))
    curved = values > _FLAT * values.max(initial=0)
    inverse = (vectors[:, curved] / values[curved]) @ vectors[:, curved].T
    variance = np.sum(inverse * filling(inverse), axis=1) if filling else inverse.diagonal()
    return np.where(np.sum(vectors[:, ~curved] ** 2, axis=1) > _WHOLLY, np.inf, variance)


def _probed(problem: Problem, scale: Array, batch: int, filling: Linear | None) -> Any:
    """Parameters share a solve, with random signs, which averages their covariances away."""
    probe, probes = np.zeros(len(scale), int), 0
    for places in arrays(problem.flat.parameters_at(jnp.arange(len(scale)))):
        probe[np.ravel(places)] = probes + np.arange(places.size) % _PROBES
        probes += min(places.size, _PROBES)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(scale))
    targets = signs * (np.arange(probes)[:, None] == probe)
    solved = _products(problem, scale, targets, batch, inverse=True)
    solved = _products(problem, scale, filling(solved), batch, inverse=True) if filling else solved
    variance = np.sum(targets * solved, axis=0)
    return np.where(variance <= _FLAT, np.inf, variance)


@jax.jit
def _scale(problem: Problem) -> Array:
    return curvature_scale(problem.gradient, problem.flat.vector)


@jax.jit(static_argnames=("batch", "inverse"))
def _products(
    problem: Problem, scale: Array, rows: Any, batch: int, inverse: bool = False
) -> Array:
    """The scaled H, or its inverse, times each row."""
    _, push = jax.linearize(problem.gradient, problem.flat.vector)

    def product(row: Array) -> Array:
        return push(row / scale) / scale

    def solve(row: Array) -> Array:
        solution, solved = least_squares(product, row, _SOLVE_TOL)
        return jnp.where(solved, solution, jnp.nan)

    return jax.lax.map(solve if inverse else product, rows, batch_size=batch)
