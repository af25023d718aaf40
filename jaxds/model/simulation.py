"""Draw workers, assignments and answers from the model."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxds._numerics.backend import is_traced, jit, scan
from jaxds.data import Annotations, unnamed
from jaxds.errors import InputError, NotApplicableError
from jaxds.model.chains import draw_states
from jaxds.model.crowd import Crowd, class_map, factors, has_states, is_chain, is_density
from jaxds.model.distributions import answer_chances, check_distributions, require_independent
from jaxds.model.params import Params, check_shape

_TICKETS = 2**30  # shared among the workers; whole numbers make sampling without replacement exact
_SIMULATE_NEEDS_A_DESIGN = (
    "say who answers what: give either like=data for the same tasks and workers or, if the model "
    "has confusion matrices and one prior, a number of tasks"
)


def random_params(
    key: Array,
    workers: int,
    classes: int,
    *,
    accuracy: tuple[float, float] = (0.6, 0.9),
    spammers: int = 0,
    prior: ArrayLike | None = None,
) -> Params:
    """Draw a crowd.

    Args:
        accuracy: The range of each worker's accuracy on each class. Errors are spread unevenly.
        spammers: So many of the workers, the last ones, ignore the truth. Each has its own bias.
        prior: The classes' probabilities; uniform by default.
    """
    _require_static(workers=workers, classes=classes, spammers=spammers)
    if classes < 2 or not 0 <= spammers <= workers:
        raise InputError("a crowd needs at least two classes, and no more spammers than workers")
    return _random_params(key, workers, classes, spammers, accuracy, prior)


def _require_static(**arguments: Any) -> None:
    for name, value in arguments.items():
        if is_traced(value):
            raise InputError(
                f"{name} sets the shape of the result or how it is drawn, so it cannot be traced "
                "by vmap or jit. Loop over its values in Python"
            )


@jax.jit(static_argnums=(1, 2, 3))
def _random_params(
    key: Array, workers: int, classes: int, spammers: int, accuracy: Any, prior: Any
) -> Params:
    for_right, for_wrong, for_bias = jax.random.split(key, 3)
    eye = jnp.eye(classes)
    right = jax.random.uniform(for_right, (workers, 1, classes), float, *accuracy)
    wrong = jax.random.uniform(for_wrong, (workers, classes, classes), float, 0.2) * (1 - eye)
    confusion = right * eye + (1 - right) * wrong / wrong.sum(axis=1, keepdims=True)
    bias = jax.random.uniform(for_bias, (spammers, classes, 1), float, 0.2)
    confusion = confusion.at[workers - spammers :].set(bias / bias.sum(axis=1, keepdims=True))
    shares = jnp.ones(classes) if prior is None else jnp.asarray(prior, float)
    return Params(confusion, shares / shares.sum())


def simulate(
    key: Array,
    params: Params | Crowd,
    tasks: int | None = None,
    labels_per_task: int | None = None,
    *,
    skew: float = 0.0,
    like: Annotations | None = None,
) -> tuple[Annotations, Array]:
    """Draw labels, and the true classes as positions, or the states where those are no classes.

    Args:
        params: The model.
        tasks: The number of tasks, which get positions for names.
        labels_per_task: So many different workers answer each task; by default all do.
        skew: Worker m is drawn in proportion to 1 / (m + 1)**skew. 0 spreads the work evenly,
            and 1 gives the long tail of a real crowd.
        like: In place of those three, labels whose tasks, workers and covariates are kept.
    """
    _require_static(tasks=tasks, labels_per_task=labels_per_task, skew=skew)
    if like is not None and (tasks, labels_per_task, skew) == (None, None, 0):
        if not isinstance(params, Crowd):
            check_shape(params, *like.shape[1:])
        return _simulate_like(key, params, like)
    has_matrices = not isinstance(params, Crowd) or hasattr(params.answers, "confusion")
    if like is not None or tasks is None or not has_matrices:
        raise InputError(_SIMULATE_NEEDS_A_DESIGN)
    if not isinstance(params, Crowd):
        return _simulate(key, params, tasks, labels_per_task, skew)
    workers, classes, _ = params.answers.confusion().shape
    names = unnamed((0, workers, classes), *np.zeros((3, 0), np.int32))
    check_distributions(params, names)
    if (logs := factors(params, names, matrices=True)).truth.ndim == 2:
        raise InputError(_SIMULATE_NEEDS_A_DESIGN)
    data, truth = _simulate(key, Params(*map(jnp.exp, logs[:2])), tasks, labels_per_task, skew)
    if not has_states(params, names):
        return data, truth
    order = np.arange(tasks) if is_chain(params) else None
    return _simulate_like(jax.random.fold_in(key, 1), params, replace(data, position=order))


def _simulate_like(
    key: Array, model: Params | Crowd, like: Annotations
) -> tuple[Annotations, Array]:
    for_truth, for_answers = jax.random.split(key)
    like = replace(like, gold={}, notes=(), warnings=())
    if not isinstance(model, Crowd):
        logs = jnp.log(model.prior) + (0 if like.task_evidence is None else like.task_evidence)
        truth = jax.random.categorical(for_truth, logs, shape=(len(like.tasks),))
        chances = jnp.asarray(model.confusion)[like.worker, :, truth[like.task]]
        answer = jax.random.categorical(for_answers, jnp.log(chances))
        return replace(like, answer=answer.astype(jnp.int32), value=None), truth
    require_independent(model, like, "simulation")
    check_distributions(model, like)
    (_, prior, transition, _), classes = factors(model, like), class_map(model, like)
    if is_chain(model):
        states = draw_states(for_truth, prior, transition, like)
    else:
        prior += 0 if like.task_evidence is None else like.task_evidence
        states = jax.random.categorical(for_truth, prior, shape=(len(like.tasks),))
    truth = states
    if classes is not None:
        truth = jax.random.categorical(jax.random.fold_in(key, 2), jnp.log(classes[states]))
    if not is_density(model, like):
        answer = jax.random.categorical(for_answers, jnp.log(answer_chances(model, like, states)))
        return replace(like, answer=answer.astype(jnp.int32), value=None), truth
    if not hasattr(model.answers, "sample"):
        name = type(model.answers).__name__
        raise NotApplicableError(
            f"to draw numbers, {name} needs a method sample(key, data, states)"
        )
    value = model.answers.sample(for_answers, like, states)
    answer = jnp.abs(value[:, None] - jnp.asarray(like.classes, float)).argmin(axis=1)
    return replace(like, answer=answer.astype(jnp.int32), value=value), truth


@jit(static=("tasks", "labels_per_task", "skew"))
def _simulate(
    key: Array, params: Params, tasks: int, labels_per_task: int | None, skew: float
) -> tuple[Annotations, Array]:
    workers, classes = params.confusion.shape[:2]
    depth = workers if labels_per_task is None else labels_per_task
    if not 1 <= depth <= workers:
        raise InputError(f"labels_per_task must lie between 1 and the {workers} workers")
    for_truth, for_workers, for_answers = jax.random.split(key, 3)
    truth = jax.random.choice(for_truth, len(params.prior), (tasks,), p=params.prior)
    task = jnp.repeat(jnp.arange(tasks, dtype=jnp.int32), depth)
    if depth == workers:
        worker = jnp.tile(jnp.arange(workers, dtype=jnp.int32), tasks)
    else:
        worker = _assign(for_workers, tasks, workers, depth, skew).ravel()
    below = params.confusion.cumsum(axis=1)[worker, :-1, truth[task]]
    draw = jax.random.uniform(for_answers, (len(task), 1), below.dtype)
    answer = (draw >= below).sum(axis=1, dtype=jnp.int32)
    return unnamed((tasks, workers, classes), task, worker, answer), truth


def _assign(key: Array, tasks: int, workers: int, depth: int, skew: float) -> Array:
    """Draw `depth` different workers for each task, with no array of tasks by workers.

    Each worker holds a run of tickets. A drawn worker's run is cut out of that task's line.
    """
    activity = np.arange(1.0, workers + 1) ** -skew
    tickets = jnp.asarray(np.ceil(_TICKETS * activity / activity.sum()).clip(1), jnp.int32)
    ends = tickets.cumsum(dtype=jnp.int32)

    def draw(cuts: tuple[Array, ...], turn: Array) -> tuple[Array, ...]:
        place, length, drawn = cuts  # (tasks, depth) where runs were cut from the line as it is now
        left = ends[-1] - length.sum(axis=1, dtype=jnp.int32)
        # `randint` favours low numbers in a range this wide.
        share = jax.random.uniform(jax.random.fold_in(key, turn), (tasks,))
        ticket = jnp.minimum((share * left).astype(jnp.int32), left - 1)
        skipped = jnp.sum(length * (place <= ticket[:, None]), axis=1, dtype=jnp.int32)
        worker = jnp.searchsorted(ends, ticket + skipped, side="right").astype(jnp.int32)
        place -= tickets[worker, None] * (place > ticket[:, None])
        place = place.at[:, turn].set(ends[worker] - tickets[worker] - skipped)
        return place, length.at[:, turn].set(tickets[worker]), drawn.at[:, turn].set(worker)

    uncut = jnp.zeros((tasks, depth), jnp.int32)
    cuts: tuple[Array, ...] = uncut, uncut, uncut
    return scan(draw, cuts, jnp.arange(depth))[2]
