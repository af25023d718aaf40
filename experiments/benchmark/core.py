"""The solvers and the gradient of the core, compiled, in this process."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxds
from experiments.benchmark import peers
from experiments.runner import Row

SOLVERS = ("multiplicative", "mirror", "optax")


def seconds(function: Callable[[], Any]) -> float:
    return peers.seconds(lambda: jax.block_until_ready(function()), 6)


def solvers(quick: bool) -> Iterator[Row]:
    """The three solvers of the KL fit, compiled, on every crowd set."""
    for name in jaxds.datasets.CROWD[: 1 if quick else None]:
        data, truth = jaxds.datasets.load(name)
        moments = jaxds.cooccurrence(data)
        start = jaxds.spa(moments)
        for solver in SOLVERS[: 1 if quick else None]:
            fit = partial(jaxds.fit_kl, moments, start, solver=solver, tol=1e-9)
            found = fit()
            wrong = np.asarray(jaxds.map_labels(found.params, data)) != truth
            yield {
                "set": name,
                "solver": solver,
                "error, %": 100 * wrong[truth >= 0].mean(),
                "steps": int(found.steps),
                "converged": bool(found.converged),
                "ms": 1e3 * seconds(fit),
            }
        jax.clear_caches()


def gradient(quick: bool) -> Iterator[Row]:
    """From label weights to a scalar of the posterior: the value alone, and with its gradient."""
    data = jaxds.datasets.load("bluebird" if quick else "trec").data
    ones = jnp.ones(len(data))

    def scalar(fit: str, options: dict[str, Any], weights: jax.Array) -> jax.Array:
        if fit == "KL":
            moments = jaxds.cooccurrence(data, weights)
            found = jaxds.fit_kl(moments, jaxds.spa(moments), **options)
        else:
            found = jaxds.fit_em(data, jaxds.from_vote(data, weights), weights, **options)
        return jnp.mean(jaxds.posterior(found.params, data)[:, 0] ** 2)

    # No residual is below a negative tolerance, so such a fit takes all its steps.
    ways: dict[str, dict[str, Any]] = {
        "implicit, to convergence": {},
        "implicit, 1,000 steps": {"tol": -1.0, "max_steps": 1000},
        "unrolled, 100 steps": {"unroll": 100},
        "unrolled, 1,000 steps": {"unroll": 1000},
    }
    cases = [*(("KL", way) for way in ways), ("EM", "implicit, to convergence")]
    for fit, way in cases[: 1 if quick else None]:
        function = partial(scalar, fit, ways[way])
        value, both = (
            jax.jit(f).lower(ones).compile() for f in (function, jax.value_and_grad(function))
        )
        alone, together = seconds(partial(value, ones)), seconds(partial(both, ones))
        memory: Any = both.memory_analysis()
        yield {
            "fit": fit,
            "derivative": way,
            "value, ms": 1e3 * alone,
            "with gradient, ms": 1e3 * together,
            "ratio": together / alone,
            "scratch MB": memory.temp_size_in_bytes / 2**20,
        }
