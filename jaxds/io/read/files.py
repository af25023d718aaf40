"""Load a file, unpack it, and tell its format from its content rather than its name."""

import io
import os
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from jaxds.errors import InputError, listing, require_memory
from jaxds.io.paths import PARQUET, files_in
from jaxds.io.read import frames
from jaxds.io.read.delimited import read_delimited
from jaxds.io.read.exports.splitters import refuse_markup
from jaxds.io.read.json_text import looks_like_json, read_json
from jaxds.io.read.limits import MAX_UNPACKED_BYTES, check_shape
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table
from jaxds.io.read.text import to_utf8
from jaxds.io.read.workbook import is_workbook, read_workbook

_CHUNK_BYTES = 2**24
_PACKED = {"gzip": b"\x1f\x8b", "bz2": rb"BZh[1-9]1AY&SY", "lzma": b"\xfd7zXZ\0"}


def open_file(file: Any, options: Options) -> list[Table]:
    """Read a path, a folder of Parquet parts, "-" for standard input, or an open file."""
    if isinstance(file, str | os.PathLike) and os.path.isdir(os.path.expanduser(file)):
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
        return [_read_numpy(data, source)]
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
    return pl.scan_parquet(
        parts, glob=False, hive_partitioning=keyed, hive_schema=keys if keyed else None
    )


@contextmanager
def reading_parquet(source: str) -> Iterator[None]:
    """Turn Polars' errors into one that names the file."""
    try:
        yield
    except (pl.exceptions.SchemaError, pl.exceptions.ColumnNotFoundError) as error:
        reason = str(error).partition("\n")[0].partition(", hint")[0]
        raise InputError(
            f"the parts of {source} differ in their columns ({reason}). Name the files instead."
        ) from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise damaged(source, "Parquet", error) from None


def _load(file: Any) -> tuple[bytes | str, str]:
    is_path = isinstance(file, str | os.PathLike)
    name = os.fsdecode(file) if is_path else getattr(file, "name", None)
    source = name if isinstance(name, str) else "the file"
    source = "standard input" if file == "-" else source
    with opening(source):
        if file == "-":
            return getattr(sys.stdin, "buffer", sys.stdin).read(), source
        if not is_path:
            return file.read(), source
        with open(os.path.expanduser(source), "rb") as opened:
            return opened.read(), source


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
    try:
        stream = None if is_workbook(data) else open_packed(io.BytesIO(data), source)
        if stream is None:
            return data
        unpacked = io.BytesIO()
        with stream:
            while chunk := stream.read(_CHUNK_BYTES):
                unpacked.write(chunk)
                require_memory(3 * unpacked.tell(), f"the contents of {source}", "Split the file.")
                if unpacked.tell() > MAX_UNPACKED_BYTES:
                    raise InputError(
                        f"{source} unpacks to more than the limit of "
                        f"{MAX_UNPACKED_BYTES / 2**30:g} GiB. Unpack it first, and read that."
                    )
        return unpacked.getvalue()
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each of the four formats has its own family of errors
        raise damaged(source, "compressed", error) from None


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


def _read_numpy(data: bytes, source: str) -> Table:
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # its header is parsed as Python, which fails in many ways
        raise damaged(source, "NumPy", error) from None
    return frames.from_array(array, source)


def damaged(source: str, kind: str, error: BaseException) -> InputError:
    reason = str(error).partition("\n")[0]
    return InputError(f"{source} is a damaged or incomplete {kind} file ({reason}).")
