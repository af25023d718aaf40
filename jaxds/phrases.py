"""The small pieces that notes and messages are made of."""

import csv
import re
import shlex
from collections.abc import Iterable, Sequence

SHOWN_NAMES = 5  # enough to recognise the kind; the rest is counted
SHOWN_COLUMNS = 40  # the user picks from these, and a Mechanical Turk export has over 30
SHOWN_CHARACTERS = 60  # a name can be a whole paragraph
# The keywords that `jaxds.read` takes and `jaxds.fit` does not.
_READING = {"task", "worker", "label", "layout", "missing", "one-label", "frequency", "records"}
_READING |= {"separator", "encoding", "sheet"}


def count(number: int, noun: str) -> str:
    """Write '1 row' or '2,000 rows'."""
    ending = "" if number == 1 else "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{ending}"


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


def unknown_choice(option: str, value: object, choices: Iterable[str]) -> str:
    return f"unknown {option} {value!r}: choose {', '.join(choices)}"
