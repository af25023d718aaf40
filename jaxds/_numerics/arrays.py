"""Array operations that stay finite at zero, in the forms that run fastest on each backend."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import permutations
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from jaxds._numerics import backend
from jaxds._numerics.backend import Array, ArrayLike, add_up, is_numpy, load_jax, scan, tree_map, xp
from jaxds._numerics.machine import map_in_threads

Carry = TypeVar("Carry")

# Our indices are valid by construction, and checking each one slows the inner loops.
_TRUSTED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
# Floats in one chunk's widest intermediate: it stays in cache, and the loop costs little.
_CHUNK = 2**16
NUMPY_CHUNK = 2**20  # NumPy copies the sums at every chunk
_DEVICE_CHUNK = 2**28  # an accelerator is starved by small steps, so only its memory sets a limit
_LONG = 2**20  # entries from which an array is worth sharing among the cores
_SHARES = 8
# Up to this width a row's sum is written out, so that it fuses with its neighbours.
_UNROLLED = 12
# Up to here trying every order compiles and runs faster than the Hungarian algorithm.
_ENUMERATED = 5
# The share of a matrix's entries from which dense products beat gathering the entries one by one.
_DENSE_IN_NUMPY, _DENSE_IN_JAX = 0.1, 0.12


def safe_log(x: ArrayLike) -> Array:
    """The logarithm, floored so that neither it nor its derivative is infinite at zero."""
    values = xp.asarray(x)
    return xp.log(xp.maximum(values, smallest(values)))


def smallest(x: Array) -> float:
    """The smallest value of this dtype that may be squared or inverted."""
    return float(xp.finfo(x.dtype).tiny) ** 0.5


def divide(numerator: Array, denominator: Array) -> Array:
    """Divide, with zero for the result and its derivative where the denominator is not positive."""
    positive = denominator > 0
    return xp.where(positive, numerator / xp.where(positive, denominator, 1), 0)


def one_hot(index: ArrayLike, size: int, dtype: Any) -> Array:
    """A row for each index, which is all zeros for -1."""
    return (xp.asarray(index)[..., None] == xp.arange(size)).astype(dtype)


def matmul(a: Array, b: Array) -> Array:
    """`a @ b`, without the rounding that accelerators apply by default."""
    if not is_numpy():
        return xp.matmul(a, b, precision="highest")
    # NumPy's `@` holds Python's lock when its result is small, however long the sums are.
    return a.dot(b) if max(a.ndim, b.ndim) <= 2 else a @ b


def transposed_product(wide: Array, narrow: Array) -> Array:
    """`wide.T @ narrow`. XLA's product of a transposed matrix takes twice as long as this."""
    if sparse.issparse(wide):
        return wide.T @ narrow
    return opaque(matmul(opaque(narrow.T), wide)).T


def solve_positive(matrix: Array, target: Array) -> Array:
    """Solve a small positive definite system. In XLA, elimination is one kernel and LU seven."""
    if is_numpy():
        return xp.linalg.solve(matrix, target)

    def eliminate(k: Array, rows: Array) -> Array:
        pivot = rows[k] / rows[k, k]
        return xp.where(xp.arange(len(rows))[:, None] == k, pivot, rows - rows[:, k, None] * pivot)

    rows = xp.column_stack([matrix, target])
    return load_jax().lax.fori_loop(0, len(matrix), eliminate, rows)[:, -1]


def prefers_dense(filled: float) -> bool:
    """Whether a matrix with this share of non-zero entries is faster to use as a dense one."""
    return filled >= (_DENSE_IN_NUMPY if is_numpy() else _DENSE_IN_JAX)


def opaque(tree: Carry) -> Carry:
    """Hide values from the compiler, which takes minutes to fold sums over closed-over data."""
    return tree if is_numpy() else load_jax().lax.optimization_barrier(tree)


