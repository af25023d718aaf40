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
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl
from charset_normalizer import from_bytes

from jaxds.errors import SHOWN_NAMES, InputError, flag, listing, require_memory
from jaxds.io.paths import PARQUET, expand, files_in
from jaxds.io.read import frames
from jaxds.io.read.delimited import read_delimited
from jaxds.io.read.limits import MAX_UNPACKED_BYTES, check_shape, damaged
from jaxds.io.read.options import Options
from jaxds.io.read.records import check_depth, from_document, looks_like_json, read_json
from jaxds.io.read.splitters import refuse_markup
from jaxds.io.read.table import Table
from jaxds.io.read.workbook import is_workbook, read_workbook

_PATH = str | os.PathLike
_CHUNK_BYTES = 2**24
_PACKED = {"gzip": b"\x1f\x8b", "bz2": rb"BZh[1-9]1AY&SY", "lzma": b"\xfd7zXZ\0"}
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]
_NAME = re.compile(r'[^\0-\x1f,;"]{0,20}[^\0-\x7f][^\0-\x1f,;"]{0,20}')


def split(source: Any) -> list[Any]:
    """Separate a folder, a pattern or a list of files or frames into its members."""
    if isinstance(source, Iterator) and not _is_file(source):
        source = list(source)
    if isinstance(source, list | tuple) and source and all(map(_is_whole, source)):
        return [file for member in source for file in expand(member)]
    return expand(source)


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


def _is_whole(source: Any) -> bool:
    polars = isinstance(source, pl.DataFrame | pl.LazyFrame)
    return polars or frames.is_pandas(source, "DataFrame") or _is_file(source)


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
        with reading_parquet(folder := os.fsdecode(file)):
            return [_read_parquet(scan_parquet(folder), folder)]
    content, source = _load(file)
    if isinstance(content, str):
        data, encoding = content.encode(errors="replace"), None
    else:
        data, encoding = _unpack(content, source), options.encoding
    if is_workbook(data):
        return read_workbook(data, source, options)
    if options.sheet is not None:
        raise InputError(f"{source} is not a workbook, so it has no sheet to choose.")
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\0" in data[:_CHUNK_BYTES]):
        with reading_parquet(source):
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
            if unpacked.tell() > MAX_UNPACKED_BYTES:
                raise InputError(
                    f"{source} unpacks to more than the limit of "
                    f"{MAX_UNPACKED_BYTES / 2**30:g} GiB. Unpack it first, and read that."
                )
        return unpacked.getvalue()


def open_packed(file: IO[bytes], source: str) -> IO[bytes] | io.BufferedIOBase | None:
    """The unpacked content of a file, or None if it is not compressed."""
    data = file.read(16)
    file.seek(0)
    for module, mark in _PACKED.items():
        if re.match(mark, data):
            return import_module(module).open(file)
    if data.startswith(b"PK\x03\x04"):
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
