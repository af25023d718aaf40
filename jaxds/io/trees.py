"""A pytree as JSON and arrays. Reading one back imports nothing and calls no constructor."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from jaxds._numerics.trees import arrays, is_array, with_arrays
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
    if names := _fields(type(tree)):
        fields = {name: encode_tree(getattr(tree, name), stored) for name in names}
        return {"class": _name(type(tree)), "fields": fields}
    if type(tree) in (tuple, list):
        return {type(tree).__name__: [encode_tree(x, stored) for x in tree]}
    if type(tree) is dict and all(isinstance(key, str) for key in tree):
        return {"dict": {key: encode_tree(x, stored) for key, x in tree.items()}}
    return {"other": _name(type(tree)), "arrays": [encode_tree(x, stored) for x in arrays(tree)]}


def decode_tree(node: dict[str, Any], stored: list[Any], like: Any = None) -> Any:
    """The inverse. Classes are those of `like`, or else are found among those that are defined."""
    match node:
        case {"array": number}:
            return stored[number]
        case {"value": value}:
            return value
        case {"column": name}:
            return Column(name)
        case {"tuple": items} | {"list": items}:
            found = [decode_tree(x, stored, like and like[at]) for at, x in enumerate(items)]
            return found if "list" in node else tuple(found)
        case {"dict": items}:
            return {key: decode_tree(x, stored, like and like[key]) for key, x in items.items()}
        case {"class": name, "fields": fields}:
            kind = _find_class(name) if like is None else type(like)
            if set(_fields(kind)) != set(fields):
                raise NotRebuilt(f"{kind.__name__} has other fields than {name} had")
            values = {
                x: decode_tree(fields[x], stored, getattr(like, x, None)) for x in _fields(kind)
            }
            return _instance(kind, values)
    if like is None:
        raise NotRebuilt(f"it holds a {node['other']}, which a file cannot")
    return with_arrays(like, [decode_tree(x, stored) for x in node["arrays"]])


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
    found = [x for x in descendants(object) if x.__name__ == short and _name(x) == name]
    if not found:
        raise NotRebuilt(f"the class {name} is not defined here")
    return found[-1]


def _instance(kind: Any, values: dict[str, Any]) -> Any:
    if issubclass(kind, tuple):
        return tuple.__new__(kind, values.values())
    instance = object.__new__(kind)
    for name, value in values.items():
        object.__setattr__(instance, name, value)
    return instance
