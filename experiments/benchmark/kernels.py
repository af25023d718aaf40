"""Each fast form of the E-step against the general one. This alone looks inside the package."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

import jaxds
from experiments.benchmark.core import seconds
from experiments.runner import Row
from jaxds._numerics.arrays import safe_log
from jaxds._numerics.backend import jit, on_jax, on_numpy_alone, repeat
from jaxds.data import Annotations
from jaxds.kernels.expectation import Tiles, label_statistics, tile
from jaxds.model.crowd import expected_counts
from jaxds.model.params import Params, Weights, normalise
from jaxds.solve.loop import Statistics

_STEPS = 20
# The backend, the number of workers, and whether the labels have weights.
_CASES = {
    "NumPy, sparse products": (on_numpy_alone, 1000, False),
    "NumPy, identical tasks merged": (on_numpy_alone, 5, False),
    "JAX, tiles": (on_jax, 1000, True),
    "JAX, tiles and products": (on_jax, 1000, False),
}


def e_steps(quick: bool) -> Iterator[Row]:
    """One E-step on a million labels, with 4 classes and 5 labels a task."""
    for name, (backend, workers, weighted) in _CASES.items():
        params = jaxds.random_params(jax.random.key(0), workers, 4)
        data, _ = jaxds.simulate(jax.random.key(1), params, 200 if quick else 200_000, 5)
        data, params = jax.tree.map(np.asarray, (data, params))
        weights = np.ones(len(data)) if weighted else None
        with backend():
            general, fast = (
                1e3 * seconds(partial(_steps, params, data, tiles, weights)) / _STEPS
                for tiles in (None, tile(data))
            )
        yield {"form": name, "general, ms": general, "ms": fast, "times faster": general / fast}


@jit
def _steps(params: Params, data: Annotations, tiles: Tiles | None, weights: Weights) -> Params:
    expect: Statistics = lambda x: expected_counts(data, weights, None, safe_log(x[0]), x[1])  # noqa: E731
    if tiles is not None:
        expect = label_statistics(data, tiles, weights, None, np.float64)
    return repeat(lambda params: normalise(expect(params)[1]), params, _STEPS)
