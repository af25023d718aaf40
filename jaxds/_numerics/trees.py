"""Any pytree as one vector of its parameters, which is what a solver works on."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxds._numerics.backend import (
    Array,
    DTypeLike,
    always,
    as_arrays,
    is_numpy,
    jit,
    load_jax,
    numpy_for,
    pytree,
    tree_map,
    xp,
)


def map_leaves(function: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`jax.tree.map`. Until JAX is imported there are only our own trees, which are tuples."""
    return (load_jax().tree.map if "jax" in sys.modules else tree_map)(function, tree, *others)


def leaves(tree: Any) -> list[Any]:
    """The leaves, in the order in which `map_leaves` visits them."""
    collected: list[Any] = []
    map_leaves(collected.append, tree)
    return collected


def arrays(tree: Any) -> list[Any]:
    """The leaves that are arrays."""
    return list(filter(is_array, leaves(tree)))


def with_arrays(tree: Any, values: Sequence[Any]) -> Any:
    """The inverse of `arrays`."""
    remaining = iter(values)
    return map_leaves(lambda leaf: next(remaining) if is_array(leaf) else leaf, tree)


def with_fields(part: Any, **fields: Any) -> Any:
    """A NamedTuple or a dataclass with some fields changed. Its constructor is not called."""
    if isinstance(part, tuple):
        return part._replace(**fields)  # type: ignore[attr-defined]
    changed = copy(part)
    for name, value in fields.items():
        object.__setattr__(changed, name, value)
    return changed


def mark_fields(part: Any, names: Sequence[str]) -> Any:
    """The part with a truth value for each leaf: whether it lies in one of these fields."""
    marks = map_leaves(lambda _: False, part)
    fields = {name: map_leaves(lambda _: True, getattr(part, name)) for name in names}
    return with_fields(marks, **fields) if fields else marks


def marked(tree: Any, attribute: str) -> Any:
    """For each leaf, whether a part that holds it names its field in this attribute."""

    def mark(node: Any) -> Any:
        names = getattr(node, attribute, ())
        names = [names] if isinstance(names, str) else names
        return mark_fields(node, list(names) if isinstance(names, tuple | list | set) else [])

    if "jax" not in sys.modules:  # then it is a crowd of our own parts
        return tree._make(map(mark, tree))
    return load_jax().tree.map(mark, tree, is_leaf=lambda node: hasattr(node, attribute))


def free_leaves(tree: Any) -> Any:
    """For each leaf, whether it may be fitted, which it may unless its part calls it `fixed`."""
    return map_leaves(lambda mark: not mark, marked(tree, "fixed"))


def is_array(leaf: Any) -> bool:
    """Python's whole numbers are sizes and settings, as its strings are, and so no arrays."""
    return isinstance(leaf, float) or (hasattr(leaf, "shape") and hasattr(leaf, "dtype"))


def is_float(leaf: Any) -> bool:
    """Whether a leaf can be a parameter."""
    return is_array(leaf) and "float" in str(getattr(leaf, "dtype", "float"))


@dataclass(frozen=True)
class _Parameter:
    start: int
    shape: tuple[int, ...]

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + int(np.prod(self.shape, dtype=int)))


@dataclass(frozen=True)
class _Constant:
    number: int


@pytree
@dataclass(frozen=True, eq=False)
class Flat:
    """A tree taken apart. It can pass through `jit`, whatever strings or functions it holds."""

    vector: Array  # the parameters
    constants: tuple[Array, ...]  # the other arrays
    outline: Any  # the tree, with the place of each array in its stead

    @classmethod
    def of(cls, tree: Any, free: Any = None, dtype: DTypeLike | None = None) -> Flat:
        """The float leaves are the parameters, but for those that are false in the tree `free`."""
        parameters: list[Any] = []
        constants: list[Any] = []
        module = numpy_for(*leaves(tree))

        def place(leaf: Any, is_free: bool = True) -> Any:
            if is_float(leaf) and is_free:
                parameters.append(leaf)
                return _Parameter(sum(map(np.size, parameters[:-1])), np.shape(leaf))
            if is_array(leaf):
                constants.append(module.asarray(leaf, dtype if is_float(leaf) else None))
                return _Constant(len(constants) - 1)
            return leaf

        outline = map_leaves(place, tree, *(() if free is None else (free,)))
        if dtype is None and parameters:
            dtype = xp.result_type(float, *(getattr(x, "dtype", float) for x in parameters))
        pieces = [module.ravel(module.asarray(x, dtype)) for x in parameters or [()]]
        return cls(*as_arrays((module.concatenate(pieces), tuple(constants))), outline)

    def at(self, vector: Array) -> Any:
        """The tree with these parameters. Leading axes of `vector` lead each of them too."""

        values = numpy_for(vector).asarray(vector)

        def fill(leaf: Any) -> Any:
            if isinstance(leaf, _Parameter):
                piece = values[..., leaf.span].reshape(vector.shape[:-1] + leaf.shape)
                return piece if isinstance(vector, np.ndarray) else as_arrays(piece)
            return self.constants[leaf.number] if isinstance(leaf, _Constant) else leaf

        return map_leaves(fill, self.outline)

    def parameters_at(self, vector: Any) -> Any:
        """The same with None for all other leaves, as an optimiser takes it."""
        return map_leaves(
            lambda place, leaf: leaf if isinstance(place, _Parameter) else None,
            self.outline,
            self.at(vector),
        )

    def vector_of(self, tree: Any) -> Array:
        """The parameters of a tree of the same structure."""
        pieces = {-1: self.vector[:0]}

        def collect(place: Any, leaf: Any) -> None:
            if isinstance(place, _Parameter) and np.size(leaf):
                pieces[place.start] = xp.ravel(xp.asarray(leaf, self.vector.dtype))

        map_leaves(collect, self.outline, tree)
        return xp.concatenate([pieces[start] for start in sorted(pieces)])

    def places(self, marks: Any) -> np.ndarray:
        """The positions in the vector of the parameters that are true in the tree `marks`."""
        pairs = zip(leaves(self.outline), leaves(marks), strict=True)
        spans = [x.span for x, mark in pairs if mark and isinstance(x, _Parameter)]
        return np.r_[(np.zeros(0, int), *spans)]

    def tree_flatten(self) -> tuple[tuple[Any, ...], Any]:
        places, structure = load_jax().tree.flatten(self.outline)
        return (self.vector, self.constants), (tuple(places), structure)

    @classmethod
    def tree_unflatten(cls, outline: Any, arrays: Sequence[Any]) -> Flat:
        places, structure = outline
        return cls(arrays[0], arrays[1], structure.unflatten(places))


def call_part(part: Any, method: str, *arguments: Any, compiles: bool) -> Any:
    """Call a method. Under NumPy, JAX code would compile each of its operations by itself."""
    if compiles and is_numpy():
        return _call_compiled(Flat.of(part), method, arguments)
    return getattr(part, method)(*arguments)


@jit(when=always, static=("method",))
def _call_compiled(part: Flat, method: str, arguments: tuple[Any, ...]) -> Any:
    return getattr(part.at(part.vector), method)(*arguments)
