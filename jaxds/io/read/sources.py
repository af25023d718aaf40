"""Open whatever the user gave as tables. A file's format is told from its content, not its name."""

import codecs
import io
import math
import os
import re
import sys
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
from charset_normalizer import from_bytes

from jaxds.errors import SHOWN_COLUMNS, SHOWN_NAMES, InputError, flag, listing, require_memory, show
from jaxds.io.paths import PARQUET, expand, files_in
from jaxds.io.read import frames
from jaxds.io.read.delimited import read_delimited
from jaxds.io.read.frames import check_depth, from_document, looks_like_json, read_json
from jaxds.io.read.grid import SAMPLE_ROWS, find_start, make_table
from jaxds.io.read.limits import MAX_SHEET_CELLS, MAX_UNPACKED_BYTES, check_shape, damaged
from jaxds.io.read.nested import refuse_markup
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table

_PATH = str | os.PathLike
_CHUNK_BYTES = 2**24
_PACKED = {"gzip": b"\x1f\x8b", "bz2": rb"BZh[1-9]1AY&SY", "lzma": b"\xfd7zXZ\0"}
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]
_NAME = re.compile(r'[^\0-\x1f,;"]{0,20}[^\0-\x7f][^\0-\x1f,;"]{0,20}')
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_EXTENT = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]{1,3})(\d{1,9})"')
_EXTENT_BYTES = 4096  # a sheet states its extent before its cells
_MERGE = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]{1,3})(\d{1,9}):([A-Z]{1,3})(\d{1,9})"')


def split(source: Any) -> list[Any]:
    """Separate a folder, a pattern or a list of files or frames into its members."""
    if isinstance(source, Iterator) and not _is_file(source):
        source = list(source)
    members = source if isinstance(source, list | tuple) and source else [source]
    whole = all(_is_file(x) or hasattr(type(x), "columns") for x in members)
    return [file for member in members for file in expand(member)] if whole else [source]


def open_tables(source: Any, options: Options) -> list[Table]:
    """Open one source. Only a workbook gives more than one table."""
    if _is_file(source):
        return _open_file(source, options)
    if frames.is_pandas(source, "Series", "DataFrame"):
        return [frames.from_pandas(source.to_frame("label") if source.ndim == 1 else source)]
    if isinstance(source, pl.LazyFrame):
        return [frames.from_polars(source.collect())]
    if hasattr(source, "__arrow_c_stream__") and hasattr(source, "schema"):
        return [frames.from_polars(pl.DataFrame(source))]
    if hasattr(source, "tocoo") or hasattr(source, "__array__"):
        return [(frames.from_sparse if hasattr(source, "tocoo") else frames.from_array)(source)]
    if isinstance(source, Iterable) and not isinstance(source, bytes | bytearray):
        keyed = isinstance(source, Mapping)
        document, name = (source, "the mapping") if keyed else (list(source), "the list")
        check_depth([document], name)
        return [from_document(document, name, options)]
    raise InputError(
        f"cannot read labels from {type(source).__name__}: give a path, an open file, a frame, "
        "an array, or (task, worker, label) rows"
    )


def paths_of(source: Any) -> list[str]:
    """The paths as they were given, if that is all that the source is."""
    given = source if isinstance(source, list | tuple) else [source]
    return list(map(os.fsdecode, given)) if all(isinstance(x, _PATH) for x in given) else []


def _is_file(source: Any) -> bool:
    opened = callable(getattr(type(source), "read", None)) or hasattr(source, "readline")
    return opened or isinstance(source, _PATH)


