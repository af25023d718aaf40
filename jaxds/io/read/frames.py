"""Tables from frames, arrays, rows and records, whether these come from Python or from JSON."""

import json
import re
import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any, TypeVar

import numpy as np
import polars as pl

from jaxds.errors import InputError, count, flag, listing, require_memory, show, split_names
from jaxds.io.read import columns, nested
from jaxds.io.read.coded import Coded
from jaxds.io.read.evidence import thinned
from jaxds.io.read.limits import MAX_DEPTH, MAX_FIELD_CHARACTERS, MAX_JSON_VALUES, check_shape
from jaxds.io.read.names import column_key, number, plain
from jaxds.io.read.nested import Record
from jaxds.io.read.options import Options
from jaxds.io.read.table import Place, Table

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
# White space, and what surrounds JSON that was pasted: marks, comment lines and code fences.
_BETWEEN: Any = re.compile(r"(?:[\s\ufeff\x1a\x1e,]+|(?://|#|```)[^\n]*)*")
# A bracket alone is not enough, since a title such as "[Draft] round 2" starts with one too.
_OPENING = re.compile(r"""\{\s*["'}]|\[\s*[\[\]{"]""")
_SAMPLE = 1_000  # records; the first tasks of an export may have no answers yet
_SAMPLE_BYTES = 4096
_BYTES_A_VALUE = 100  # as a Python object
_TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH} levels."
_INCOMPLETE = "the answers in this record are incomplete, or not laid out as in the others."


def row_number(row: int) -> str:
    return f"row {row:,} (counting from 0)"


