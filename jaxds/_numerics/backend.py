"""One source for the estimators, run by JAX or, inside `on_numpy()`, by NumPy.

Compiling a fit takes seconds, and most fits are over in a fraction of one. So the shell runs them
eagerly in NumPy, and compiles only loops over large arrays. Called directly, the core is JAX.

The backend is chosen where a user's call enters. Further in, NumPy reaches JAX only through a
function that `jit` compiles, and through `vjp`. Only this folder and `kernels` may ask which
backend is running.
"""

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, cached_property, partial, reduce, wraps
from importlib import import_module
from itertools import islice
from operator import add
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, cast, overload

import numpy as np

if TYPE_CHECKING:
    from jax import Array as Array
    from jax.typing import ArrayLike as ArrayLike
    from jax.typing import DTypeLike as DTypeLike
else:  # importing JAX takes longer than a small fit
    Array = ArrayLike = DTypeLike = Any

Function = TypeVar("Function", bound=Callable[..., Any])
State = TypeVar("State")

Test = Callable[..., bool]

_LOOKED_AT = 32
_numpy = ContextVar("numpy", default=False)
_may_compile = ContextVar("may_compile", default=True)
_pytrees: list[type] = []
_deferred = False


def is_numpy() -> bool:
    """Whether NumPy is running this code."""
    return _numpy.get()


@contextmanager
def on_numpy() -> Iterator[None]:
    """Run the core in NumPy, in float64, but compile the loops that `jit` is told are large."""
    # A user's model may call JAX itself, which would round to float32.
    double = load_jax().enable_x64(True) if "jax" in sys.modules else nullcontext()
    with _setting(_numpy, True), np.errstate(all="ignore"), double:
        yield


@contextmanager
def on_numpy_alone() -> Iterator[None]:
    """Run the core in NumPy, in float64, and compile nothing."""
    with on_numpy(), _setting(_may_compile, False):
        yield


@contextmanager
def on_jax(double: bool = True) -> Iterator[None]:
    """Run the core in JAX, by default in float64."""
    with _setting(_numpy, False), load_jax().enable_x64(double), precise():
        yield


class Shell:
    """A base for objects that users hold. Their public methods and attributes run in NumPy."""

    def __init_subclass__(cls) -> None:
        enter: Any = on_numpy()
        for name, member in vars(cls).items():
            if isinstance(member, cached_property):
                member.func = enter(member.func)
            elif isinstance(member, classmethod):
                setattr(cls, name, classmethod(enter(member.__func__)))
            elif inspect.isfunction(member) and not name.startswith("_"):
                setattr(cls, name, enter(member))


@contextmanager
def precise() -> Iterator[None]:
    """Trace products in full precision. A GPU would round those of float32 to three digits."""
    with nullcontext() if is_numpy() else load_jax().default_matmul_precision("highest"):
        yield


@contextmanager
def _setting(variable: ContextVar[bool], value: bool) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def load_jax() -> ModuleType:
    """Import JAX, and introduce our classes to it."""
    import jax

    while _pytrees:
        jax.tree_util.register_pytree_node_class(_pytrees.pop())
    return jax


def pytree(cls: type[State]) -> type[State]:
    """Register a class with JAX, at once unless `defer_jax` was called."""
    _pytrees.append(cls)
    if not _deferred:
        load_jax()
    return cls


def defer_jax() -> None:
    """Promise to reach JAX through `on_jax` alone, so that it need not be imported before."""
    global _deferred
    _deferred = True


class _Either:
    """A module of JAX, or under NumPy its counterpart. Each is imported when first used."""

    def __init__(self, jax: str, numpy: str) -> None:
        self._names = jax, numpy

    def __getattr__(self, name: str) -> Any:
        module = self._names[_numpy.get()]
        return getattr(sys.modules.get(module) or import_module(module), name)


if TYPE_CHECKING:
    import jax.numpy as jnp
    import jax.numpy as xp
    from jax.scipy import special
else:
    xp = _Either("jax.numpy", "numpy")
    jnp = _Either("jax.numpy", "jax.numpy")  # for the reference steps, which only JAX runs
    special = _Either("jax.scipy.special", "scipy.special")