def _open_file(file: Any, options: Options) -> list[Table]:
    """Read a path, a folder of Parquet parts, "-" for standard input, or an open file."""
    if isinstance(file, _PATH) and os.path.isdir(os.path.expanduser(file)):
        return [_read_parquet(scan_parquet(folder := os.fsdecode(file)), folder)]
    content, source = _load(file)
    if isinstance(content, str):
        data, encoding = content.encode(errors="replace"), None
    else:
        data, encoding = _unpack(content, source), options.encoding
    if is_workbook(data):
        return list(_read_workbook(data, source, options))
    if options.sheet is not None:
        raise InputError(f"{source} is not a workbook, so it has no sheet to choose.")
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\0" in data[:_CHUNK_BYTES]):
        return [_read_parquet(pl.scan_parquet(io.BytesIO(data)), source)]
    if data.startswith(b"\x93NUMPY"):
        with damaged(source, "incomplete NumPy file"):
            return [frames.from_array(np.load(io.BytesIO(data), allow_pickle=False), source)]
    data, warnings = to_utf8(data, source, encoding)
    refuse_markup(data, source)
    is_json = options.separator is None and looks_like_json(data, source)
    table = (read_json if is_json else read_delimited)(data, source, options)
    table.warnings += warnings
    return [table]


def _read_parquet(scan: pl.LazyFrame, source: str) -> Table:
    with reading_parquet(source):
        check_shape(source, scan.select(pl.len()).collect().item(), len(scan.collect_schema()))
        return frames.from_polars(scan.collect(), source)


def scan_parquet(source: str) -> pl.LazyFrame:
    """A Parquet file, or a folder of parts. A subfolder such as `worker=ann` gives a column."""
    path = Path(os.path.abspath(os.path.expanduser(source)))
    if not path.is_dir():
        return pl.scan_parquet(path, glob=False, hive_partitioning=False)
    parts = [part for part in files_in(path) if part.suffix in PARQUET]
    if not parts:
        raise InputError(
            f"{source} is a folder with no tables that jaxds knows by their endings. "
            "Name the files in it instead."
        )
    keys = {step.partition("=")[0]: pl.String for step in parts[0].parts[:-1] if "=" in step}
    keyed = any("=" in str(part.relative_to(path).parent) for part in parts)
    schema = keys if keyed else None
    return pl.scan_parquet(parts, glob=False, hive_partitioning=keyed, hive_schema=schema)


@contextmanager
def reading_parquet(source: str) -> Iterator[None]:
    """Turn Polars' errors into one that names the file."""
    with damaged(source, "incomplete Parquet file"):
        try:
            yield
        except (pl.exceptions.SchemaError, pl.exceptions.ColumnNotFoundError) as error:
            reason = str(error).partition("\n")[0].partition(", hint")[0]
            problem = f"the parts of {source} differ in their columns ({reason})"
            raise InputError(f"{problem}. Name the files instead.") from None


def _load(file: Any) -> tuple[bytes | str, str]:
    name = os.fsdecode(file) if isinstance(file, _PATH) else getattr(file, "name", None)
    if file == "-":
        file, name = getattr(sys.stdin, "buffer", sys.stdin), "standard input"
    with opening(source := name if isinstance(name, str) else "the file"):
        if isinstance(file, _PATH):
            return Path(os.path.expanduser(source)).read_bytes(), source
        return file.read(), source