def is_pandas(source: Any, *kinds: str) -> bool:
    """Recognise a pandas object without importing pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and any(isinstance(source, getattr(pandas, x)) for x in kinds)


def flatten(frame: Frame) -> Frame:
    """Make a column of each nested field, named with dots."""
    while structs := [name for name, kind in frame.collect_schema().items() if kind == pl.Struct]:
        frame = frame.unnest(structs, separator=".")
    return frame


def from_polars(frame: pl.DataFrame, source: str = "the frame") -> Table:
    frame = flatten(frame)
    # Parquet files written by pandas keep an unnamed index under this name.
    names: list[Hashable] = ["" if name == "__index_level_0__" else name for name in frame.columns]
    header = names != [f"column_{at}" for at in range(frame.width)]
    names = names if header else list(range(frame.width))
    return Table(source, names, frame.get_columns(), frame.height, row_number, header)


def from_pandas(frame: Any) -> Table:
    """Take the columns, after the index if that is more than a row count."""
    names = [plain(name) for name in frame.columns]
    if frame.columns.nlevels > 1 and len({name[:-1] for name in names}) == 1:
        names = [name[-1] for name in names]  # as `pivot` leaves them
    cells = [frame.iloc[:, at] for at in range(len(names))]
    index = frame.index
    counts_rows = index.names == [None] and np.array_equal(index, np.arange(len(frame)))
    numbered = names == list(range(len(names))) and frame.columns.names == [None]
    if not counts_rows:
        levels = [at for at, name in enumerate(index.names) if name is None or name not in names]
        cells = [index.get_level_values(at) for at in levels] + cells
        names = ["" if index.names[at] is None else index.names[at] for at in levels] + names
    table = Table("the frame", names, cells, len(frame), row_number, not (numbered and counts_rows))
    table.layout = "wide" if columns.usual(frame.columns.names[-1:], "worker") else None
    return table


def from_array(array: Any, source: str = "the array") -> Table:
    if getattr(getattr(array, "dtype", None), "names", None):
        names = list(array.dtype.names)
        return Table(source, names, [array[name].ravel() for name in names], array.size, row_number)
    if np.ma.isMaskedArray(array):
        array = np.array(array.tolist(), object)  # None where it is masked
    array = np.asarray(array)
    if array.ndim != 2:
        raise InputError(
            f"{source} has shape {array.shape}. It needs two dimensions: tasks by workers, or "
            "(task, worker, label) rows."
        )
    height, width = array.shape
    return Table(source, list(range(width)), list(array.T), height, row_number, header=False)


def from_sparse(matrix: Any) -> Table:
    """Take a SciPy matrix of tasks by workers, whose stored entries are the answers, zeros too."""
    entries = matrix.tocoo()
    if entries.ndim != 2:
        raise InputError(f"the sparse matrix has shape {entries.shape}, and not tasks by workers")
    order = np.lexsort(entries.coords[::-1])
    task, worker, label = (x[order] for x in (*entries.coords, entries.data))
    rows, cols = map(range, entries.shape)
    cells = [Coded(task.astype(np.int32), rows), Coded(worker.astype(np.int32), cols), label]

    def place(row: int) -> str:
        return f"row {task[row]:,}, column {worker[row]:,} (counting from 0)"

    return Table("the sparse matrix", [*columns.ROLES], cells, len(order), place, layout="sparse")


def from_columns(mapping: Mapping[Any, Any], source: str) -> Table:
    """Take a mapping from column names to lists."""
    sizes = sorted({len(cells) for cells in mapping.values()})
    if len(sizes) > 1:
        raise InputError(f"{source}: the columns differ in length, from {sizes[0]} to {sizes[-1]}.")
    cells = [np.asarray(c) if hasattr(c, "device") else c for c in mapping.values()]
    return Table(source, list(map(plain, mapping)), cells, sizes[0], row_number)


def from_rows(rows: Sequence[Any], source: str, options: Options) -> Table:
    """Take (task, worker, label) rows, or the rows of a matrix if the user says that it is one."""
    width = len(rows[0]) if is_list(rows[0]) else 0
    named = options.known_answers or options.keywords().keys() & columns.ROLES
    expected = width if named or options.layout in ("wide", "matrix") else 3
    for at, row in enumerate(rows):
        if not is_list(row) or len(row) != expected:
            actual = count(len(row), "value") if is_list(row) else f"a lone {type(row).__name__}"
            raise InputError(
                f"{source}, {row_number(at)}: expected {expected} values, and found {actual}. "
                f"Give (task, worker, label) rows, or equal rows with {flag('layout', 'matrix')}."
            )
    header = options.layout != "matrix" and columns.count_roles(rows[0], Options()) == 3
    names = list(rows[0]) if header else list(range(width))
    cells = list(zip(*rows[header:], strict=True)) or [()] * width
    table = Table(source, names, cells, len(rows) - header, lambda row: row_number(row + header))
    return replace(table, header=header, layout="long")


def is_list(value: Any) -> bool:
    is_vector = isinstance(value, Iterable) and len(getattr(value, "shape", ())) == 1
    return is_vector or isinstance(value, list | tuple)


def looks_like_json(data: bytes, source: str) -> bool:
    text = data[:_SAMPLE_BYTES].decode(errors="ignore")
    start = _BETWEEN.match(text).end()
    if "," in text[:start] and not text[:start].lstrip().startswith(("#", "/")):
        return False
    named = re.search(r"\.(nd)?jsonl?(\.\w+)?$", source, re.IGNORECASE)
    return bool(_OPENING.match(text, start) or (named and text[start : start + 1] in ("[", "{")))


def read_json(data: bytes, source: str, options: Options) -> Table:
    """Read one JSON document, or a record on each line."""
    brackets = data.count(b"{") + data.count(b"[")
    remedy = "Save the labels as CSV or Parquet."
    if (size := brackets + data.count(b",")) > MAX_JSON_VALUES:
        raise InputError(
            f"{source} has more than the limit of {MAX_JSON_VALUES:,} JSON values. {remedy}"
        )
    require_memory(size * _BYTES_A_VALUE, f"the JSON values of {source}", remedy)
    lines, values = zip(*_values(data.decode(), source), strict=True)
    if brackets > len(values):  # flat records need no look
        check_depth(values, source)
    if len(values) > 1 and all(isinstance(value, dict) for value in values):
        return _from_records(values, source, lambda row: f"line {lines[row]:,}", text=True)
    table = from_document(values[0] if len(values) == 1 else [*values], source, options, text=True)
    return replace(table, text=True)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object, but do not let a repeated key silently replace an answer."""
    result = dict(pairs)
    for key, value in pairs if len(result) < len(pairs) else ():
        if result[key] != value:
            raise KeyError(key)
    return result