@overload
def jit(function: Function, /) -> Function: ...
@overload
def jit(
    *, when: Test = ..., unless: Test = ..., static: tuple[str, ...] = ...
) -> Callable[[Function], Function]: ...
def jit(
    function: Any = None,
    /,
    *,
    when: Test = lambda *_: False,
    unless: Test = lambda *_, **__: False,
    static: tuple[str, ...] = (),
) -> Any:
    """`jax.jit`, `unless` that holds of the arguments. Under NumPy it compiles only `when`."""
    wrap = partial(_jit, when=when, unless=unless, static=static)
    return wrap if function is None else wrap(function)


def always(*_: Any) -> bool:
    """For `jit`: the function needs JAX, as for a derivative, whatever the size of the job."""
    return True


def _jit(function: Function, when: Test, unless: Test, static: tuple[str, ...]) -> Function:
    compiled = cache(lambda: load_jax().jit(function, static_argnames=static))

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        if unless(*args, **kwargs):
            return function(*args, **kwargs)
        if not is_numpy():
            return _run_compiled(compiled(), static, args, kwargs)
        if not (_may_compile.get() and when(*args)):
            return function(*args, **kwargs)
        with on_jax():
            return load_jax().tree.map(np.asarray, _run_compiled(compiled(), static, args, kwargs))

    return cast(Function, run)


@precise()
def _run_compiled(compiled: Any, static: tuple[str, ...], args: Any, kwargs: Any) -> Any:
    sharding = load_jax().sharding
    if not (axes := sharding.get_abstract_mesh().explicit_axes):
        return compiled(*args, **kwargs)
    # Our indexing names no shardings, so the compiler chooses them. `vmap` keeps its own axis.
    given = inspect.signature(compiled).bind(*args, **kwargs).arguments
    settings = {name: given.pop(name) for name in static if name in given}
    run = lambda arrays: compiled(**arrays, **settings)  # noqa: E731
    return sharding.auto_axes(run, axes=axes, out_sharding=sharding.PartitionSpec())(given)