@contextmanager
def opening(source: str) -> Iterator[None]:
    """Turn the system's errors into one that names the file."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError:
        advice = " Download it first." if "://" in source else ""
        raise InputError(f"{source}: no such file.{advice}") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{source} cannot be read: {reason}.") from None


def _unpack(data: bytes, source: str) -> bytes:
    with damaged(source, "incomplete compressed file"):
        if is_workbook(data) or (stream := open_packed(io.BytesIO(data), source)) is None:
            return data
        unpacked = io.BytesIO()
        while chunk := stream.read(_CHUNK_BYTES):
            unpacked.write(chunk)
            require_memory(3 * unpacked.tell(), f"the contents of {source}", "Split the file.")
            _check_unpacked(source, unpacked.tell(), "Unpack it first, and read that.")
        return unpacked.getvalue()


def _check_unpacked(source: str, size: int, remedy: str) -> None:
    if size > MAX_UNPACKED_BYTES:
        limit = f"{MAX_UNPACKED_BYTES / 2**30:g} GiB"
        raise InputError(f"{source} unpacks to more than the limit of {limit}. {remedy}")


def open_packed(file: IO[bytes], source: str) -> IO[bytes] | io.BufferedIOBase | None:
    """The unpacked content of a file, or None if it is not compressed."""
    data = file.read(16)
    file.seek(0)
    for module, mark in _PACKED.items():
        if re.match(mark, data):
            return import_module(module).open(file)
    if data.startswith(_ZIP):
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
        if len(names) != 1:
            raise InputError(f"{source} holds {listing(names)}. Unpack it, and name the files.")
        return archive.open(names[0])
    return None


def detect(data: bytes) -> str | None:
    """Python's name for the first encoding that fits all bytes, or None.

    Scores for "messy" text take short tables in UTF-8 for something else, so one byte is scored.
    """
    best = from_bytes(
        data[:100] if data.isascii() else data,  # the rest of ASCII tells nothing more
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    return best.encoding if best is not None else None


def to_utf8(
    data: bytes, source: str, encoding: str | None, line: int = 1
) -> tuple[bytes, list[str]]:
    """Return the text as UTF-8 without a byte-order mark, and a warning if that took a guess.

    `line` is where the text starts in its file.
    """
    if (codec := encoding or detect(data)) is None:
        raise InputError(
            f"{source} is not text in Unicode or Windows-1252, nor Parquet, Excel or NumPy. If it "
            f"is text, give its {flag('encoding', 'NAME')}, such as cp1250, gbk or shift_jis."
        )
    try:
        if encoding or codec not in ("ascii", "utf_8"):
            data = data.decode(codec).encode()
    except LookupError:
        raise InputError(f"unknown encoding {codec!r}: try utf-8, cp1252 or utf-16") from None
    except ValueError as error:
        raise InputError(
            f"{source}{f' from line {line:,} on' * (line > 1)} is not valid {codec} at byte "
            f"{getattr(error, 'start', 0):,}. Give its {flag('encoding', 'NAME')}."
        ) from None
    text = data.removeprefix(codecs.BOM_UTF8).rstrip(b"\0")
    data = text.replace(b"\0", b"")
    if encoding or codec != "cp1252":
        warning = (
            "Dropped the zero bytes in the text. If it is UTF-16 without a byte-order mark, give "
            f"{flag('encoding', 'utf-16-le')} or utf-16-be."
        )
        return data, [warning] * (len(data) < 0.9 * len(text))
    lines = (text.decode() for text in data.splitlines() if not text.isascii())
    names = (name.strip() for text in islice(lines, 100) for name in _NAME.findall(text))
    return data, [
        "The text is not Unicode, so it was read as Windows-1252, which gives "
        f"{listing(list(dict.fromkeys(names))[:SHOWN_NAMES])}. If that looks wrong, give its "
        f"{flag('encoding', 'NAME')}, such as cp1250, cp1251, gbk or shift_jis. If it looks "
        "right, --encoding cp1252 confirms it."
    ]


def is_workbook(data: bytes) -> bool:
    # A zip file keeps the names of its members uncompressed.
    parts = (b"xl/workbook.", b"vnd.oasis.opendocument.spreadsheet")
    return data.startswith(_OLD_EXCEL) or (data.startswith(_ZIP) and any(p in data for p in parts))


def _read_workbook(data: bytes, source: str, options: Options) -> Iterator[Table]:
    """Read the chosen sheet, or else every visible sheet that is not empty."""
    with damaged(source, "password-protected workbook"):
        sheets = list(_sheets(data, source, options.sheet))
    if not sheets:
        raise InputError(f"{source} is empty.")
    for name, grid, merges in sheets:
        where = source if name is None else f"{source}, sheet {show(name)}"
        above = int(grid.select(pl.any_horizontal(pl.all().is_not_null()).arg_max()).item())
        start = find_start(sample := grid.slice(above, SAMPLE_ROWS).rows(), where, options)
        body = _fill_merged(grid, merges, first := above + start.row + start.header)[first:]
        place = partial(lambda row, first: f"row {first + row + 1:,}", first=first)
        yield replace(make_table(where, sample, start, body, place), sheet=name)


def _sheets(data: bytes, source: str, wanted: Any) -> Iterator[tuple[Any, pl.DataFrame, Any]]:
    """Each sheet's name if there are several, its cells, and its merged ranges among those."""
    import fastexcel

    if data.startswith(_ZIP):
        _check_extents(data, source)
    book = fastexcel.read_excel(data)
    for name in _choose_sheets(book.sheet_names, source, wanted):
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        if not sheet.width or (sheet.visible != "visible" and wanted is None):
            continue
        grid, left = pl.DataFrame(sheet), sheet.selected_columns[0].absolute_index
        if any(column.str.strip_chars().str.len_bytes().sum() for column in grid):
            merges = np.reshape(_merged_ranges(data, name), (-1, 4)) - [1, 1, left + 1, left + 1]
            yield name if len(book.sheet_names) > 1 else None, grid, merges


