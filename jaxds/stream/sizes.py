"""Go through a file in chunks, and tell how large it is without holding it."""

import os
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from typing import NamedTuple

import numpy as np
import polars as pl

from jaxds.errors import InputError
from jaxds.io.read.files import damaged, open_packed, opening, reading_parquet, scan_parquet

_CHUNK_BYTES = 2**20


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
    with opening(source), open(os.path.expanduser(source), "rb") as file:
        try:
            content, size = open_packed(file, source) or file, first
            while chunk := content.read(size):
                yield chunk
                size = later or first
        except (InputError, MemoryError):
            raise
        except Exception as error:  # each of the four formats has its own family of errors
            raise damaged(source, "compressed", error) from None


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
