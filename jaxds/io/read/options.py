"""What the user said about the input."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from itertools import takewhile
from typing import Any

from jaxds.errors import InputError

LAYOUTS = ("long", "wide", "matrix", "transposed", "counts")
BESIDE = ("by", "cluster", "label_covariates", "task_covariates", "worker_covariates")


@dataclass(frozen=True)
class Options:
    """The keywords of `read`, which documents them."""

    records: str | None = None
    explode: Any = None
    layout: str | None = None
    task: Any = None
    worker: Any = None
    label: Any = None
    repeats: str = "share"
    classes: tuple[Hashable, ...] | None = None
    missing: tuple[Hashable, ...] | None = None
    merge: bool = True
    one_label: Hashable | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    frequency: Any = None
    by: Any = None
    cluster: Any = None
    keep_columns: Any = False
    label_covariates: Any = None
    task_covariates: Any = None
    worker_covariates: Any = None
    ratings: bool = False
    # The others are no keywords.
    every_question: bool = False  # a likelier question does not hide the others
    ordered: bool = False  # a streamed fit takes the classes as grades
    any_order: bool = False  # the rows of a large job may be regrouped by task
    known_answers: bool = False  # the table has one class a task, and no workers

    def __post_init__(self) -> None:
        if self.layout is not None and self.layout not in LAYOUTS:
            raise InputError(f"unknown layout {self.layout!r}: choose {', '.join(LAYOUTS)}")

    def keywords(self) -> dict[str, Any]:
        """Those that were given."""
        public = takewhile(lambda field: field.name != "every_question", fields(self))
        given = ((field, getattr(self, field.name)) for field in public)
        return {x.name: value for x, value in given if repr(value) != repr(x.default)}


def as_list(value: Any) -> list[Any]:
    """Take one name or several."""
    if value is None:
        return []
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [value]
    return list(value.tolist() if hasattr(value, "tolist") else value)