def _check_extents(data: bytes, source: str) -> None:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        _check_unpacked(source, size, "Save the sheet as CSV.")
        for name in archive.namelist():
            with archive.open(name) as member:
                extent = _EXTENT.search(member.read(_EXTENT_BYTES))
            if extent and _column_number(extent[1]) * int(extent[2]) > MAX_SHEET_CELLS:
                raise InputError(
                    f"{source} has a sheet that reaches to {(extent[1] + extent[2]).decode()}, "
                    f"beyond the limit of {MAX_SHEET_CELLS:,} cells. Delete the rows and columns "
                    "outside the table, or save the sheet as CSV."
                )


def _choose_sheets(names: list[str], source: str, wanted: str | int | None) -> list[str]:
    if wanted is None:
        return names
    key = str(wanted).strip().casefold()
    by_name = [name for name in names if name.strip().casefold() == key]
    by_number = [name for number, name in enumerate(names, 1) if str(number) == key]
    if not by_name and not by_number:
        sheets = listing(names, SHOWN_COLUMNS)
        raise InputError(f"{source} has no sheet {show(wanted)}. Its sheets are {sheets}.")
    return (by_number or by_name if isinstance(wanted, int) else by_name or by_number)[:1]


def _merged_ranges(data: bytes, name: str) -> list[tuple[int, ...]]:
    """The top, bottom, left and right of each, from 1. Only the .xlsx format is looked into."""
    from xml.etree.ElementTree import fromstring  # only a workbook needs it

    if b"xl/_rels/workbook.xml.rels" not in data:
        return []
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        relations = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        links = {link.get("Id"): link.get("Target", "") for link in relations}
        sheets = fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        sheet = next(x for x in sheets if x.get("name") == name)
        target = links[next(value for key, value in sheet.items() if key.endswith("}id"))]
        text = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    ranges = _MERGE.findall(text) if b"mergeCell " in text else []
    return [(int(top), int(end), *map(_column_number, (a, b))) for a, top, b, end in ranges]


def _fill_merged(grid: pl.DataFrame, merges: np.ndarray, first: int) -> pl.DataFrame:
    """Repeat the value of each merged cell below the header in the rows that it covers.

    One that spans the whole table is a heading or a remark, and no row of answers.
    """
    top, _, left, right = merges.T
    inside = (first <= top) & (top < grid.height) & (left >= 0) & (left < grid.width)
    if not len(merges := merges[inside & ((left == right) | (right - left + 1 < grid.width))]):
        return grid
    sources = np.arange(grid.width * grid.height).reshape(grid.width, grid.height)
    for top, bottom, left, right in merges:
        sources[left : right + 1, top : bottom + 1] = sources[left, top]
    every = pl.concat([column.rename("") for column in grid])
    return pl.DataFrame(dict(zip(grid.columns, map(every.gather, sources), strict=True)))


def _column_number(letters: bytes) -> int:
    """Count a column's letters from A as 1."""
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))
