"""Cut long tables into blocks of rows, each of which any process can read by itself.

The columns are recognised in the first rows of each file, by the rules for a whole one.
"""

import os
import re
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from jaxds.errors import InputError, NotApplicableError
from jaxds.io.read import frames
from jaxds.io.read.build import build
from jaxds.io.read.comparisons import find_compared
from jaxds.io.read.delimited import Text, find_separator, read_delimited, read_later, whole_rows
from jaxds.io.read.doubts import Adviser, Unclear
from jaxds.io.read.frames import looks_like_json
from jaxds.io.read.limits import MAX_ROW_CHARACTERS, damaged
from jaxds.io.read.options import Options
from jaxds.io.read.sources import (
    detect,
    is_workbook,
    open_packed,
    opening,
    reading_parquet,
    scan_parquet,
    to_utf8,
)
from jaxds.io.read.table import Table
from jaxds.io.read.tables import find_all

BLOCK_BYTES, BLOCK_ROWS = 2**25, 2**21
# The sample must be so large that some tasks recur even in shuffled rows. Otherwise the task column
# would look like a column of row numbers.
SAMPLE_BYTES, SAMPLE_ROWS = 2**21, 2**16
_EDGE_BYTES = 2**16
_CHUNK_BYTES = 2**20


class CannotStream(NotApplicableError):
    """The input or an option needs all labels in memory at once."""


class Block(NamedTuple):
    """Some consecutive rows, not yet read."""

    open: Callable[[], Table]
    roles: dict[str, list[int]]  # the columns of the task, the worker and the label


class Blocks(NamedTuple):
    """A source whose columns are known."""

    source: str
    cut: Callable[[], Iterator[Block]]
    notes: list[str]
    warnings: list[str]


class _Extent(NamedTuple):
    """A range of bytes in a file. Its reader opens the file, so the bytes need not be sent."""

    path: str
    start: int
    size: int

    def __bytes__(self) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(self.start)
            return file.read(self.size)


def open_blocks(source: str, options: Options, several: bool) -> Blocks:
    """Recognise a file or a folder of Parquet parts. `several` says that there are others."""
    path = os.path.expanduser(source)
    if source == "-" or (
        os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    ):
        raise CannotStream("standard input and pipes cannot be streamed")
    if options.sheet is not None or _is_workbook(path):
        raise CannotStream(f"{source} cannot be streamed, as it is read as a workbook")
    return (_open_parquet if is_parquet(source) else _open_text)(source, options, several)


def recognise(
    sample: Table, options: Options, several: bool
) -> tuple[dict[str, list[int]], list[str], list[str]]:
    """The columns of a long table, and the notes and warnings that come of choosing them."""
    block_notes, doubts = len(sample.notes), len(sample.warnings)  # which the blocks report
    paths = [] if sample.source == "the frame" else [sample.source]
    adviser = Adviser(
        lambda x: find_compared([[sample]], x) if x.rank else build(find_all([[sample]], x), x),
        paths,
        "in the first rows, ",
    )
    try:
        with adviser.refusals(options):
            answers = find_all([[sample]], options)
    except Unclear:
        if not several:
            raise
        answers = None  # perhaps each file is a worker
    if answers is None or answers.roles is None:
        raise CannotStream(
            f"{sample.source} cannot be streamed, as it is not a plain table of task, worker and "
            "label with one row an answer"
        )
    unused = ["The known answers in the input are not used."] if answers.gold else []
    warnings = adviser.warnings(answers.warnings[doubts:], options)
    return answers.roles, answers.notes[block_notes:] + unused, list(warnings)


def _is_workbook(path: str) -> bool:
    """Look at both ends of the file, since a zip file lists its members at its end."""
    if not os.path.isfile(path):
        return False
    with opening(path), open(path, "rb") as file:
        head = file.read(_EDGE_BYTES)
        file.seek(max(os.path.getsize(path) - _EDGE_BYTES, 0))
        return is_workbook(head + file.read())


def _open_parquet(source: str, options: Options, several: bool) -> Blocks:
    with reading_parquet(source):
        scan = frames.flatten(scan_parquet(source))
        sample, height = scan.head(SAMPLE_ROWS).collect(), scan.select(pl.len()).collect().item()
    roles, notes, warnings = recognise(frames.from_polars(sample, source), options, several)
    used = [at for positions in roles.values() for at in positions]
    roles = {role: list(map(used.index, positions)) for role, positions in roles.items()}
    scan = scan.select(pl.nth(used))

    def cut() -> Iterator[Block]:
        for start in range(0, height, BLOCK_ROWS):
            yield Block(partial(_read_slice, scan.slice(start, BLOCK_ROWS), source, start), roles)

    return Blocks(source, cut, notes, warnings)


def _read_slice(rows: pl.LazyFrame, source: str, start: int) -> Table:
    with reading_parquet(source):
        table = frames.from_polars(rows.collect(), source)
    return replace(table, place=lambda row: frames.row_number(start + row))