def _values(text: str, source: str) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value with the line that it starts on."""
    decoder = json.JSONDecoder(
        parse_int=str,
        parse_float=str,
        parse_constant=lambda word: None if word == "NaN" else word,
        object_pairs_hook=_object,
        strict=False,
    )
    line, counted, position = 1, 0, _BETWEEN.match(text).end()
    while position < len(text):
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{source}, line {error.lineno:,}, column {error.colno:,}: this is not valid JSON "
                f"({error.msg.removesuffix(' at').lower()})."
            ) from None
        except KeyError as error:
            raise InputError(
                f"{source}, from line {line:,}: an object has the key {show(error.args[0])} "
                "twice, with different values. Keep one of the two."
            ) from None
        except RecursionError:
            raise InputError(f"{source}, line {line:,}: the JSON {_TOO_DEEP}") from None
        yield line, value
        position = _BETWEEN.match(text, position).end()


def from_document(document: Any, source: str, options: Options, text: bool = False) -> Table:
    """Find the table in a list or a mapping. With `text`, it came from a JSON file."""
    for key in options.records.split(".") if options.records else ():
        if not isinstance(document, Mapping) or key not in document:
            keys = listing(document if isinstance(document, Mapping) else ()) or "none"
            raise InputError(f"{source} has no records under {show(key)}. The keys are {keys}.")
        document, options = document[key], replace(options, records=None)
    if not document:
        raise InputError(f"{source} is empty.")
    if isinstance(document, Mapping):
        return _from_mapping(document, source, options, text)
    if not isinstance(document, list):
        raise InputError(f"{source} holds a single value, and no table.")
    if hasattr(document[0], "_fields") and columns.count_roles(document[0]._fields, options) > 1:
        document = [row._asdict() if hasattr(row, "_asdict") else row for row in document]
    if isinstance(document[0], Mapping):
        place = (lambda row: f"record {row + 1:,}") if text else row_number
        return _from_records(document, source, place, text)
    if options.known_answers and not is_list(document[0]):
        return from_columns({"label": _cell(document, text)}, source)
    return from_rows(_cell(document, text) if text else document, source, options)


def _from_records(
    records: Sequence[Any], source: str, place: Place, text: bool, paths: Any = None
) -> Table:
    """Make a row of each record, or of each answer inside it. Nested keys are joined by dots.

    The answers are at the dotted `paths`, or else where a tool or the names put them.
    """
    for at, record in enumerate(records):
        if not isinstance(record, dict | Mapping):
            raise InputError(f"{source}, {place(at)}: expected a record with named fields.")
    nested.refuse_unsupported(records[0] if records else {}, source)
    asked, (split, paths) = paths is not None, _splitter(records, paths)
    origins, rows = [], []
    for at, record in enumerate(records):
        try:
            for row in split(record) if split else (record,):
                rows.append(row if _is_plain(row) else dict(_flatten(row, text)))
                origins.append(at)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = error if isinstance(error, InputError) else _INCOMPLETE
            raise InputError(f"{source}, {place(at)}: {cause}") from None
    names = dict.fromkeys(chain(*rows))
    check_shape(source, len(rows), len(names))
    cells = {name: [row.get(name) for row in rows] for name in names}
    _join_spellings(cells)
    table = Table(source, list(cells), list(cells.values()), len(rows), lambda x: place(origins[x]))
    table.records, table.text = (records, place), text
    if paths and paths[0] + nested.KEY not in cells:
        raise InputError(f"{source} has nothing at {show(paths[0])}. {columns.describe(table)}")
    return nested.with_roles(table, paths, origins, asked) if paths else table


def _splitter(records: Sequence[Record], paths: Any) -> tuple[nested.Splitter | None, list[str]]:
    sample = [*records[:_SAMPLE], *records[_SAMPLE :: len(records) // _SAMPLE + 1]]
    if paths is None and (split := next(filter(None, map(nested.tool_splitter, sample)), None)):
        return split, []
    paths = split_names(paths) if isinstance(paths, str) else paths
    paths = nested.paths_by_names(sample) if paths is None else list(map(str, paths))
    return (partial(nested.explode, paths=paths) if paths else None), paths


def exploded(table: Table, paths: Any = None) -> Table:
    """The table with a row for each answer that its cells list."""
    records, place = table.records or (_records(table), table.place)
    flat = _from_records(records, table.source, place, table.text, paths)
    return replace(flat, notes=table.notes, warnings=table.warnings)


def unnest_table(table: Table, options: Options) -> Table:
    """Explode what the user said, or the lists of a frame whose row holds a task's answers."""
    if options.explode is not None:
        return exploded(table, options.explode)
    if table.records or not table.header or not any(map(_holds_lists, table.names, table.cells)):
        return table
    split = _splitter(_records(table.sample(thinned(table.height, 1_000))), None)[0]
    return exploded(table) if split else table


