"""CSV and its relatives. Polars reads regular files; Python's lenient parser reads the rest."""

import io
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, partial
from importlib.util import find_spec, module_from_spec
from itertools import dropwhile, islice, zip_longest
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from jaxds.errors import InputError, flag
from jaxds.io.read import grid
from jaxds.io.read.coded import is_padded
from jaxds.io.read.columns import count_roles, usual
from jaxds.io.read.limits import MAX_COLUMNS, MAX_FIELD_CHARACTERS, MAX_ROW_CHARACTERS, check_shape
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table

# On a tie the earlier wins: commas also occur in numbers and sentences, tabs hardly ever.
_SEPARATORS = ("\t", ";", "|", ",")
_SPELLED_OUT = {"tab": "\t", "\\t": "\t", "space": " "}
_EXCEL_HINT = re.compile(rb'"?sep=([^\r\n"\x80-\xff])"?[,;\t]*(?=[\r\n])')
_NUMERAL = re.compile("0|[1-9][0-9]{0,8}")
_SNIFF_BYTES = 2**18
_SCAN_BYTES = 2**22  # searched for quotes at one time
_BATCH_CELLS = 500_000  # held as Python lists at one time

_scan = partial(pl.scan_csv, has_header=False, missing_columns="insert")
Body = tuple[pl.DataFrame, Callable[[int], str]]  # the rows below the header, and their lines
Row = tuple[int, list[str]]  # the line on which it starts, and its cells

# A second instance of Python's CSV parser, since the limit of `csv` holds for the whole process.
_spec: Any = find_spec("_csv")
_spec.loader.exec_module(csv := module_from_spec(_spec))
csv.field_size_limit(MAX_FIELD_CHARACTERS)


class Text(NamedTuple):
    """Whole rows in UTF-8, and how to read them."""

    data: bytes
    source: str
    separator: str
    line: int = 1  # where they start in their file
    quoted: bool = True  # whether quotation marks enclose cells


def read_delimited(data: bytes, source: str, options: Options) -> Table:
    """Read UTF-8 text as a table of text cells."""

    def read(text: Text) -> Table:
        sample = [row for _, row in islice(_records(text), grid.SAMPLE_ROWS)]
        start = grid.find_start(sample, source, options)
        header, below = sample[start.row], sample[(first := start.row + start.header) :]
        if start.header and _has_row_names(header, below):
            header.insert(0, "")
        width = len(header) if start.header else max(map(len, below))
        named = start.header and bool(usual(header, "task") or not header[0])
        return grid.make_table(source, sample, start, *_read_body(text, first, width, named))

    hint = _EXCEL_HINT.match(data)
    separator = find_separator(data, options)
    return _leniently(read, Text(data[hint.end() :] if hint else data, source, separator))


def _read_body(text: Text, first: int, width: int, named: bool) -> Body:
    """Read the rows from the `first` on. If they are not `named`, their positions count."""
    head = list(islice(_records(text), first, grid.SAMPLE_ROWS))
    widest = max([width, *(len(row) for _, row in head)])
    check_shape(text.source, _count_rows(text.data), widest)
    is_long = text.line > 1 or first + len(head) == grid.SAMPLE_ROWS > first
    body = _read_regular(text, head, width, widest, named) if text.quoted and is_long else None
    return body or _read_irregular(islice(_records(text), first, None), text.source, width)


def read_later(text: Text, header: list[Hashable], last: bool) -> Table:
    """Read later rows of a table with this header. Only the `last` can end in a row of totals."""

    def read(text: Text) -> Table:
        body, place = _read_body(text, 0, len(header), named=True)
        table = Table(text.source, header, body.get_columns(), body.height, place, text=True)
        table = grid.without_headers(table, body)
        return grid.without_total(table, body) if last else table

    return _leniently(read, text)


def find_separator(data: bytes, options: Options) -> str:
    """The user's separator, or that of Excel's first line, or the one that the text suggests."""
    if options.separator is None:
        return hint[1].decode() if (hint := _EXCEL_HINT.match(data)) else _sniff(data, options)
    separator = _SPELLED_OUT.get(options.separator, options.separator)
    if not isinstance(separator, str) or len(separator) != 1 or separator in '"\r\n\0':
        raise InputError(f"the separator must be one character, 'tab' or 'space': {separator!r}")
    return separator


def _leniently(read: Callable[[Text], Table], text: Text) -> Table:
    try:
        return read(text)
    except _QuoteError:
        # Many programs write tab-separated text with no quoting, and quotes as they come.
        if text.separator != "\t" or not _lines_are_rows(text.data, text.separator):
            raise
        note = "Read quotation marks as ordinary text, since every line is a whole row."
        return read(text._replace(quoted=False)).noting(note)


