"""The core on whatever device JAX has, each job beside the same in a few lines of plain JAX."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxds
from experiments.benchmark import peers
from experiments.runner import Row
from jaxds import Annotations, Params

_CLASSES, _DEPTH = 4, 5
_STEPS = 20  # that a longer fit takes beyond a short one
_PLAIN_STEPS = 50  # plain JAX has no stopping rule, and differentiates through its steps

Job = Callable[[], Any]


def plain_em_step(params: Params, data: Annotations, weights: Any = 1.0) -> Params:
    logs = jnp.log(params.confusion)[data.worker, data.answer] * weights
    joint = jax.ops.segment_sum(logs, data.task, len(data.tasks)) + jnp.log(params.prior)
    beliefs = jax.nn.softmax(joint)
    counts = jnp.ones_like(params.confusion)
    counts = counts.at[data.worker, data.answer].add(beliefs[data.task] * weights)
    return Params(counts / counts.sum(axis=1, keepdims=True), beliefs.mean(axis=0))


def plain_kl_step(params: Params, pairs: jax.Array) -> Params:
    """`pairs` is the symmetric table of responses by responses."""
    rows = params.confusion.reshape(-1, _CLASSES)
    split = rows * params.prior * ((pairs / ((rows * params.prior) @ rows.T)) @ rows)
    counts = split.reshape(params.confusion.shape) + 1
    return Params(counts / counts.sum(axis=1, keepdims=True), split.sum(axis=0) / split.sum())


@jax.jit
def plain_pairs(data: Annotations) -> jax.Array:
    """For tasks that are equally deep, and whose rows lie together."""
    size = len(data.workers) * _CLASSES
    responses = (data.worker * _CLASSES + data.answer).reshape(-1, _DEPTH)
    first, second = np.triu_indices(_DEPTH, 1)
    table = jnp.zeros((size, size)).at[responses[:, first], responses[:, second]].add(1)
    return table + table.T


@jax.jit(static_argnums=0)
def plain_loop(step: Callable[..., Params], steps: int, start: Params, given: Any) -> Params:
    return jax.lax.fori_loop(0, steps, lambda _, params: step(params, given), start)


def device(quick: bool) -> Iterator[Row]:
    """In float32, once compiled, with 4 classes and 5 labels a task. A step has 1,000 workers and
    10 million labels on an accelerator, and 1 million on a CPU."""
    kind = jax.devices()[0].device_kind
    labels = 500 if quick else 10**6 if jax.default_backend() == "cpu" else 10**7
    with jax.enable_x64(False), jax.default_matmul_precision("highest"):
        for job, *both in _times(labels, quick):
            ours, plain = (1e3 * x for x in both)
            times = {"jaxds, ms": ours, "plain JAX, ms": plain, "times faster": plain / ours}
            yield {"device": kind, "job": job} | times


def _times(labels: int, quick: bool) -> Iterator[tuple[Any, ...]]:
    data, start = _simulate(labels, 8 if quick else 1000)
    moments, pairs = jax.device_put(jaxds.cooccurrence(data)), plain_pairs(data)
    yield (
        "a step of EM",
        _step(lambda n: jaxds.fit_em(data, start, tol=-1.0, max_steps=n)),
        _step(lambda n: plain_loop(plain_em_step, n, start, data)),
    )
    if quick:
        return
    yield (
        "a step of the KL fit",
        _step(lambda n: jaxds.fit_kl(moments, start, tol=-1.0, max_steps=n)),
        _step(lambda n: plain_loop(plain_kl_step, n, start, pairs)),
    )
    yield (
        "counting pairs, and the KL fit",
        _seconds(lambda: jaxds.fit_kl(jaxds.cooccurrence(data), start)),
        _seconds(lambda: plain_loop(plain_kl_step, _PLAIN_STEPS, start, plain_pairs(data))),
    )
    yield "a gradient through EM, of a tenth of the labels", *_gradients(labels // 10)
    yield "EM on 1,000 seeds of 1,000 labels", *_seeds(_em, _plain_em)
    yield "SPA and the KL fit on those seeds", *_seeds(_kl, _plain_kl)


def _gradients(labels: int) -> Iterator[float]:
    data, start = _simulate(labels, 100)

    def ours(weights: jax.Array) -> jax.Array:
        return jaxds.fit_em(data, start, weights).params.prior[0]

    def plain(weights: jax.Array) -> jax.Array:
        step = jax.checkpoint(lambda _, params: plain_em_step(params, data, weights[:, None]))
        return jax.lax.fori_loop(0, _PLAIN_STEPS, step, start).prior[0]

    for share in (ours, plain):
        yield _seconds(partial(jax.jit(jax.grad(share)), jnp.ones(labels)))


def _em(data: Annotations) -> Params:
    return jaxds.fit_em(data, jaxds.from_vote(data), max_steps=_PLAIN_STEPS).params


def _plain_em(data: Annotations) -> Params:
    return plain_loop(plain_em_step, _PLAIN_STEPS, jaxds.from_vote(data), data)


def _kl(data: Annotations) -> Params:
    moments = jaxds.cooccurrence(data)
    return jaxds.fit_kl(moments, jaxds.spa(moments), max_steps=_PLAIN_STEPS).params


def _plain_kl(data: Annotations) -> Params:
    return plain_loop(plain_kl_step, _PLAIN_STEPS, jaxds.from_vote(data), plain_pairs(data))


def _seeds(*fits: Callable[[Annotations], Params]) -> Iterator[float]:
    crowd = jaxds.random_params(jax.random.key(0), 10, _CLASSES)
    keys = jax.random.split(jax.random.key(1), 1000)
    batch = jax.vmap(lambda key: jaxds.simulate(key, crowd, 200, _DEPTH)[0])(keys)
    for fit in fits:
        yield _seconds(partial(jax.jit(jax.vmap(fit)), batch))


def _simulate(labels: int, workers: int) -> tuple[Annotations, Params]:
    crowd = jaxds.random_params(jax.random.key(0), workers, _CLASSES)
    data, _ = jaxds.simulate(jax.random.key(1), crowd, labels // _DEPTH, _DEPTH)
    return data, jaxds.from_vote(data)


def _seconds(job: Job) -> float:
    """The first of the calls compiles."""
    return peers.seconds(lambda: jax.block_until_ready(job()), 3)


def _step(fit: Callable[[int], Any]) -> float:
    steps = _STEPS if jax.default_backend() == "cpu" else 50 * _STEPS
    return (_seconds(lambda: fit(2 + steps)) - _seconds(lambda: fit(2))) / steps
