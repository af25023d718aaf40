"""Tables from nested lists and mappings, whether they come from JSON or from Python."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import polars as pl

from jaxds.errors import InputError
from jaxds.io.read import columns, frames
from jaxds.io.read.coded import Coded
from jaxds.io.read.evidence import thinned
from jaxds.io.read.exports import is_one_record
from jaxds.io.read.exports.argilla import USERS
from jaxds.io.read.exports.unsupported import refuse_unsupported
from jaxds.io.read.limits import MAX_DEPTH, MAX_FIELD_CHARACTERS
from jaxds.io.read.names import column_key
from jaxds.io.read.nested import Record, is_nested, unnest
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table
from jaxds.notes.phrases import show


def from_document(document: Any, source: str, options: Options, *, text: bool = False) -> Table:
    """Find the table in a list or a mapping. With `text`, it came from a JSON file."""
    if not document:
        raise InputError(f"{source} is empty.")
    if isinstance(document, Mapping):
        return _from_mapping(document, source, options, text)
    if not isinstance(document, list):
        raise InputError(f"{source} holds a single value, and no table.")
    if hasattr(document[0], "_fields") and columns.count_roles(document[0]._fields, options) > 1:
        document = [row._asdict() if hasattr(row, "_asdict") else row for row in document]
    if isinstance(document[0], Mapping):
        place = (lambda row: f"record {row + 1:,}") if text else frames.row_number
        return from_records(document, source, place, text=text)
    if options.known_answers and not frames.is_list(document[0]):
        return frames.from_columns({"label": _cell(document, text)}, source)
    rows = _cell(document, text) if text else document
    return frames.from_rows(rows, source, options)


def from_records(
    records: Sequence[Any], source: str, place: Callable[[int], str], *, text: bool
) -> Table:
    """Make a row of each record, or of each answer inside it. Nested keys are joined by dots."""
    for at, record in enumerate(records):
        if not isinstance(record, dict | Mapping):
            raise InputError(f"{source}, {place(at)}: expected a record with named fields.")
    refuse_unsupported(records[0] if records else {}, source)
    origins, rows = [], []
    for origin, record in unnest(records, lambda row: f"{source}, {place(row)}"):
        try:
            rows.append(record if _is_plain(record) else dict(_flatten(record, text)))
        except _LimitError as error:
            raise InputError(f"{source}, {place(origin)}: {error}") from None
        origins.append(origin)
    names = dict.fromkeys(chain.from_iterable(rows))
    cells = {name: [row.get(name) for row in rows] for name in names}
    _join_spellings(cells)
    return Table(
        source,
        list(cells),
        list(cells.values()),
        len(rows),
        lambda row: place(origins[row]),
        records=True,
    )


def unnest_table(table: Table) -> Table:
    """Make a row of each answer, where a frame's row holds all the answers to a task in lists."""
    if table.records or not table.header or not any(map(_holds_lists, table.names, table.cells)):
        return table
    if not is_nested(_records(table.sample(thinned(table.height, 1_000)))):
        return table
    flat = from_records(_records(table), table.source, table.place, text=table.text)
    return replace(flat, text=table.text, notes=table.notes, warnings=table.warnings)


def _holds_lists(name: Any, cells: Any) -> bool:
    if isinstance(cells, pl.Series) and cells.dtype.is_nested():
        return True
    first = islice(cells, 20) if not isinstance(cells, Coded | pl.Series) else ()
    return str(name).endswith(USERS) or any(map(frames.is_list, first))


def _records(table: Table) -> list[Record]:
    cells = [
        [*map(x.at, range(table.height))]
        if isinstance(x, Coded)
        else x.to_list()
        if hasattr(x, "to_list")
        else x
        for x in table.cells
    ]
    rows = (
        [x.tolist() if hasattr(x, "tolist") else x for x in row] for row in zip(*cells, strict=True)
    )
    return [dict(zip(table.names, row, strict=True)) for row in rows]


def _is_plain(record: Record) -> bool:
    """Most records hold only short text, and need no look at each value."""
    try:
        text = "".join(record.values())
    except TypeError:
        return False
    return text.isascii() and len(text) <= MAX_FIELD_CHARACTERS


class _LimitError(InputError):
    """A value is too deep or too long."""


def _too_deep() -> _LimitError:
    return _LimitError(f"the data is nested deeper than the limit of {MAX_DEPTH} levels.")


def check_depth(documents: Sequence[Any], source: str) -> None:
    """Refuse JSON with more levels of lists and objects than the limit."""
    level = [item for item in documents if isinstance(item, dict | list)]
    for _ in range(MAX_DEPTH):
        inside = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
        if not level:
            return
    raise InputError(f"{source}: {_too_deep()}")


