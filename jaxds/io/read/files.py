"""Load a file, unpack it, and tell its format from its content rather than its name."""

import io
import os
import re
import sys
from typing import IO, Any

import numpy as np
import polars as pl

from jaxds.errors import InputError
from jaxds.io.read import frames
from jaxds.io.read.delimited import read_delimited
from jaxds.io.read.json_text import looks_like_json, read_json
from jaxds.io.read.limits import MAX_UNPACKED_BYTES
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table
from jaxds.io.read.text import to_utf8
from jaxds.io.read.wording import listing
from jaxds.io.read.workbook import is_workbook, read_workbook

_CHUNK_BYTES = 2**24
_BZIP2 = re.compile(rb"BZh[1-9]1AY&SY")


def open_file(file: Any, options: Options) -> list[Table]:
    """Read a path, "-" for standard input, or an open file."""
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
        return [_read_parquet(data, source)]
    if data.startswith(b"\x93NUMPY"):
        return [_read_numpy(data, source)]
    data, notes = to_utf8(data, source, encoding)
    is_json = options.separator is None and looks_like_json(data, source)
    table = (read_json if is_json else read_delimited)(data, source, options)
    table.notes[:0] = notes
    return [table]


def _load(file: Any) -> tuple[bytes | str, str]:
    is_path = isinstance(file, str | os.PathLike)
    name = os.fsdecode(file) if is_path else getattr(file, "name", None)
    source = name if isinstance(name, str) else "the file"
    try:
        if file == "-":
            source = "standard input"
            return getattr(sys.stdin, "buffer", sys.stdin).read(), source
        if not is_path:
            return file.read(), source
        with open(os.path.expanduser(source), "rb") as opened:
            return opened.read(), source
    except FileNotFoundError:
        advice = " Download it first." if "://" in source else ""
        raise InputError(f"{source}: no such file.{advice}") from None
    except IsADirectoryError:
        raise InputError(f"{source} is a folder. Name the files in it instead.") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{source} cannot be read: {reason}.") from None


def _unpack(data: bytes, source: str) -> bytes:
    try:
        stream = _open_packed(data, source)
        if stream is None:
            return data
        unpacked = io.BytesIO()
        with stream:
            while chunk := stream.read(_CHUNK_BYTES):
                unpacked.write(chunk)
                if unpacked.tell() > MAX_UNPACKED_BYTES:
                    raise InputError(
                        f"{source} unpacks to more than the limit of "
                        f"{MAX_UNPACKED_BYTES / 2**30:g} GiB. Unpack it first, and read that."
                    )
        return unpacked.getvalue()
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each of the four formats has its own family of errors
        raise _damaged(source, "compressed", error) from None


def _open_packed(data: bytes, source: str) -> IO[bytes] | io.BufferedIOBase | None:
    if data.startswith(b"\x1f\x8b"):
        import gzip

        return gzip.open(io.BytesIO(data))
    if _BZIP2.match(data):
        import bz2

        return bz2.open(io.BytesIO(data))
    if data.startswith(b"\xfd7zXZ\0"):
        import lzma

        return lzma.open(io.BytesIO(data))
    if data.startswith(b"PK\x03\x04") and not is_workbook(data):
        import zipfile

        archive = zipfile.ZipFile(io.BytesIO(data))
        names = [name for name in archive.namelist() if not re.search("^__MACOSX/|/$", name)]
        if len(names) != 1:
            raise InputError(f"{source} holds {listing(names)}. Unpack it, and name the files.")
        return archive.open(names[0])
    return None


def _read_parquet(data: bytes, source: str) -> Table:
    try:
        return frames.from_polars(pl.read_parquet(io.BytesIO(data)), source)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise _damaged(source, "Parquet", error) from None


def _read_numpy(data: bytes, source: str) -> Table:
    try:
        array = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # its header is parsed as Python, which fails in many ways
        raise _damaged(source, "NumPy", error) from None
    return frames.from_array(array, source)


def _damaged(source: str, kind: str, error: BaseException) -> InputError:
    reason = str(error).partition("\n")[0]
    return InputError(f"{source} is a damaged or incomplete {kind} file ({reason}).")