def _open_text(source: str, options: Options, several: bool) -> Blocks:
    with closing(chunks(source, SAMPLE_BYTES)) as content:
        head = next(content, b"")
    separator = find_separator(_check_text(head, source, options), options)
    options = replace(options, separator=separator)
    with closing(_pieces(source, separator)) as pieces:
        sample = _read_first(next(pieces, (b"",))[0], source, options)
    header, names = sample.header, list(sample.names)
    roles, notes, warnings = recognise(sample, options, several)

    def cut() -> Iterator[Block]:
        path = os.path.abspath(os.path.expanduser(source))
        plain, start, line = not is_packed(source), 0, 1
        for piece, last in _pieces(source, separator):
            text = _Extent(path, start, len(piece)) if plain else piece
            later = partial(_read_later, text, source, options, names, line, last and header)
            yield Block(later if start else partial(_read_first, text, source, options), roles)
            start, line = start + len(piece), line + piece.count(b"\n")

    return Blocks(source, cut, notes, warnings)


def _check_text(head: bytes, source: str, options: Options) -> bytes:
    """The first lines as UTF-8, if they are those of a file that can be cut at line breaks."""
    if head.startswith((b"PK\x03\x04", b"PAR1", b"\x93NUMPY")):
        raise CannotStream(f"{source} cannot be streamed, as it is neither CSV nor plain Parquet")
    if re.match("utf.?(16|32)", str(options.encoding or detect(head[: len(head) // 4 * 4])), re.I):
        raise CannotStream(f"{source} cannot be streamed, as it is in UTF-16 or UTF-32")
    if b"\r" in head and b"\n" not in head:
        raise CannotStream(f"{source} cannot be streamed, as its lines end in carriage returns")
    text = to_utf8(head[: head.rfind(b"\n") + 1] or head, source, options.encoding)[0]
    if options.separator is None and looks_like_json(text, source):
        raise CannotStream(f"{source} cannot be streamed, as it is JSON")
    return text


def _pieces(source: str, separator: str) -> Generator[tuple[bytes, bool], None, None]:
    """The text in runs of whole rows, and whether each is the last. The first is the sample."""
    rest, size = b"", SAMPLE_BYTES
    for chunk in chunks(source, SAMPLE_BYTES, BLOCK_BYTES):
        if len(rest) >= size:
            end = whole_rows(rest, separator)
            if len(rest) - end > MAX_ROW_CHARACTERS:  # the reader will say what is wrong
                last_line = rest.rfind(b"\n") + 1
                end = last_line if last_line > end else len(rest)
            if 2 * end >= size:
                yield rest[:end], False
                rest, size = rest[end:], BLOCK_BYTES
        rest += chunk
    yield rest, True


def _read_first(text: bytes | _Extent, source: str, options: Options) -> Table:
    data, warnings = to_utf8(bytes(text), source, options.encoding)
    table = read_delimited(data, source, options)
    table.warnings += warnings
    return table


def _read_later(
    text: bytes | _Extent,
    source: str,
    options: Options,
    names: list[Hashable],
    line: int,
    last: bool,
) -> Table:
    data, warnings = to_utf8(bytes(text), source, options.encoding, line)
    table = read_later(Text(data, source, str(options.separator), line), names, last)
    table.warnings += warnings
    return table


class Size(NamedTuple):
    """The rows of tables, and the bytes of their text when unpacked."""

    rows: float
    text: float


def exceeds(sources: Iterable[str], limit: Size) -> bool:
    """Whether files and folders together pass a limit. Reading stops as soon as they do."""
    rows = text = 0
    for source in sources:
        with suppress(InputError), closing(_sizes(source)) as sizes:  # the reader will report it
            for more_rows, more_text in sizes:
                rows, text = rows + more_rows, text + more_text
                if rows > limit.rows or text > limit.text:
                    return True
    return False


def chunks(source: str, first: int, later: int | None = None) -> Generator[bytes, None, None]:
    """The unpacked content of a file, in chunks of these sizes."""
    unpacking = damaged(source, "incomplete compressed file")
    with opening(source), open(os.path.expanduser(source), "rb") as file, unpacking:
        content, size = open_packed(file, source) or file, first
        while chunk := content.read(size):
            yield chunk
            size = later or first


def is_parquet(source: str) -> bool:
    """Whether a path is a Parquet file, or a folder, which can only hold those."""
    path = os.path.expanduser(source)
    if os.path.isdir(path):
        return True
    with opening(source), open(path, "rb") as file:
        head = file.read(4096)
    return head.startswith(b"PAR1") and b"\0" in head


def is_packed(source: str) -> bool:
    """Whether a file is compressed."""
    with opening(source), open(os.path.expanduser(source), "rb") as file:
        return open_packed(file, source) is not None


def _sizes(source: str) -> Generator[tuple[int, int], None, None]:
    """The rows and the bytes of one chunk after another. A pipe is left unread."""
    path = os.path.expanduser(source)
    if not (os.path.isfile(path) or os.path.isdir(path)):
        return
    if is_parquet(source):
        with reading_parquet(source):
            yield scan_parquet(source).select(pl.len()).collect().item(), 0
        return
    for chunk in chunks(source, _CHUNK_BYTES):
        yield int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))), len(chunk)
