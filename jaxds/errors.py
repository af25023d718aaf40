"""What jaxds raises and warns with."""

import math
import warnings
from collections.abc import Iterable

from jaxds._numerics import memory

_MADE_BY = {
    "Annotations": "jaxds.read gives them",
    "Moments": "count the labels first, with jaxds.cooccurrence(data)",
    "Params": "jaxds.spa gives them, and so does a solution's .params. A Crowd goes to fit_crowd",
}


class InputError(ValueError):
    """A mistake that the user can mend. The message names the cause and the place."""


class NotApplicableError(InputError):
    """The data is sound, but this method cannot fit it."""


class TooLargeError(NotApplicableError):
    """The method would need more memory than there is. Raised before allocating it."""


class JaxdsWarning(UserWarning):
    """A reason to doubt a result."""


def require_memory(needed: float, cause: str, remedy: str, usable: float = math.inf) -> None:
    """Refuse before allocating so many bytes. `cause` says what needs them, in the plural."""
    if needed > (limit := min(memory.memory_limit(), usable)):
        raise TooLargeError(
            f"{cause} need about {needed / 1e9:,.1f} GB of memory where there are "
            f"{limit / 1e9:,.1f} GB. {remedy}"
        )


def warn(messages: Iterable[str], depth: int = 1) -> None:
    """Issue warnings, as from the line that is `depth` calls above the caller."""
    for message in messages:
        warnings.warn(str(message), JaxdsWarning, stacklevel=2 + depth)


def require_kind(value: object, kind: str, attribute: str) -> None:
    """Refuse an argument of the core that lacks what its `kind` has, and say how to get one."""
    if not hasattr(value, attribute):
        raise InputError(f"expected {kind}, not {type(value).__name__}: {_MADE_BY[kind]}")