def tree_map(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`jax.tree.map` for arrays in tuples, named or not, and dictionaries."""
    if isinstance(tree, dict):
        return {key: tree_map(function, x, *(o[key] for o in others)) for key, x in tree.items()}
    if isinstance(tree, tuple):
        parts = map(partial(tree_map, function), tree, *others)
        return tree._make(parts) if hasattr(tree, "_make") else tuple(parts)
    return None if tree is None else function(tree, *others)


def add_up(terms: Iterable[State]) -> State:
    """The sum of arrays, or of tuples of them, in the order of the terms."""
    return reduce(partial(tree_map, add), terms)


def while_loop(
    going: Callable[[State], Any], step: Callable[[State], State], state: State
) -> State:
    """`jax.lax.while_loop`."""
    if not is_numpy():
        return load_jax().lax.while_loop(going, step, _varying(step, state))
    while going(state):
        state = step(state)
    return state


def scan(step: Callable[[State, Any], State], state: State, items: Any) -> State:
    """The last state of `jax.lax.scan`."""
    if not is_numpy():
        state = _varying(lambda state: step(state, tree_map(lambda x: x[0], items)), state)
        return load_jax().lax.scan(lambda state, x: (step(state, x), None), state, items)[0]
    for at in range(len(items[0] if isinstance(items, tuple) else items)):
        state = step(state, tree_map(lambda x, at=at: x[at], items))
    return state


def _varying(step: Callable[[State], State], state: State) -> State:
    """Under `shard_map`, a loop's start must be typed as varying between devices as its end is."""
    jax = load_jax()

    def missing(x: Any, end: Any) -> tuple[str, ...]:
        return tuple(jax.typeof(end).mat.varying - jax.typeof(x).mat.varying)

    while jax.sharding.get_abstract_mesh().manual_axes:
        starts, structure = jax.tree.flatten(state)
        axes = list(map(missing, starts, jax.tree.leaves(jax.eval_shape(step, state))))
        if not any(axes):
            break
        state = structure.unflatten(map(partial(jax.lax.pcast, to="varying"), starts, axes))
    return state


def in_turn(function: Function, *, is_constant: bool = False) -> Function:
    """Under `vmap` on a CPU, run the cases one after another. Use it inside `jit`.

    Each then stays in the cache, and its loops end when it is done, not when the slowest is.
    JAX cannot differentiate that in reverse, so a derivative takes all cases at once. A result
    that `is_constant` has no derivative.
    """

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        return _run_in_turn(partial(function, *args, **kwargs), is_constant)

    return cast(Function, run)


def _run_in_turn(compute: Callable[[], State], is_constant: bool) -> State:
    if is_numpy() or (jax := load_jax()).default_backend() != "cpu":
        return compute()
    if not jax.sharding.get_abstract_mesh().empty:
        return compute()
    traced, shapes = jax.make_jaxpr(compute, return_shape=True)()
    at_once = partial(jax.core.eval_jaxpr, traced.jaxpr)

    def derivative(primals: tuple[Any], tangents: tuple[Any]) -> Any:
        zero = jax.custom_derivatives.SymbolicZero
        moves = {at: x for at, x in enumerate(tangents[0]) if not isinstance(x, zero)}
        given = dict(enumerate(primals[0]))
        moving = {at: given[at] for at in moves}
        return jax.jvp(lambda x: at_once([*(given | x).values()]), [moving], [moves])

    run = jax.custom_jvp(lambda inputs: jax.custom_batching.sequential_vmap(at_once)(inputs))
    run.defjvp(derivative, symbolic_zeros=True)
    results = run(stop_gradient(traced.consts) if is_constant else traced.consts)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def checkpoint(function: Function) -> Function:
    """`jax.checkpoint`: a derivative computes the function again, and stores only its inputs."""

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        return (function if is_numpy() else load_jax().checkpoint(function))(*args, **kwargs)

    return cast(Function, run)


def repeat(step: Callable[[State], State], state: State, times: int) -> State:
    """Take so many steps. A derivative recomputes each, and stores only the states."""
    return scan(lambda state, _: checkpoint(step)(state), state, np.arange(times))


def choose(condition: Array, chosen: State, otherwise: State) -> State:
    """`xp.where` on whole pytrees, with one condition for all."""
    if is_numpy():
        return chosen if condition else otherwise
    return tree_map(lambda a, b: xp.where(condition, a, b), chosen, otherwise)


def with_derivative(value: State, attach: Callable[[State], State]) -> State:
    """`attach(value)`, which has the same value and a derivative. NumPy has no use for one."""
    return value if is_numpy() else attach(value)


def vjp(function: Callable[[Array], State], point: Array) -> tuple[State, Callable[[State], Array]]:
    """`jax.vjp` of one array. NumPy has none, and borrows JAX's."""
    borrowed = is_numpy()
    setting = on_jax if borrowed else nullcontext
    with setting():
        value, pull = load_jax().vjp(function, point)

    def returned(tree: Any) -> Any:
        return tree_map(np.asarray, tree) if borrowed else tree

    return returned(value), lambda cotangent: returned(pull(cotangent)[0])


def stop_gradient(tree: State) -> State:
    """`jax.lax.stop_gradient`."""
    return tree if is_numpy() else load_jax().lax.stop_gradient(tree)


def is_traced(*arrays: object) -> bool:
    """Whether any of these has no concrete value, being an argument of a transformation."""
    return not is_numpy() and any(isinstance(x, load_jax().core.Tracer) for x in arrays)


def numpy_for(*values: object) -> Any:
    """NumPy for concrete values, as JAX would compile each operation on them by itself."""
    return xp if is_traced(*values) else np


def shape_of(compute: Callable[[], Array]) -> tuple[int, ...]:
    """The shape of a result, which JAX finds without running anything."""
    return (compute() if is_numpy() else load_jax().eval_shape(compute)).shape


def as_arrays(tree: State) -> State:
    """Arrays of the running backend. Unlike `jnp.asarray`, this compiles nothing."""
    if is_numpy():
        return tree
    return tree_map(lambda x: x if is_traced(x) else load_jax().device_put(x), tree)


def holds_tracer(value: object) -> bool:
    """The same for a user's argument, without importing JAX or reading through a long list."""
    if "jax" not in sys.modules:
        return False
    if hasattr(type(value), "tree_flatten"):
        value = value.tree_flatten()[0]  # type: ignore[attr-defined]
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return any(map(holds_tracer, islice(parts, _LOOKED_AT)))
    return isinstance(value, sys.modules["jax"].core.Tracer)
