"""What several parts need: distributions as log-odds, and the columns of the input."""

from collections.abc import Callable
from typing import Any, TypeVar

from jaxds._numerics.arrays import by_columns, safe_log
from jaxds._numerics.backend import Array, pytree, special, xp
from jaxds.data import Annotations, covariates
from jaxds.errors import InputError
from jaxds.model.votes import TRACE

Part = TypeVar("Part")


def declare(**fields: str) -> Callable[[type[Part]], type[Part]]:
    """Give a part `fixed`, `hyper`, `reported`, `per_worker` or `per_task`, as spaced names.

    These are plain class attributes, which type checkers do not allow in a NamedTuple's body.
    """

    def decorate(part: type[Part]) -> type[Part]:
        for attribute, names in ({"per_worker": ""} | fields).items():
            setattr(part, attribute, tuple(names.split()))
        return part

    return decorate


def log_odds(counts: Any, axis: int = -1, floor: float = TRACE) -> Array:
    """From counts or probabilities along an axis, to the log-odds against the first."""
    first, others = xp.split(safe_log(counts + floor), [1], axis)
    return others - first


def with_first(odds: Array, axis: int = -1) -> Array:
    """Put the first outcome back, whose log-odds against itself are 0."""
    return xp.concatenate([xp.zeros_like(odds.sum(axis, keepdims=True)), odds], axis)


def log_chances(odds: Array, axis: int = -1) -> Array:
    """From log-odds to the logarithms of the probabilities."""
    logs = special.log_softmax(with_first(by_columns(odds), axis), axis=axis)
    return logs.ravel().reshape(logs.shape)  # stored by rows again


def log_sigmoid(x: Array) -> Array:
    """log(1 / (1 + exp(−x)))."""
    return -xp.logaddexp(0, -x)


def covariate(data: Annotations, unit: str, name: str) -> Array:
    """A covariate of the labels, tasks or workers."""
    if name not in (known := covariates(data, unit)):
        raise InputError(lacks_covariate(unit, name))
    return xp.asarray(known[name])


@pytree
class Column(str):
    """A covariate's name. As a pytree it has no leaves, so a part that holds one can be jitted."""

    def tree_flatten(self) -> tuple[tuple[()], str]:
        return (), str(self)

    @classmethod
    def tree_unflatten(cls, name: str, _: Any) -> "Column":
        return cls(name)


def lacks_covariate(unit: str, name: str) -> str:
    return f"the labels have no {unit} covariate {name!r}: name it in read({unit}_covariates=...)"
