"""What the readers of the tools' exports share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxds.errors import InputError
from jaxds.io.read.coded import EMPTY, Coded
from jaxds.io.read.lists import split
from jaxds.io.read.names import label_key, plain
from jaxds.io.read.table import Table
from jaxds.notes.phrases import show

Record = Mapping[Any, Any]
Splitter = Callable[[Record], list[Record]]
TRUE = ("true", "1")
FILE = "_file"  # the column that names each row's file, where several are read together


@dataclass
class Export:
    """Where a tool keeps things. The user's choice of columns goes before these."""

    tool: str
    table: Table  # with packed answers unpacked
    task: list[str]
    worker: str
    questions: list[str]  # the columns that may be the label
    skipped: dict[str, np.ndarray] = field(default_factory=dict)  # rows to leave out, by status
    gold: Callable[[str], Coded | None] = lambda question: None
    mixed: bool = False  # whether the task's own fields are among `questions`
    own_ids: bool = False  # whether each installation numbers its workers from 1


def has(table: Table, *names: str) -> bool:
    return all(name in table.names for name in names)


def positions(table: Table, names: Sequence[str]) -> list[int]:
    return [table.names.index(name) for name in names if name in table.names]


def starting(table: Table, prefix: str) -> list[str]:
    return [name for name in table.names if isinstance(name, str) and name.startswith(prefix)]


def marked(table: Table, name: str, *values: str) -> np.ndarray:
    """Mark the rows with one of these values in a column, which may be absent."""
    if name not in table.names:
        return np.zeros(table.height, bool)
    return table[name].where(lambda value: label_key(value) in values)


def optional(table: Table, name: str) -> Coded | None:
    return table[name] if name in table.names else None


def in_rows(table: Table, rows: np.ndarray) -> Callable[[str], Coded]:
    """Make the answers in the marked rows the known ones."""
    return lambda name: Coded(np.where(rows, table[name].codes, EMPTY), table[name].values)


def unpack(
    table: Table, name: str, fields: Callable[[Any], dict[str, Any]], expected: str
) -> Table:
    """Give each of the fields in a column's cells a column of its own."""
    packed, forms = table[name], []
    for at, text in enumerate(packed.values):
        try:
            forms.append(fields(text))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            place = table.locator()(int(np.argmax(packed.codes == at)))
            raise InputError(
                f"{place}: {show(name)} should be {expected}, and is {show(text)}."
            ) from None
    names = dict.fromkeys(name for form in forms for name in form)
    return table.with_columns(
        {name: Coded(packed.codes, [form.get(name) for form in forms]).map(_cell) for name in names}
    )


def form_fields(form: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """Flatten the answers to one of Amazon's forms. A group of buttons lists those that are on."""
    fields: dict[str, Any] = {}
    for key, value in form.items():
        if isinstance(value, dict) and len(value) > 1 and set(map(type, value.values())) == {bool}:
            value = [option for option, ticked in value.items() if ticked]
        name = f"{prefix}.{key}"
        fields |= form_fields(value, name) if isinstance(value, dict) else {name: value}
    return fields


def with_lists(table: Table, names: Sequence[str], separator: str) -> Table:
    """Split the answers in which a tool joins the ticked boxes with a character."""
    joined = [
        x for x in names if any(isinstance(v, str) and separator in v for v in table[x].values)
    ]
    return table.with_columns(
        {name: table[name].map(lambda value: split(value, separator)) for name in joined}
    )


def unsupported(table: Table, tool: str, what: str = "spans or boxes") -> InputError:
    return InputError(
        f"{table.source} holds {what} made in {tool}, which are not supported: jaxds needs one "
        "class for the whole task."
    )


def _cell(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else None if value == "" else plain(value)
