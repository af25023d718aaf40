"""The pass over the input: spill each block, and tally what was answered.

The reader's rules for workers and classes need only the distinct (worker, answer) pairs and how
often each occurs. So they run once on that tally, and a spilled row stores its position in it.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from jaxds.data import Annotations, responses
from jaxds.errors import flag, require_memory
from jaxds.io.read import frames
from jaxds.io.read.build import clean, find_grades, unknown_order
from jaxds.io.read.classes import refuse_free_text
from jaxds.io.read.coded import EMPTY, Coded, encode
from jaxds.io.read.columns import combine
from jaxds.io.read.grid import SkippedHeaders
from jaxds.io.read.names import id_key, match_names, trim
from jaxds.io.read.options import Options
from jaxds.io.read.ratings import as_ratings
from jaxds.io.read.table import Answers, Table
from jaxds.stream.blocks import Block
from jaxds.stream.spill import Piece, scan, store

Entry = tuple[Any, Any, bool]  # a worker and an answer as typed, and whether there is a task
_ENTRY_BYTES = 2_000  # the memory for one entry, including its worker's parameters in a fit
_ASCII_SPACE = "".join(letter for letter in map(chr, range(128)) if not trim(letter))
_ODD = r"^[\s\p{C}]|[\s\p{C}]$|[\u{ff01}-\u{ff5e}]"  # all that `id_key` trims or narrows, and more


class Scattered(NamedTuple):
    """What one block holds."""

    source: str
    path: Path  # of `task` (its key, or null), `entry` and, if any differs, `spelling`
    numbered: bool  # whether the keys are integers
    entries: list[Entry]  # in order of first appearance
    times: np.ndarray  # (entries,)
    places: list[str]  # where each first is
    task_type: pl.DataType
    order: tuple[Any, ...]  # of an ordered categorical label
    notes: list[str]
    warnings: list[str]


class Survey(NamedTuple):
    """What the whole input holds."""

    names: Annotations  # with all workers, classes and notes, and no task
    pieces: list[Piece]  # `entry` has become `response`, or EMPTY, and `first` numbers the rows
    rows: int
    task_type: pl.DataType


def scatter(block: Block, options: Options, folder: Path) -> Scattered:
    """Read a block and spill its rows."""
    table = block.open()
    worker, label = (combine(table, block.roles[role]) for role in ("worker", "label"))
    refuse_free_text(table.source, label.values, options)
    ids = id_column(table, block.roles["task"])
    if (numbers := as_integers(ids)) is not None:
        key = name = numbers
        named = numbers.is_not_null().to_numpy()
    else:
        key = id_keys(name := ids.cast(pl.String))
        named = (key != "").fill_null(False).to_numpy()
        key = key if options.merge else name

    pairs = worker.codes.astype(np.int64) * (len(label.values) + 1) + label.codes
    entry = encode(2 * (pairs + len(label.values) + 2) + named)  # the sum makes EMPTY positive
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(entry.codes), prepend=-1)).tolist()
    rows = pl.DataFrame({"task": key, "entry": entry.codes})
    if key is not name:
        rows = rows.with_columns(spelling=pl.when(name != key).then(name))
    rows = rows if named.all() else rows.with_columns(task=pl.when(pl.Series(named)).then("task"))
    where = table.locator()
    return Scattered(
        table.source,
        store(rows, folder),
        numbers is not None,
        [(worker.at(row), label.at(row), bool(named[row])) for row in firsts],
        entry.counts,
        list(map(where, firsts)),
        ids.dtype,
        label.order,
        table.notes,
        table.warnings,
    )


def survey(blocks: Iterable[Scattered], source: str, options: Options) -> Survey:
    """Join the tallies of all blocks, in order, and number the workers and classes."""
    tally, spilled, rows, numbered = _Tally(), [], 0, True
    orders, types = set(), set()
    notes: dict[str, list[str]] = {}
    warnings: dict[str, list[str]] = {}
    for block in blocks:
        spilled.append((block.path, rows, tally.add(block)))
        rows, numbered = rows + int(block.times.sum()), numbered and block.numbered
        types.add(block.task_type)
        orders.add(block.order)
        notes.setdefault(block.source, []).extend(block.notes)
        warnings.setdefault(block.source, []).extend(block.warnings)
    answers = tally.as_answers(source)
    for file, messages in notes.items():
        prefix = f"{file}: " * (len(notes) > 1)
        answers.notes += [prefix + note for note in _condense(messages)]
        answers.warnings += [prefix + x for x in warnings[file][:1]]  # all are about the encoding
    kept, _, worker, label = clean(answers, options)
    grades = find_grades(label.values, orders.pop() if len(orders) == 1 else (), options)
    if options.ordered and grades is not None:
        if not grades:
            raise unknown_order(label.values)
        label = label.recode(match_names(label.values, grades, labels=True), list(grades))
    entries = Annotations(
        *(np.arange(len(worker.codes)), worker.codes, label.codes, None),
        *(range(len(worker.codes)), tuple(worker.values), tuple(label.values)),
        repeats=options.repeats,
        notes=tuple(answers.notes),
        warnings=tuple(answers.warnings),
    )
    if options.ratings:
        entries = as_ratings(entries, options.classes, tally.times[kept])
    numbers = np.full(len(kept), EMPTY, np.int32)
    numbers[np.flatnonzero(kept)[entries.task]] = responses(entries)
    pieces = [_piece(path, start, numbers[at], numbered) for path, start, at in spilled]
    names = entries.select(slice(0))
    return Survey(names, pieces, rows, types.pop() if len(types) == 1 else pl.String())


def _piece(path: Path, start: int, numbers: np.ndarray, numbered: bool) -> Piece:
    rows = scan(path).with_row_index("first")
    rows = rows.with_columns(
        pl.col("first").cast(pl.Int64) + start,
        pl.col("task").cast(pl.Int64 if numbered else pl.String),
        response=pl.col("entry").replace_strict(np.arange(len(numbers)), numbers),
    )
    return Piece(path, rows.drop("entry").drop_nulls("task"))


class _Tally:
    """The distinct entries of all blocks so far."""

    def __init__(self) -> None:
        self.positions: dict[Entry, int] = {}
        self.places: list[str] = []
        self.times = np.zeros(0, np.int64)

    def add(self, block: Scattered) -> np.ndarray:
        """Count a block's entries, and return their positions."""
        for entry, place in zip(block.entries, block.places, strict=True):
            if entry not in self.positions:
                self.positions[entry] = len(self.places)
                self.places.append(place)
        require_memory(
            len(self.places) * _ENTRY_BYTES,
            f"the {len(self.places):,} or more different pairs of a worker and an answer in "
            f"{block.source}",
            "If a column holds ids of rows or free text, choose another with "
            f"{flag('worker', 'COLUMN')} or --label COLUMN.",
        )
        positions = np.array([self.positions[entry] for entry in block.entries], np.int32)
        self.times = np.pad(self.times, (0, len(self.places) - len(self.times)))
        np.add.at(self.times, positions, block.times)
        return positions

    def as_answers(self, source: str) -> Answers:
        """The tally as a table with one row an entry. All tasks get the same placeholder name."""
        workers, labels, named = ([entry[at] for entry in self.positions] for at in range(3))
        label = encode(labels)
        return Answers(
            source,
            Coded(np.where(np.array(named, bool), 0, EMPTY).astype(np.int32), ["task"]),
            encode(workers),
            Coded(label.codes, label.values, self.times),
            self.places.__getitem__,
        )


