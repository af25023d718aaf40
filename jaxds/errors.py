"""What jaxds raises and warns with, and the pieces that its messages are made of."""

import csv
import math
import re
import shlex
import warnings
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral

from jaxds._numerics import machine

_MADE_BY = {
    "Annotations": "jaxds.read gives them",
    "Moments": "count the labels first, with jaxds.cooccurrence(data)",
    "Params": "jaxds.spa gives them, and so does a solution's .params. A Crowd goes to fit_crowd",
}
SHOWN_NAMES = 5  # enough to recognise the kind; the rest is counted
SHOWN_COLUMNS = 40  # the user picks from these, and a Mechanical Turk export has over 30
SHOWN_CHARACTERS = 60  # a name can be a whole paragraph
# The keywords that `jaxds.read` takes and `jaxds.fit` does not.
_READING = {"task", "worker", "label", "layout", "missing", "one-label", "frequency", "records"}
_READING |= {"separator", "encoding", "sheet", "task-pattern"}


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
    if needed > (limit := min(machine.memory_limit(), usable)):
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


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is none of an option's choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"unknown {option} {value!r}: choose {', '.join(choices)}")


def require_count(name: str, value: object, least: int = 1) -> None:
    """Refuse an argument that should be a whole number."""
    if not isinstance(value, Integral) or not least <= int(value) < 2**31:
        raise InputError(f"{name} must be a whole number from {least} to 2**31, not {value!r}")


def count(number: int, noun: str) -> str:
    """Write '1 row' or '2,000 rows'."""
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


def describe_sizes(*sizes: int) -> str:
    """The numbers of labels, tasks, workers and classes, in words."""
    return ", ".join(map(count, sizes, ("label", "task", "worker", "class")))


def points(distance: float) -> str:
    """Write a distance on a scale of ratings, to two significant digits."""
    return f"{float(f'{distance:.2g}'):,g} points"


def show(name: object) -> str:
    """Quote a name on one line, with control characters escaped."""
    if isinstance(name, str) and len(name) > SHOWN_CHARACTERS:
        name = name[:SHOWN_CHARACTERS] + "..."
    return repr(name)


def join(parts: Sequence[str], total: int, separator: str = ", ") -> str:
    """Join the first few of `total` phrases, and count the others."""
    rest = f" and {total - len(parts):,} more" if total > len(parts) else ""
    return separator.join(parts) + rest


def listing(names: Iterable[object], most: int = SHOWN_NAMES) -> str:
    """Quote the first few names, and count the others."""
    names = list(names)
    return join([show(name) for name in names[:most]], len(names))


def flag(name: str, value: str) -> str:
    """Name an option for both kinds of user."""
    joint = "=" if value.startswith("-") else " "
    where = "jaxds.read" if name in _READING else "Python"
    return f"--{name}{joint}{value} ({name.replace('-', '_')}= in {where})"


def split_names(text: str) -> list[str]:
    """Split at commas as CSV does, so that a name with a comma can be put in double quotes."""
    return next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))


def typed(*names: object) -> str:
    """Write names as the value of a flag, whole and quoted so that a shell passes them on."""
    texts = list(map(str, names))
    cells = ['"' + x.replace('"', '""') + '"' if re.search('[,"]', x) else x for x in texts]
    return shlex.quote(",".join(cells))