def whole_rows(data: bytes, separator: str) -> int:
    """The length of the text up to its last line break that is outside a quoted cell."""
    end = data.rfind(b"\n") + 1
    if b'"' not in data:
        return end
    quotes = data.count(b'"', 0, end)
    while quotes % 2 and end:
        end, before = data.rfind(b"\n", 0, data.rfind(b'"', 0, end)) + 1, end
        quotes -= data.count(b'"', end, before)
    if end and _quotes_are_regular(data[:end], separator):
        return end
    # A quotation mark inside an unquoted cell opens nothing, so counting marks is not enough.
    edge = rb"\r\n" + re.escape(separator.encode())
    cell = rb' *+"(?:[^"]++|"")*+"[^%s]*+|(?! *")[^%s]*+' % (edge, edge)
    row = rb"(?:(?:%s)(?:\r|%s))*+(?:%s)\n" % (cell, re.escape(separator.encode()), cell)
    rows = re.match(rb"(?:%s)*+" % row, data)
    return rows.end() if rows else 0


def _lines_are_rows(data: bytes, separator: str) -> bool:
    """Whether all lines below any title have the same number of separators."""
    lines = (line for line in io.BytesIO(data) if line.strip(b"\r\n"))
    counts = dropwhile(lambda count: not count, (line.count(separator.encode()) for line in lines))
    first = next(counts, 0)
    return all(count == first for count in counts)


def _is_full(line: str, separator: str, width: int) -> bool:
    """Whether a line inside a quoted cell could be a row of its own."""
    cells = line.split(separator)
    return len(cells) == width > 2 and sum(bool(cell.strip(' "\r\n')) for cell in cells) > 2


class _QuoteError(InputError):
    """A quotation mark opens a cell, and nothing closes it properly."""


def _count_rows(data: bytes) -> int:
    """About how many rows a text has: its line breaks outside quotation marks."""
    text, rows, seen = np.frombuffer(data, np.uint8), 0, 0
    mark = ord("\n" if b"\n" in data else "\r")
    for start in range(0, len(text), _SCAN_BYTES):
        part = text[start : start + _SCAN_BYTES]
        breaks, quotes = part == mark, np.flatnonzero(part == ord('"'))
        if seen or len(quotes):
            breaks = (seen + np.searchsorted(quotes, np.flatnonzero(breaks))) % 2 == 0
        rows, seen = rows + int(np.count_nonzero(breaks)), seen + len(quotes)
    return rows


def _sniff(data: bytes, options: Options) -> str:
    """Choose the separator that reveals known column names, or else the most even rows."""
    text = data[:_SNIFF_BYTES].decode(errors="ignore")
    lines = io.StringIO(text, newline="").readlines()

    def merit(separator: str) -> tuple[bool, int]:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = list(islice(filter(None, reader), grid.SAMPLE_ROWS))
        widths = Counter(len(row) for row in rows if len(row) > 1)
        named = any(
            len(row) > 1 and count_roles(row, options) > 1 for row in rows[: grid.TITLE_ROWS]
        )
        return named, max(widths.values(), default=0)

    present = [separator for separator in _SEPARATORS if separator in text]
    if len(present) > 1:
        return max(present, key=merit)
    return present[0] if present else " " if " " in text.strip() else ","


def _records(text: Text) -> Iterator[Row]:
    """Yield each row with the line that it starts on."""
    data, source, separator, line, quoted = text
    consumed: list[str] = []
    room = MAX_ROW_CHARACTERS  # left in the present row

    def lines() -> Iterator[str]:
        nonlocal room
        file = io.TextIOWrapper(io.BytesIO(data), "utf-8", newline="")
        while piece := file.readline(room):
            consumed.append(piece)
            room -= len(piece)
            yield piece
        # An extra line at the end makes an unclosed quote on the last line span two.
        consumed.append("\n")
        yield "\n"

    even = cache(partial(_lines_are_rows, data, separator))
    quote = '"' if quoted else None
    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, quotechar=quote)
    try:
        for row in reader:
            if len(row) > MAX_COLUMNS:
                check_shape(f"{source}, line {line:,}", 1, len(row))
            if not room:
                raise InputError(
                    f"{source}, line {line:,}: the row is longer than the limit of "
                    f"{MAX_ROW_CHARACTERS:,} characters. Remove the columns that you do not need."
                )
            if len(consumed) > 1:  # leniency here would let a stray quote swallow whole rows
                if all(_is_full(piece, separator, len(row)) for piece in consumed) and even():
                    raise csv.Error
                spanning = [piece.rstrip() + "\n" for piece in consumed]
                list(csv.reader(spanning, delimiter=separator, skipinitialspace=True, strict=True))
            yield line, row
            line += len(consumed)
            consumed.clear()
            room = MAX_ROW_CHARACTERS
    except csv.Error as error:
        if "limit" in str(error):
            raise InputError(
                f"{source}, line {line:,}: a cell is longer than the limit of "
                f"{MAX_FIELD_CHARACTERS:,} characters. Look for a quotation mark that is not "
                "closed, or remove that column."
            ) from None
        raise _QuoteError(
            f"{source}, line {line:,}: a quotation mark opens a cell and is not closed at the "
            'end of one. Inside a quoted cell, write a quotation mark twice ("").'
        ) from None


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """R's `write.table` writes a name before each row, and no header cell above them."""
    rows = [row for row in rows if row]
    longer = len(rows) > 1 and all(len(row) == len(header) + 1 for row in rows)
    return longer and any(x[-1].strip() for x in rows) and len({x[0] for x in rows}) == len(rows)