def _flatten(
    record: Record, text: bool, prefix: str = "", depth: int = 0
) -> Iterator[tuple[Any, Any]]:
    if depth > MAX_DEPTH:
        raise _too_deep()
    for key, value in record.items():
        name = f"{prefix}{key}" if prefix else key
        if isinstance(value, dict) and value.keys() == {"choices"}:  # Label Studio's lists
            value = value["choices"]
        if isinstance(value, dict):
            yield from _flatten(value, text, f"{name}.", depth + 1)
        else:
            yield name, _cell(value, text, depth)


def _cell(value: Any, text: bool, depth: int = 0) -> Any:
    """Check a value against the limits, and keep JSON's true and false as text."""
    if isinstance(value, str):
        if len(value) > MAX_FIELD_CHARACTERS:
            raise _LimitError(
                f"a value is longer than the limit of {MAX_FIELD_CHARACTERS:,} characters."
            )
        # JSON can escape half of a character, which no output could hold.
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, list):
        if depth > MAX_DEPTH:
            raise _too_deep()
        return [_cell(item, text, depth + 1) for item in value]
    return str(value).lower() if text and isinstance(value, bool) else value


def _join_spellings(cells: dict[Any, list[Any]]) -> None:
    """Make one column of `Label` in some records and `label` in the others."""
    first: dict[str, Any] = {}
    for name in list(cells):
        if not any(columns.usual([name], role) for role in columns.ROLES):
            continue
        other = first.setdefault(column_key(name), name)
        both = list(zip(cells[other], cells[name], strict=True)) if other != name else []
        if both and all(left is None or right is None for left, right in both):
            cells[other] = [right if left is None else left for left, right in both]
            del cells[name]


def _from_mapping(mapping: Mapping[Any, Any], source: str, options: Options, text: bool) -> Table:
    refuse_unsupported(mapping, source)
    if is_one_record(mapping):
        return from_records([mapping], source, lambda _: "line 1" if text else "row 0", text=text)
    values = list(mapping.values())
    roles = columns.count_roles(list(mapping), options)
    if {"columns", "data"} <= mapping.keys() and _is_table(mapping["columns"], mapping["data"]):
        rows = [
            dict(zip(map(str, mapping["columns"]), row, strict=True)) for row in mapping["data"]
        ]
        if isinstance(index := mapping.get("index"), list) and len(index) == len(rows):
            rows = [{"": name} | row for name, row in zip(index, rows, strict=True)]
        return from_document(rows, source, options, text=text)  # pandas' orient="split"
    lists = [value for value in values if isinstance(value, list) and value]
    tables = [value for value in lists if isinstance(value[0], Mapping | list)]
    if all(map(frames.is_list, values)) and (
        roles > 1 or not tables or len(tables) < len(lists) > 2
    ):
        return frames.from_columns(
            {key: _cell(cells, text) for key, cells in mapping.items()}, source
        )
    if all(isinstance(value, Mapping) for value in values):
        return _from_two_levels(mapping, source, options, text)
    if len(tables) == 1 and not columns.usual(list(mapping), "task"):  # {"data": [...], ...}
        return from_document(tables[0], source, options, text=text)
    if len(tables) == len(values):  # {task: [{worker, label}, ...]}
        records = [{"task": key, "answers": value} for key, value in mapping.items()]
    elif options.known_answers and roles < 2:  # {task: class}
        records = [{"task": key, "label": value} for key, value in mapping.items()]
    else:
        return from_records([mapping], source, lambda _: "line 1" if text else "row 0", text=text)
    keys = list(mapping)
    return from_records(records, source, lambda row: f"key {show(keys[row])}", text=text)


def _is_table(names: Any, rows: Any) -> bool:
    return (
        isinstance(names, list)
        and isinstance(rows, list)
        and all(isinstance(row, list) and len(row) == len(names) for row in rows)
    )


def _from_two_levels(
    mapping: Mapping[Any, Any], source: str, options: Options, text: bool
) -> Table:
    """Read {task: {worker: label}}, unless the keys of one level are column names."""
    keys = list(mapping)
    if columns.count_roles(keys, options) > 1:  # pandas' default, {column: {row: value}}
        keys = list(dict.fromkeys(row for column in mapping.values() for row in column))
        records = [{name: cells.get(row) for name, cells in mapping.items()} for row in keys]
    elif columns.count_roles(list(mapping[keys[0]]), options) > (not options.known_answers):
        records = [{"": key, **record} for key, record in mapping.items()]
    else:
        triples = [
            (task, worker, label)
            for task, given in mapping.items()
            for worker, label in (given or {None: None}).items()
        ]
        keys = [task for task, _, _ in triples]
        cells = [_cell(list(column), text) for column in zip(*triples, strict=True)]
        return Table(
            source,
            list(columns.ROLES),
            cells,
            len(keys),
            lambda row: f"key {show(keys[row])}",
            layout="keyed",
        )
    return from_records(records, source, lambda row: f"key {show(keys[row])}", text=text)
