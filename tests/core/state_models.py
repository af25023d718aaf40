"""Models with hidden states, written as a user would write them, with their true parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm

import jaxds

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(11)
POINTS = np.linspace(-4, 4, 33)


def binary(positive):
    return jnp.stack([1 - positive, positive], axis=1)


class Probit(NamedTuple):
    cut: jax.Array  # (tests, 2)
    loading: jax.Array  # (2,)

    def confusion(self):
        z = self.cut[..., None] + self.loading[:, None] * NODES
        return binary(norm.cdf(z).reshape(len(z), -1))


class Diseased(NamedTuple):
    logit: jax.Array

    def log_prob(self, data):
        shares = jax.nn.log_sigmoid(jnp.array([-1, 1]) * self.logit)
        return (shares[:, None] + np.log(WEIGHTS / WEIGHTS.sum())).ravel()

    def classes(self):
        return jnp.eye(2).repeat(len(NODES), axis=0)


class Items(NamedTuple):
    odds: jax.Array  # (items, answers - 1, states)

    def confusion(self):
        return jax.nn.softmax(jnp.pad(self.odds, ((0, 0), (1, 0), (0, 0))), axis=1)


class Sticky(NamedTuple):
    stay: jax.Array  # (2,) logits

    def log_prob(self, data):
        return jnp.log(jnp.ones(2) / 2)

    def log_transition(self):
        return jax.nn.log_sigmoid(self.stay[:, None] * (2 * jnp.eye(2) - 1))


class Noisy(NamedTuple):
    bias: jax.Array
    log_sd: jax.Array

    def log_prob(self, data):
        bias, sd = self.bias[data.worker, None], jnp.exp(self.log_sd)[data.worker, None]
        return norm.logpdf(data.value[:, None], POINTS + bias, sd)

    def sample(self, key, data, states):
        noise = jnp.exp(self.log_sd)[data.worker] * jax.random.normal(key, (len(data),))
        return jnp.asarray(POINTS)[states[data.task]] + self.bias[data.worker] + noise


class Standard(NamedTuple):
    def log_prob(self, data):
        return jax.nn.log_softmax(-(POINTS**2) / 2)


class Varying(NamedTuple):
    mean: jax.Array
    log_sd: jax.Array
    skill: jax.Array
    hyper = ("log_sd",)

    def confusion(self):
        return binary(jax.nn.sigmoid(self.skill[:, None] * jnp.array([-1, 1])))

    def log_prior(self):
        return norm.logpdf(self.skill, self.mean, jnp.exp(self.log_sd)).sum()


class Populations(NamedTuple):
    logits: jax.Array

    def log_prob(self, data):
        logit = self.logits[data.task_covariates["site"].astype(int)]
        return jax.nn.log_sigmoid(logit[:, None] * jnp.array([-1, 1]))


def design(tasks, workers, classes=2, **reading):
    """Every worker answers every task, in 4 nights and at 2 sites."""
    task, worker = np.divmod(np.arange(tasks * workers), workers)
    columns = {"task": task, "worker": worker, "label": (task + worker) % classes}
    columns |= {"night": task % 4, "epoch": task // 4, "site": task % 2}
    return jaxds.read(columns, task="task", worker="worker", label="label", **reading)


def tests_of(workers):
    return Items(
        jnp.stack([jnp.linspace(-2, -1, workers), jnp.linspace(1, 2, workers)], 1)[:, None]
    )


def case(name):
    """A true crowd, and labels whose layout it is simulated on."""
    if name == "random effect":
        cut = jnp.stack([jnp.linspace(-2, -1.4, 7), jnp.linspace(1, 1.8, 7)], axis=1)
        crowd = jaxds.Crowd(Probit(cut, jnp.array([0.5, 0.6])), Diseased(jnp.array(-0.4)))
        return crowd, design(4000, 7)
    if name == "latent classes":
        odds = np.random.default_rng(0).normal(0, 0.4, (5, 3, 2)) + np.array([-1, 1])
        return jaxds.Crowd(Items(jnp.array(odds)), jaxds.parts.Shares(jnp.ones(1), 0.0)), design(
            1500, 5, 4
        )
    if name == "chain":
        crowd = jaxds.Crowd(tests_of(3), Sticky(jnp.array([2.0, 1.5])))
        return crowd, design(1200, 3, sequence="night", position="epoch")
    answers = Noisy(jnp.linspace(-1, 1, 4), jnp.linspace(-0.7, 0, 4))
    return jaxds.Crowd(answers, Standard()), design(500, 4, 3, numeric=True)