def _collect(cells: pl.LazyFrame, numbered: Sequence[int]) -> pl.DataFrame:
    """Keep these columns as integers if that loses nothing. They take a quarter of the memory."""
    text = pl.nth(numbered)
    number = text.cast(pl.Int32, strict=False)
    parsed = pl.when(is_padded(text)).then(-1).when(text.is_not_null()).then(number.fill_null(-1))
    frame = cells.with_columns(parsed.name.keep()).collect(engine="streaming")
    exact = [at for at in numbered if not (frame.to_series(at) == -1).any()]
    return frame if len(exact) == len(numbered) else _collect(cells, exact)


def _read_regular(text: Text, head: list[Row], width: int, widest: int, named: bool) -> Body | None:
    """Read with Polars from the `head` on, or return None where it would fail or differ."""
    data, separator, line = text.data, text.separator, head[0][0]
    # Polars misreads lone carriage returns, and quotes that do not enclose a cell.
    returns = b"\r" in data and data.count(b"\r") != data.count(b"\r\n")
    if returns or separator == " " or not separator.isascii():
        return None
    if b'"' in data and not _quotes_are_regular(data, separator):
        return None
    starts = [list(filter(None, x)) for x in zip_longest(*(row for _, row in head))][:width]
    numbered = [at for at, x in enumerate(starts) if x and all(map(_NUMERAL.fullmatch, x))]
    try:
        schema = {str(at): pl.String for at in range(widest)}
        cells = _scan(data, separator=separator, skip_lines=line - text.line, schema=schema)
        frame = _collect(cells, numbered if text.line == 1 else [])  # a stream parses its own
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        return None
    for spare in frame.columns[width:]:  # some programs end each row with a separator
        if frame.drop_in_place(spare).str.strip_chars().str.len_bytes().sum():
            return None
    if not named and frame.select(pl.all_horizontal(pl.all().is_null()).any()).item():
        return None  # by position, a row of empty cells is a task and a blank line is not
    if len(data) > MAX_FIELD_CHARACTERS:
        longest = frame.select(pl.col(pl.String).str.len_bytes().max().fill_null(0))
        if any(column.item() > MAX_FIELD_CHARACTERS for column in longest):
            return None
    breaks: Any = ()  # the row of each line break inside a cell
    if b'"' in data and pl.String in frame.dtypes:
        inside = pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n", literal=True))
        breaks = np.repeat(np.arange(frame.height), frame.select(inside).to_series().to_numpy())
        if len(breaks) and _lines_are_rows(data, separator):
            return None
    return frame, lambda row: f"line {line + row + bisect_left(breaks, row):,}"


def _quotes_are_regular(data: bytes, separator: str) -> bool:
    """Whether quotes pair up, and each pair encloses a whole cell or adjoins the next pair."""
    text, seen = np.frombuffer(data, np.uint8), 0
    is_edge = np.isin(np.arange(256), list(f'{separator}\r\n"'.encode()))
    for start in range(0, len(text), _SCAN_BYTES):
        quotes = start + np.flatnonzero(text[start : start + _SCAN_BYTES] == ord('"'))
        opening, closing = quotes[seen % 2 :: 2], quotes[1 - seen % 2 :: 2]
        if not is_edge[text.take(np.append(opening - 1, closing + 1), mode="clip")].all():
            return False
        seen += len(quotes)
    return seen % 2 == 0


def _read_irregular(records: Iterator[Row], source: str, width: int) -> Body:
    schema = {str(at): pl.String for at in range(width)}
    frames, lines = [pl.DataFrame(schema=schema)], [np.zeros(0, int)]
    records = ((line, row) for line, row in records if len(row) > 1 or (row and row[0].strip()))
    while batch := list(islice(records, _BATCH_CELLS // width)):
        for line, row in batch:
            if len(row) > width and any(cell.strip() for cell in row[width:]):
                raise InputError(
                    f"{source}, line {line:,}: the row has {len(row)} cells, and the table has "
                    f"{width} columns. Put a cell that holds the separator in double quotes, or "
                    f"give the right {flag('separator', 'CHARACTER')}."
                )
        check_shape(source, sum(map(len, lines)) + len(batch), width)
        rows = [row[:width] + [""] * (width - len(row)) for _, row in batch]
        frames.append(pl.DataFrame(rows, schema=schema, orient="row"))
        lines.append(np.array([line for line, _ in batch]))
    starts = np.concatenate(lines)
    return pl.concat(frames), lambda row: f"line {starts[row]:,}"
