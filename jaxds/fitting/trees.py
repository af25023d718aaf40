"""A crowd as JSON and arrays. Reading one back imports nothing and calls no constructor."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from jaxds._numerics.backend import load_jax
from jaxds._numerics.trees import arrays, is_array, with_arrays
from jaxds.model.crowd import Crowd
from jaxds.parts.common import Column


class NotRebuilt(Exception):
    """The tree needs a class or a function that only the user's own code has."""


def encode_tree(tree: Any, stored: list[Any]) -> dict[str, Any]:
    """Describe a tree, and append its arrays to `stored`."""
    if is_array(tree):
        stored.append(tree)
        return {"array": len(stored) - 1}
    if isinstance(tree, str | int | None):
        return {"column" if isinstance(tree, Column) else "value": tree}
    if _is_node(type(tree)):
        fields = {name: encode_tree(getattr(tree, name), stored) for name in _fields(type(tree))}
        return {"class": _name(type(tree)), "fields": fields}
    if type(tree) in (tuple, list):
        return {type(tree).__name__: [encode_tree(x, stored) for x in tree]}
    if type(tree) is dict and all(isinstance(key, str) for key in tree):
        return {"dict": {key: encode_tree(x, stored) for key, x in tree.items()}}
    return {"other": _name(type(tree)), "arrays": [encode_tree(x, stored) for x in arrays(tree)]}


def decode_crowd(tree: dict[str, Any], stored: list[Any], like: Any, built_in: list[type]) -> Crowd:
    """The inverse. Classes are those of `like`, or else are matches among those that are defined.

    Raises:
        ValueError: The tree names a class that cannot be a part of a crowd, or lie within one.
    """
    ours = {kind.__name__: kind for kind in built_in}

    def decode(node: dict[str, Any], like: Any, methods: tuple[str, ...] = ()) -> Any:
        match node:
            case {"class": name, "fields": fields}:
                kind = ours.get(name.rpartition(".")[2]) if name.startswith("jaxds.") else None
                kind = type(like) if like is not None else kind or _find_class(name)
                if not _is_node(kind) or (methods and not any(hasattr(kind, x) for x in methods)):
                    raise ValueError(f"{name} is not a part of a crowd")
                if set(_fields(kind)) != set(fields):
                    raise NotRebuilt(f"{kind.__name__} has other fields than {name} had")
                values = {x: decode(fields[x], getattr(like, x, None)) for x in _fields(kind)}
                return _instance(kind, values)
            case {"other": name, "arrays": items}:
                if like is None:
                    raise NotRebuilt(f"it holds a {name}, which a file cannot")
                return with_arrays(like, [decode(x, None) for x in items])
            case _ if methods:
                raise ValueError("a part of its crowd is not an object")
            case {"array": number}:
                return stored[number]
            case {"column": name}:
                return Column(name)
            case {"tuple": items} | {"list": items}:
                decoded = [decode(x, like and like[at]) for at, x in enumerate(items)]
                return decoded if "list" in node else tuple(decoded)
            case {"dict": items}:
                return {key: decode(x, like and like[key]) for key, x in items.items()}
        return node["value"]

    if tree["class"] != _name(Crowd):
        raise ValueError(f"{tree['class']} is not a crowd")
    answers, truth = like or (None, None)
    answers = decode(tree["fields"]["answers"], answers, ("confusion", "log_prob"))
    return Crowd(answers, decode(tree["fields"]["truth"], truth, ("log_prob",)))


def _is_node(kind: type) -> bool:
    """Whether it is plain data: a NamedTuple, or a dataclass that JAX knows as a pytree."""
    if issubclass(kind, tuple):
        return hasattr(kind, "_fields")
    return dataclasses.is_dataclass(kind) and load_jax().tree_util.is_tree_node(kind)


def _fields(kind: Any) -> tuple[str, ...]:
    """Those of a NamedTuple or a dataclass, which an Equinox module is too."""
    if issubclass(kind, tuple):
        return getattr(kind, "_fields", ())
    return tuple(x.name for x in dataclasses.fields(kind)) if dataclasses.is_dataclass(kind) else ()


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _find_class(name: str) -> type:
    """The last that was defined under this name, as when a notebook's cell is run again."""

    def descendants(kind: type) -> Iterator[type]:
        children: list[type] = type.__subclasses__(kind)
        for child in children:
            yield child
            yield from descendants(child)

    short = name.rpartition(".")[2]
    matches = [x for x in descendants(object) if x.__name__ == short and _name(x) == name]
    if not matches:
        raise NotRebuilt(f"the class {name} is not defined here")
    return matches[-1]


def _instance(kind: Any, values: dict[str, Any]) -> Any:
    if issubclass(kind, tuple):
        return tuple.__new__(kind, values.values())
    instance = object.__new__(kind)
    for name, value in values.items():
        object.__setattr__(instance, name, value)
    return instance
