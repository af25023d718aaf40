"""Records that hold several answers, turned into one record an answer."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from jaxds.errors import InputError, listing
from jaxds.io.read import columns
from jaxds.io.read.coded import count_pairs
from jaxds.io.read.columns import holds_classes
from jaxds.io.read.lists import elements, parse
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table

Record = Mapping[Any, Any]
KEY = ".key"  # after a path, the column of each element's key, or of its position from 1
_SAMPLE = 1_000  # records; the first tasks of an export may have no answers yet


def some(records: Sequence[Record]) -> list[Record]:
    """The first records, and a sample of the others."""
    return [*records[:_SAMPLE], *records[_SAMPLE :: len(records) // _SAMPLE + 1]]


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
    ids = [at for at in fields if holds_classes(table.column(at))]
    ids = [at for at in ids if count_pairs(table.column(at), record) == table.height]
    roles = {"task": [task], "worker": (inside[:-1] or ids or [key])[:1]}
    return replace(table, roles=roles | ({"label": inside[-1:]} if inside else {}))
