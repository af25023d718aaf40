"""Cells and records that hold several values: lists, objects and joined text."""

import ast
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jaxds.errors import InputError, listing
from jaxds.io.read import columns
from jaxds.io.read.coded import Coded, count_pairs
from jaxds.io.read.names import label_key, number, plain
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table

_LONGEST_LIST = 10_000  # characters; longer text is not tried as a Python list
_LIST = re.compile(r"""\s*(\[\s*(\[\s*)?["'\]{]|\{\s*["'])""")
_SEPARATORS = "\n|;,"
# The one field under which a labelling tool keeps a class of the whole task.
_VALUE_FIELDS = frozenset({"choices", "rating", "number", "selected", "taxonomy", "label", "value"})
_FEW = 3  # fewer answers with a separator are strays
Record = Mapping[Any, Any]
KEY = ".key"  # after a path, the column of each element's key, or of its position from 1


def parse(value: Any) -> Any:
    """The list or object that a text spells in JSON or Python, or else the value itself."""
    if isinstance(value, str) and _LIST.match(value):
        simple = len(value) <= _LONGEST_LIST and "\\" not in value
        # NumPy writes a list without commas, which Python would read as one long text.
        spaced = re.sub(r"""(?<=['"])\s+(?=['"])""", ", ", value)
        for read, text in [(json.loads, value), *[(ast.literal_eval, spaced)] * simple]:
            try:
                return read(text)  # type: ignore[operator]
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value


def parts(value: Any) -> tuple[Any, ...]:
    """The labels in one answer. An object that is no mere wrapping stays whole, as JSON."""
    parsed = parse(value)
    if isinstance(parsed, dict) and len(parsed) == 1 and parsed.keys() <= _VALUE_FIELDS:
        ((field, parsed),) = parsed.items()
        if field == "taxonomy" and isinstance(parsed, list):
            parsed = [" > ".join(map(str, x)) if isinstance(x, list) else x for x in parsed]
        labels = parsed if isinstance(parsed, list) else [parsed]
        parsed = [x if isinstance(x, dict | list) else str(x) for x in labels if x is not None]
    if not isinstance(parsed, list | tuple):
        return (value,)
    inner = map(plain, parsed)
    return tuple(y for x in inner for y in (parts(x) if isinstance(parse(x), dict) else (x,)))


def unwrap(value: Any) -> Any:
    """The label in an answer that lists only one. An empty list is no answer."""
    return labels[0] if len(labels := parts(value)) == 1 else value if labels else None


def elements(value: Any) -> list[Any]:
    """The items of a list, of a list in JSON or Python, or of a text that joins them."""
    if isinstance(value := parse(value), list | tuple | dict):
        return list(value)
    if not isinstance(value, str):
        return [] if plain(value) is None else [value]
    text = value.strip().removeprefix("[").removesuffix("]")
    numbers = all(number(part) is not None for part in text.split())
    separator = next((x for x in _SEPARATORS if x in text), None if numbers else "\n")
    return [part.strip() for part in text.split(separator)] if text else []


def fields(answer: Any) -> list[str]:
    """The fields of an answer that is an object, such as a span or a box."""
    parsed = parse(answer)
    return list(map(str, parsed)) if isinstance(parsed, dict) else []


def split(value: Any, separator: str) -> tuple[Any, ...]:
    """The labels in a cell that parts them with a character."""
    if not isinstance(value, str) or separator not in value or number(value) is not None:
        return parts(value)
    return tuple(filter(None, map(str.strip, value.split(separator))))


def find_separator(label: Coded, wanted: Any = None) -> str | None:
    """The character that joins labels: what it parts comes again, alone or in other company."""
    uses = dict(zip(label.values, label.counts.tolist(), strict=True))
    plain_text = [x for x in uses if isinstance(x, str) and parse(x) is x]
    alone = set(map(label_key, uses))
    for separator in _SEPARATORS:
        joined = {x: set(map(label_key, split(x, separator))) for x in plain_text if separator in x}
        joined = {value: keys for value, keys in joined.items() if len(keys) > 1}
        company = Counter(key for keys in {*map(frozenset, joined.values())} for key in keys)
        if wanted is not None and label_key(wanted) in company:
            return separator
        known = sum(
            uses[value]
            for value, keys in joined.items()
            if all(key in alone or company[key] > 1 for key in keys)
        )
        enough = known >= min(_FEW, 0.1 * sum(uses.values()))
        if enough and 2 * known > sum(map(uses.__getitem__, joined)) and alone & company.keys():
            return separator
    return None


