"""What the user said about the input."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, fields
from itertools import takewhile
from typing import Any

LAYOUTS = ("long", "wide", "matrix", "transposed", "counts")
BESIDE = ("by", "cluster", "label_covariates", "task_covariates", "worker_covariates")


@dataclass(frozen=True)
class Options:
    """The keywords of `read` and `rank`, which document them."""

    records: str | None = None
    explode: Any = None
    layout: str | None = None
    task: Any = None
    task_pattern: str | None = None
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
    # Those of `rank` alone.
    left: Any = None
    right: Any = None
    winner: Any = None
    loser: Any = None
    wins: Any = None
    outcomes: Any = None
    covariates: Any = None
    # The others are no keywords.
    every_question: bool = False  # a likelier question does not hide the others
    rank: bool = False  # the rows are comparisons of two items
    ordered: bool = False  # a streamed fit takes the classes as grades
    any_order: bool = False  # the rows of a large job may be regrouped by task
    known_answers: bool = False  # the table has one class a task, and no workers

    def keywords(self) -> dict[str, Any]:
        """Those that were given."""
        values = {name: getattr(self, name) for name in KEYWORDS}
        return {name: x for name, x in values.items() if repr(x) != repr(getattr(Options, name))}


KEYWORDS = list(takewhile("every_question".__ne__, (field.name for field in fields(Options))))


def as_list(value: Any) -> list[Any]:
    """Take one name or several."""
    if value is None:
        return []
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [value]
    return list(value.tolist() if hasattr(value, "tolist") else value)
