"""Models as a user would write them, with public names only, and labels to fit them to."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_sigmoid, log_softmax, sigmoid, softmax

import jaxds


def right_or_wrong(odds, data):
    classes = len(data.classes)
    right, wrong = log_sigmoid(odds), log_sigmoid(-odds) - np.log(classes - 1)
    return jnp.where(data.answer[:, None] == jnp.arange(classes), right[:, None], wrong[:, None])


class Drift(NamedTuple):
    skill: jax.Array  # (workers,)
    trend: jax.Array  # (workers,)

    def log_prob(self, data):
        time = data.label_covariates["time"]
        return right_or_wrong(self.skill[data.worker] + self.trend[data.worker] * time, data)


class GLAD(NamedTuple):
    ability: jax.Array  # (workers,)
    ease: jax.Array  # (tasks,)

    def log_prob(self, data):
        return right_or_wrong(self.ability[data.worker] * jnp.exp(self.ease[data.task]), data)

    def log_prior(self):
        return -jnp.sum((self.ability - 1) ** 2) / 2 - jnp.sum((self.ease / 0.3) ** 2) / 2


class MACE(NamedTuple):
    knows: jax.Array  # (workers,)
    habit: jax.Array  # (workers, answer)

    def confusion(self):
        knows, classes = sigmoid(self.knows)[:, None, None], self.habit.shape[1]
        return knows * jnp.eye(classes) + (1 - knows) * softmax(self.habit)[..., None]


class Regression(NamedTuple):
    weights: jax.Array  # (2, classes - 1) an intercept and a slope

    def log_prob(self, data):
        logits = self.weights[0] + data.task_covariates["size"][:, None] * self.weights[1]
        return log_softmax(jnp.pad(logits, ((0, 0), (1, 0))))


def design(tasks=400, workers=8, classes=3, depth=5, seed=0):
    """Who answers what, with a time for each label and a size for each task."""
    rng = np.random.default_rng(seed)
    worker = rng.random((tasks, workers)).argsort(axis=1)[:, :depth].ravel()
    task, names = np.arange(tasks).repeat(depth), (range(tasks), range(workers), range(classes))
    return jaxds.Annotations(
        task,
        worker,
        0 * task,
        None,
        *names,
        label_covariates={"time": rng.uniform(-1, 1, len(task))},
        task_covariates={"size": rng.normal(size=tasks)},
    )


def true_and_start(name, data):
    """A crowd to simulate from, and one that knows nothing of it."""
    rng, (tasks, workers, classes) = np.random.default_rng(1), data.shape
    skill, ones = rng.uniform(0.3, 1.5, workers), np.ones(workers)
    habit, weights = rng.normal(0, 0.5, (workers, classes)), rng.normal(0, 1, (2, classes - 1))
    mace, guess = MACE(skill - 0.5, habit - habit.mean(1, keepdims=True)), MACE(ones, 0 * habit)
    true, start = {
        "drift": ([Drift(skill, rng.normal(0, 0.7, workers))], [Drift(ones, 0 * ones)]),
        "glad": ([GLAD(skill, rng.normal(0, 0.3, tasks))], [GLAD(ones, np.zeros(tasks))]),
        "mace": ([mace], [guess]),
        "regression": ([mace, Regression(weights)], [guess, Regression(0 * weights)]),
    }[name]
    return jaxds.Crowd(*true), jaxds.Crowd(*start)


def case(name, seed=0, **sizes):
    """Simulated labels, their classes, and the two crowds."""
    true, start = true_and_start(name, like := design(**sizes))
    data, truth = jaxds.simulate(jax.random.key(seed), true, like=like)
    return replace(data, answer=np.asarray(data.answer)), np.asarray(truth), true, start