def pack(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    """One int64 for two indices: their product overflows 32 bits on ordinary jobs."""
    keys = np.left_shift(np.asarray(high), 32, dtype=np.int64)
    keys |= np.asarray(low)
    return keys


def stable_order(index: np.ndarray) -> np.ndarray:
    """A stable argsort. Sorting packed values is several times faster than `np.argsort`."""
    keys = pack(index, np.arange(len(index), dtype=np.int32))
    return sort_in_place(keys).astype(np.int32)  # which keeps the low bits


def lowest(values: np.ndarray, most: int) -> np.ndarray:
    """The start of a stable argsort, without sorting the rest."""
    if (values[1:] >= values[:-1]).all():
        return np.arange(min(most, len(values)))
    if len(values) <= most:
        return np.argsort(values, kind="stable")
    near = np.flatnonzero(values <= np.partition(values, most - 1)[most - 1])
    return near[np.argsort(values[near], kind="stable")[:most]]


def sort_in_place(keys: np.ndarray) -> np.ndarray:
    """`np.sort` without its copy, for an array that was made to be sorted."""
    keys.sort()
    return keys


def count_each(index: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
    """`np.bincount` of numbers below `size`, without its copy of all of them in 64 bits."""
    step = max(_LONG // 4, 4 * size)

    def count(first: int) -> np.ndarray:
        part = slice(first, first + step)
        return np.bincount(index[part], None if weights is None else weights[part], size)

    return add_up(map_in_threads(count, range(0, max(len(index), 1), step)))


def by_rows(function: Callable[..., Any], *columns: Any) -> Any:
    """`function(*columns)`, where each row of the result comes from the same row of the columns.

    NumPy takes long columns in parts, so that all cores work and intermediates stay in the cache.
    """
    if len(columns[0]) < _LONG or not all(isinstance(x, np.ndarray) for x in columns):
        return function(*columns)
    step, like = _LONG // 8, function(*(x[:1] for x in columns))
    result = np.empty((len(columns[0]), *like.shape[1:]), like.dtype)

    def fill(first: int) -> None:
        result[first : first + step] = function(*(x[first : first + step] for x in columns))

    list(map_in_threads(fill, range(0, len(result), step)))
    return result


def look_up(table: Any, index: Any) -> Any:
    """`table[index]` in NumPy, without its copy of the whole index in 64 bits."""
    take = partial(table.take, axis=0)
    return by_rows(take, index) if np.ndim(index) == 1 else take(index)


def step_floats() -> int:
    """The floats in the widest array of one step of a compiled loop."""
    return _CHUNK if is_numpy() or load_jax().default_backend() == "cpu" else _DEVICE_CHUNK


def block_floats() -> float:
    """The floats that a block of work should make. JAX takes all of it at once."""
    return NUMPY_CHUNK if is_numpy() else np.inf


def even_draws(size: int) -> np.ndarray:
    """A low-discrepancy sequence in [0, 1), for taking an evenly spread sample without a seed.

    It steps by the golden ratio, so unlike every n-th task it cannot follow a period in the data.
    """
    steps = np.arange(size) * 0.6180339887
    return steps - np.floor(steps)


def at_least(table: Array, rows: Array) -> Array:
    """So many first rows, or in JAX all of them, as a shape cannot depend on a value there."""
    return table[:rows] if is_numpy() else table


def take_rows(table: Array, rows: Array) -> Array:
    """`table[rows]`."""
    return look_up(table, rows) if is_numpy() else xp.asarray(table).at[rows].get(**_TRUSTED)


def add_rows(table: Array, rows: Array, terms: Array) -> Array:
    """`table[rows] += terms`, where rows may repeat."""
    if not is_numpy():
        return table.at[opaque(rows)].add(terms, **_TRUSTED)
    if table.ndim == 1:
        return table + np.bincount(rows, terms, len(table))
    places = np.ones(len(rows)), rows, np.arange(len(rows) + 1, dtype=rows.dtype)
    return table + sparse.csc_array(places, (len(table), len(rows))) @ terms


def max_rows(table: Array, rows: Array, terms: Array) -> Array:
    """Raise each of `table[rows]` to its terms."""
    if not is_numpy():
        return table.at[rows].max(terms, **_TRUSTED)
    np.maximum.at(raised := np.array(table), rows, terms)
    return raised  # type: ignore[return-value]


def put(table: Array, index: Any, values: ArrayLike) -> Array:
    """`table[index] = values`. Use only the result: NumPy writes into `table` itself."""
    if not is_numpy():
        return table.at[index].set(values)
    table[index] = values
    return table


def sparse_product(
    size: int, rows: Array, columns: Array, entries: Array | None, table: Array
) -> Array:
    """`S @ table`, where S has `size` rows and these entries; None stands for ones."""
    if is_numpy():
        values = np.ones(len(rows)) if entries is None else entries
        product = sparse.coo_array((values, (rows, columns)), (size, len(table))) @ table
        return product.reshape(size, table.shape[1])
    terms = take_rows(table, columns)
    terms = terms if entries is None else terms * entries[:, None]
    return add_rows(xp.zeros((size, table.shape[1]), table.dtype), rows, terms)


def row_sums(table: Array) -> Array:
    """`table.sum(axis=1)`."""
    if is_numpy():
        return table @ np.ones(table.shape[1], np.result_type(table, np.float32))
    return reduce(xp.add, _columns(table)) if table.shape[1] <= _UNROLLED else table.sum(axis=1)


def axis_sums(x: Array, axis: int) -> Array:
    """Sums that broadcast against `x`. NumPy sums and broadcasts a middle axis slowly."""
    if is_numpy() and x.ndim > 2 and axis == -2:
        return np.einsum("...jk->...k", x)[..., None, :].repeat(x.shape[axis], axis)
    return x.sum(axis, keepdims=True)


def by_columns(x: Any) -> Any:
    """The same array, stored so that NumPy's inner loops run along its long first axis."""
    return np.asfortranarray(x) if is_numpy() and x.shape[-1] <= _UNROLLED else x


def middle_dots(a: Array, b: Array) -> Array:
    """`(a * b).sum(axis=1)` of arrays with three axes."""
    if is_numpy() or a.shape[1] > _UNROLLED:
        return xp.einsum("mia,mia->ma", a, b)
    return reduce(xp.add, map(xp.multiply, _columns(a), _columns(b)))


def row_peaks(table: Array) -> Array:
    """`table.max(axis=1)`."""
    larger = np.maximum if isinstance(table, np.ndarray) else xp.maximum
    return reduce(larger, _columns(table)) if table.shape[1] <= _UNROLLED else table.max(axis=1)


def _columns(table: Array) -> list[Array]:
    return [table[:, k] for k in range(table.shape[1])]


def best_order(score: Array) -> Array:
    """For each square matrix of a batch, the row for each column that makes the sum largest."""
    classes = score.shape[-1]
    score = backend.stop_gradient(score)
    if classes <= _ENUMERATED:
        orders = xp.array(list(permutations(range(classes))))
        totals = reduce(xp.add, (score[..., k][:, orders[:, k]] for k in range(classes)))
        return orders[totals.argmax(axis=1)]
    if is_numpy():
        from scipy.optimize import linear_sum_assignment

        return xp.array([linear_sum_assignment(x.T, maximize=True)[1] for x in score])
    from optax.assignment import hungarian_algorithm

    picks, places = load_jax().vmap(hungarian_algorithm)(-score)
    return xp.put_along_axis(xp.zeros_like(picks), places, picks, axis=1, inplace=False)


def sum_steps(step: Callable[[Carry, Any], Carry], zeros: Carry, items: tuple[Any, ...]) -> Carry:
    """`scan`, for a step that only adds to its state. NumPy shares the items among threads."""
    if not is_numpy() or len(items[0]) < _SHARES:
        return scan(step, zeros, items)

    def add_share(first: int) -> Carry:
        return scan(step, tree_map(np.array, zeros), tuple(x[first::_SHARES] for x in items))

    return add_up(map_in_threads(add_share, range(_SHARES)))


def fold(step: Callable[..., Carry], zeros: Carry, columns: tuple[Array, ...], width: int) -> Carry:
    """Add up by `sums = step(sums, *chunk)` over chunks of equally long arrays, padded with zeros.

    `width` is the number of floats that `step` makes of one entry. No array of the full length
    times that width ever exists.
    """
    length = len(columns[0])
    count = -(-length * width // (NUMPY_CHUNK if is_numpy() else step_floats()))
    if count <= 1:
        return step(zeros, *columns)
    size = -(-length // count)
    chunks = tuple(xp.pad(x, (0, count * size - length)).reshape(count, size) for x in columns)
    return sum_steps(lambda sums, chunk: step(sums, *chunk), zeros, chunks)
