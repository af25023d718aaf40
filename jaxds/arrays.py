"""Array operations that stay finite at zero, and the forms that XLA runs fastest on a CPU."""

from collections.abc import Callable
from functools import reduce
from itertools import permutations
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

Carry = TypeVar("Carry")

# Our indices are valid by construction, and checking each one slows the inner loops.
_TRUSTED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
# Floats in one chunk's widest intermediate: it stays in cache, and the loop costs little.
_CHUNK = 2**16
# Up to this width a row's sum is written out, so that it fuses with its neighbours.
_UNROLLED = 12
# Up to here trying every order compiles and runs faster than the Hungarian algorithm.
_ENUMERATED = 5


def safe_log(x: ArrayLike) -> Array:
    """The logarithm, floored so that neither it nor its derivative is infinite at zero."""
    x = jnp.asarray(x)
    return jnp.log(jnp.maximum(x, smallest(x)))


def smallest(x: Array) -> float:
    """The smallest value of this dtype that may be squared or inverted."""
    return float(jnp.finfo(x.dtype).tiny) ** 0.5


def divide(numerator: Array, denominator: Array) -> Array:
    """Divide, with zero for the result and its derivative where the denominator is not positive."""
    positive = denominator > 0
    return jnp.where(positive, numerator / jnp.where(positive, denominator, 1), 0)


def is_traced(*arrays: object) -> bool:
    """Whether any of these has no concrete value, being an argument of a transformation."""
    return any(isinstance(array, jax.core.Tracer) for array in arrays)


def opaque(tree: Carry) -> Carry:
    """Hide values from the compiler, which takes minutes to fold sums over closed-over data."""
    return jax.lax.optimization_barrier(tree)


def pack(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """One int64 for two indices: their product overflows 32 bits on ordinary jobs."""
    return np.asarray(high, np.int64) << 32 | np.asarray(low)


def stable_order(index: np.ndarray) -> np.ndarray:
    """A stable argsort. Sorting packed values is several times faster than `np.argsort`."""
    return np.sort(pack(index, np.arange(len(index)))) & 0xFFFFFFFF


def take_rows(table: Array, rows: Array) -> Array:
    """`table[rows]`."""
    return table.at[rows].get(**_TRUSTED)


def add_rows(table: Array, rows: Array, terms: Array) -> Array:
    """`table[rows] += terms`, where rows may repeat."""
    return table.at[opaque(rows)].add(terms, **_TRUSTED)


def row_sums(table: Array) -> Array:
    """`table.sum(axis=1)`."""
    return reduce(jnp.add, _columns(table)) if table.shape[1] <= _UNROLLED else table.sum(axis=1)


def row_peaks(table: Array) -> Array:
    """`table.max(axis=1)`."""
    return (
        reduce(jnp.maximum, _columns(table)) if table.shape[1] <= _UNROLLED else table.max(axis=1)
    )


def _columns(table: Array) -> list[Array]:
    return [table[:, k] for k in range(table.shape[1])]


def best_order(score: Array) -> Array:
    """For each square matrix of a batch, the row for each column that makes the sum largest."""
    classes = score.shape[-1]
    score = jax.lax.stop_gradient(score)
    if classes <= _ENUMERATED:
        orders = jnp.array(list(permutations(range(classes))))
        order = orders[score[:, orders, jnp.arange(classes)].sum(axis=2).argmax(axis=1)]
    else:
        from optax.assignment import hungarian_algorithm

        picks, places = jax.vmap(hungarian_algorithm)(-score)
        order = jnp.put_along_axis(jnp.zeros_like(picks), places, picks, axis=1, inplace=False)
    return order


def fold(step: Callable[..., Carry], carry: Carry, columns: tuple[Array, ...], width: int) -> Carry:
    """Run `carry = step(carry, *chunk)` over chunks of equally long arrays, padded with zeros.

    `width` is the number of floats that `step` makes of one entry. No array of the full length
    times that width ever exists.
    """
    length = len(columns[0])
    count = -(-length * width // _CHUNK)
    if count <= 1:
        return step(carry, *columns)
    size = -(-length // count)
    chunks = [jnp.pad(x, (0, count * size - length)).reshape(count, size) for x in columns]
    return jax.lax.scan(lambda carry, chunk: (step(carry, *chunk), None), carry, chunks)[0]