def _condense(notes: Sequence[str]) -> list[str]:
    """Each note of a file once, with the sum of its repeated headers."""
    headers = SkippedHeaders.of(sum(x.rows for x in notes if isinstance(x, SkippedHeaders)))
    return list(dict.fromkeys(headers if isinstance(x, SkippedHeaders) else x for x in notes))


def id_column(table: Table, positions: Sequence[int]) -> pl.Series:
    """The ids in one column as text or integers, or those in several joined as `combine` does."""
    parts = [_as_series(table.cells[at]) for at in positions]
    if len(parts) == 1:
        return parts[0]
    texts = [part.cast(pl.String) for part in parts]
    cells = [pl.when(id_keys(text) != "").then(text) for text in texts]
    escaped = [cell.str.replace_all("|", r"\|", literal=True).fill_null("") for cell in cells]
    joined = pl.concat_str(escaped, separator=" | ")
    return pl.select(pl.when(pl.coalesce(cells).is_not_null()).then(joined)).to_series()


def as_integers(ids: pl.Series) -> pl.Series | None:
    """The ids as Int64 if that loses nothing, as it would of "007". Those sort and spill faster."""
    numbers = ids.cast(pl.Int64, strict=False)
    if numbers.null_count() > ids.null_count():
        return None
    return numbers if ids.dtype.is_integer() or numbers.cast(pl.String).equals(ids) else None


def id_keys(names: pl.Series) -> pl.Series:
    """`id_key` of each name. Only the names that it may change are looked at one by one."""
    text = np.frombuffer(names.str.join("").item().encode(), np.uint8)
    if len(text) and ord(" ") < text.min() <= text.max() < 128:
        return names
    size = names.str.len_bytes()
    suspects = (names.str.strip_chars(_ASCII_SPACE).str.len_chars() != size).arg_true()
    some = names.gather(suspects)
    odd = some.str.contains(_ODD) | (some.str.normalize("NFC") != some)
    if not odd.any():
        return names
    return names.clone().scatter(suspects.filter(odd), list(map(id_key, some.filter(odd))))


def _as_series(cells: Any) -> pl.Series:
    if frames.is_pandas(cells, "Series") and hasattr(cells.array, "__arrow_array__"):
        cells = pl.from_pandas(cells)
    elif frames.is_pandas(cells, "Series") and cells.dtype.kind in "iu":
        cells = pl.Series(cells.to_numpy())
    if isinstance(cells, pl.Series) and (cells.dtype.is_integer() or cells.dtype == pl.String):
        return cells
    coded = encode(cells)
    names = [name if isinstance(name, str) else str(trim(name)) for name in coded.values]
    return pl.Series([None, *names], dtype=pl.String).gather(coded.codes + 1)