def _holds_lists(name: Any, cells: Any) -> bool:
    typed = isinstance(cells, pl.Series) and cells.dtype.is_nested()
    first = () if isinstance(cells, Coded | pl.Series) else islice(cells, 20)
    return typed or str(name).endswith(nested.USERS) or any(map(is_list, first))


def _records(table: Table) -> list[Record]:
    def listed(cells: Any) -> list[Any]:
        if isinstance(cells, Coded):
            return list(map(cells.at, range(table.height)))
        cells = cells.to_list() if isinstance(cells, pl.Series) else cells
        return [cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells]

    rows = zip(*map(listed, table.cells), strict=True)
    return [dict(zip(table.names, row, strict=True)) for row in rows]


def _is_plain(record: Record) -> bool:
    """Most records hold only short text, and need no look at each value."""
    try:
        text = "".join(record.values())
    except TypeError:
        return False
    return text.isascii() and len(text) <= MAX_FIELD_CHARACTERS


def check_depth(documents: Sequence[Any], source: str) -> None:
    """Refuse JSON with more levels of lists and objects than the limit."""
    level = [item for item in documents if isinstance(item, dict | list)]
    for _ in range(MAX_DEPTH):
        inside = (item.values() if isinstance(item, dict) else item for item in level)
        level = [item for items in inside for item in items if isinstance(item, dict | list)]
        if not level:
            return
    raise InputError(f"{source}: the data {_TOO_DEEP}")


def _flatten(record: Record, text: bool, prefix: str = "") -> Iterator[tuple[Any, Any]]:
    for key, value in record.items():
        name = f"{prefix}{key}" if prefix else key
        if isinstance(value, dict) and value.keys() == {"choices"}:  # Label Studio's lists
            value = value["choices"]
        if isinstance(value, dict):
            yield from _flatten(value, text, f"{name}.")
        else:
            yield name, _cell(value, text)


def _cell(value: Any, text: bool) -> Any:
    """Check a value against the limits, and keep JSON's true and false as text."""
    if isinstance(value, str):
        if len(value) > MAX_FIELD_CHARACTERS:
            raise InputError(f"a value is over the limit of {MAX_FIELD_CHARACTERS:,} characters.")
        # JSON can escape half of a character, which no output could hold.
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if isinstance(value, list):
        return [_cell(item, text) for item in value]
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


