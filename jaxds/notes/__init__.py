"""Notes and warnings: what jaxds tells its users about their data and their results.

Each kind of note is one function in this folder, which turns facts into a sentence. Other code
calls it with counts and names, and reads `note.kind` and `note.facts`, never the words:

    note = tied_tasks(tasks=3)      # '3 tasks are tied: ...'
    note.kind is tied_tasks, note.facts["tasks"]
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

Facts = ParamSpec("Facts")


class Note(str):
    """A sentence that keeps the facts from which it was made. To users it is a plain string."""

    kind: Callable[..., "Note"]
    facts: dict[str, Any]


def note(wording: Callable[Facts, str]) -> Callable[Facts, Note]:
    """Make a kind of note from the function that words it. Its arguments are the facts."""

    @wraps(wording)
    def kind(*args: Facts.args, **kwargs: Facts.kwargs) -> Note:
        made = Note(wording(*args, **kwargs))
        made.kind = kind
        made.facts = inspect.signature(wording).bind(*args, **kwargs).arguments
        return made

    return kind


def facts_of(told: object, kind: Callable[..., Note]) -> dict[str, Any] | None:
    """The facts of a note of this kind. None for any other, and for a user's plain string."""
    return told.facts if isinstance(told, Note) and told.kind is kind else None