def explode(record: Record, paths: Sequence[str]) -> list[Record]:
    """A record for each element of a list, a joined text or an object. Several are paired."""
    lists = []
    for path in paths:
        record, value = _take(record, path)
        value = parse(value)
        lists.append(value if isinstance(value, dict) else dict(enumerate(elements(value), 1)))
    if len(sizes := set(map(len, lists))) > 1:
        raise InputError(f"{listing(paths)} should list as many values, but list {sorted(sizes)}.")
    if "label" in record and not any(isinstance(x, dict) for x in lists[0].values()):
        record = {"gold" if name == "label" else name: value for name, value in record.items()}
    rows = {key: {**record, paths[0] + KEY: str(key)} for items in lists for key in items}
    for path, items in zip(paths, lists, strict=True):
        for key, value in items.items():
            if not isinstance(value, dict):
                rows[key][path] = value
            elif record.keys().isdisjoint(value):
                rows[key] |= value
            else:
                rows[key] |= {f"{path}.{x}" if x in record else x: value[x] for x in value}
    return [*rows.values()] or [record]


def _take(record: Record, path: str) -> tuple[Record, Any]:
    """The record without the value at a dotted path, and that value."""
    if path in (rest := dict(record)):
        return rest, rest.pop(path)
    for key, value in record.items():
        if path.startswith(f"{key}.") and isinstance(value := parse(value), Mapping):
            rest[key], taken = _take(value, path.removeprefix(f"{key}."))
            return rest, taken
    inside = {x: str(x).removeprefix(f"{path}.") for x in record if str(x).startswith(f"{path}.")}
    rest = {name: value for name, value in record.items() if name not in inside}
    return rest, {key: record[name] for name, key in inside.items()} or None  # a frame is flat


def paths_by_names(records: Sequence[Record]) -> list[str]:
    """Where the names of the fields say that records hold their answers, if anywhere."""
    for record in records:
        for key, value in record.items():
            if isinstance(value, list) and value and isinstance(value[0], Mapping):
                fields = list(value[0])  # [{"worker": "a", "label": "x"}]
                if columns.usual(fields, "worker") or columns.count_roles(fields, Options()) > 1:
                    return [str(key)]
            elif isinstance(value, dict) and value and columns.usual([key], "label"):
                plain = not any(isinstance(x, dict) for x in value.values())  # {"a": "x", "b": "y"}
                named = columns.usual(list(record), "worker")
                if plain and not named and not columns.count_roles(list(value), Options()):
                    return [str(key)]
    return []


def with_roles(table: Table, paths: list[str], origins: list[int], asked: bool) -> Table:
    """Elements are answers by their keys to a record's task, unless names say otherwise."""
    key, table = table.names.index(paths[0] + KEY), replace(table, steps={"explode": paths})
    inside = [table.names.index(path) for path in paths if path in table.names]
    fields = [] if inside else [at for at in table.used() if at > key]  # of records as elements
    workers = [at for at in columns.having(table.names, "worker") if at not in inside]
    if set(fields) & {*workers, *columns.having(table.names, "task")} or not (inside or asked):
        return table.blank([key]) if workers and not asked else table
    if len(inside) == 1 and workers and not columns.usual(table.names, "task"):
        return replace(table, roles={"task": [key], "worker": workers[:1], "label": inside})
    table = table.with_columns({"#": list(map(str, origins)) if table.text else origins})
    record = table["#"]
    outer = [at for at, name in enumerate(table.names) if name == ""]
    among = [*outer, *columns.having(table.names, "task"), 0, table.names.index("#")]
    sizes = ((x, len(table.column(x).values), count_pairs(table.column(x), record)) for x in among)
    task = next(at for at, names, pairs in sizes if names == pairs == len(record.values))
    ids = [at for at in fields if columns.holds_classes(table.column(at))]
    ids = [at for at in ids if count_pairs(table.column(at), record) == table.height]
    roles = {"task": [task], "worker": (inside[:-1] or ids or [key])[:1]}
    return replace(table, roles=roles | ({"label": inside[-1:]} if inside else {}))