def _from_mapping(mapping: Any, source: str, options: Options, text: bool) -> Table:
    nested.refuse_unsupported(mapping, source)
    alone = partial(_from_records, [mapping], source, lambda _: "line 1" if text else "row 0")
    if nested.is_one_record(mapping):
        return alone(text)
    values = list(mapping.values())
    roles = columns.count_roles(list(mapping), options)
    names, rows = mapping.get("columns"), mapping.get("data")  # as in pandas' orient="split"
    split = isinstance(names, list) and isinstance(rows, list)
    if split and all(isinstance(row, list) and len(row) == len(names) for row in rows):
        rows = [dict(zip(map(str, names), row, strict=True)) for row in rows]
        if isinstance(index := mapping.get("index"), list) and len(index) == len(rows):
            rows = [{"": name} | row for name, row in zip(index, rows, strict=True)]
        return from_document(rows, source, options, text)
    lists = [value for value in values if isinstance(value, list) and value]
    tables = list(filter(_size, lists))
    are_columns = roles > 1 or not tables or len(tables) < len(lists) > 2
    if are_columns and all(map(is_list, values)):
        return from_columns({key: _cell(mapping[key], text) for key in mapping}, source)
    if (key := _main_key(mapping)) is not None:  # {"name": ..., "data": [...]}
        table = from_document(mapping[key], source, options, text)
        note = f"Read the records under {show(key)}. For others, use {flag('records', 'PATH')}."
        return table.noting(note) if len(tables) > 1 else table
    if all(isinstance(value, Mapping) for value in values):
        return _from_two_levels(mapping, source, options, text)
    if len(tables) == len(values):  # {task: [{worker, label}, ...]}
        records = [{"task": key, "answers": value} for key, value in mapping.items()]
    elif options.known_answers and roles < 2:  # {task: class}
        records = [{"task": key, "label": value} for key, value in mapping.items()]
    else:
        return alone(text)
    keys = list(mapping)
    return _from_records(records, source, lambda row: f"key {show(keys[row])}", text)


def _main_key(mapping: Record) -> Any:
    """The key under which most records are, if it stands among things of other kinds."""
    values = list(islice(mapping.values(), 50))
    firsts = [value[0] if isinstance(value, list) and value else value for value in values]
    fields = [set(first) if isinstance(first, Mapping) else {type(first)} for first in firsts]
    common = any(2 * len(a & b) > len(a | b) for a, b in pairwise(fields)) or len(fields) > 20
    alike = common and len(set(map(type, values)) - {type(None)}) == 1
    if alike or not all(_size(mapping[key]) for key in mapping if columns.usual([key], "task")):
        return None
    return key if _size(mapping[key := max(mapping, key=lambda key: _size(mapping[key]))]) else None


def _size(value: Any) -> int:
    """The number of records in a value."""
    if isinstance(value, Mapping):
        return sum(isinstance(inner, Mapping) + _size(inner) for inner in value.values())
    listed = isinstance(value, list) and value and isinstance(value[0], Mapping | list)
    return len(value) if listed else 0


def _are_records(mapping: Mapping[Any, Any], options: Options) -> bool:
    """Whether the inner keys are fields, and not workers who each give one class."""
    records = list(islice(mapping.values(), 100))
    if columns.count_roles(list(records[0]), options) > (not options.known_answers):
        return True
    cells = [(key, str(value)) for record in records for key, value in record.items()]
    spread = Counter(value for _, value in set(cells))
    unique = [value for _, value in cells if spread[value] == 1]
    return len(records) > 5 and 2 * len(unique) > len(cells) and None in map(number, unique)


def _from_two_levels(mapping: Record, source: str, options: Options, text: bool) -> Table:
    """Read {task: {worker: label}}, unless the keys of one level are column names."""
    keys = list(mapping)
    if columns.count_roles(keys, options) > 1:  # pandas' default, {column: {row: value}}
        keys = list(dict.fromkeys(row for column in mapping.values() for row in column))
        check_shape(source, len(keys), len(mapping))
        records = [{name: cells.get(row) for name, cells in mapping.items()} for row in keys]
    elif options.explode is not None or _are_records(mapping, options):
        records = [{"": key, **record} for key, record in mapping.items()]
    else:
        triples = [(key, *pair) for key in keys for pair in (mapping[key] or {None: None}).items()]
        keys = [task for task, _, _ in triples]
        cells = [_cell(list(column), text) for column in zip(*triples, strict=True)]
        table = Table(source, [*columns.ROLES], cells, len(keys), lambda x: f"key {show(keys[x])}")
        return replace(table, layout="keyed")
    return _from_records(records, source, lambda row: f"key {show(keys[row])}", text)
