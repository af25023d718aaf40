"""From the bytes of a file to UTF-8 text."""

import codecs
import re

from jaxds.errors import InputError
from jaxds.notes.phrases import flag
from jaxds.notes.reading import not_utf8

# UTF-32 comes first, because its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SAMPLE_BYTES = 4096
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
# Random bytes are 8% control characters; text has at most a stray one.
_BINARY_SHARE = 0.02
# Python escapes each byte that is not UTF-8 as a surrogate. Five bytes have no letter in
# Windows-1252, and Windows itself reads those as Latin-1.
_WINDOWS_LETTERS = {
    0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)
}


def to_utf8(
    data: bytes, source: str, encoding: str | None, line: int = 1
) -> tuple[bytes, list[str]]:
    """Return the text as UTF-8 without a byte-order mark, and a note if that took a guess.

    `line` is where the text starts in its file.
    """
    encoding = encoding or wide_encoding(data)
    if encoding:
        data = _transcode(
            data, source if line == 1 else f"{source} from line {line:,} on", encoding
        )
    data = data.removeprefix(codecs.BOM_UTF8)
    sample = data[:_SAMPLE_BYTES]
    if len(_CONTROL.findall(sample)) > max(2, _BINARY_SHARE * len(sample)):
        raise InputError(
            f"{source} is not text, nor a format that jaxds reads (CSV, TSV, JSON, JSON Lines, "
            f"Parquet, Excel, NumPy). If it is text, give its {flag('encoding', 'NAME')}."
        )
    if data.isascii():
        return data, []
    try:
        data.decode()
    except UnicodeDecodeError as error:
        # Byte by byte, so that a UTF-8 file with one line added in Windows keeps both.
        text = data.decode(errors="surrogateescape").translate(_WINDOWS_LETTERS)
        line += data.count(b"\n", 0, error.start)
        return text.encode(), [not_utf8(line)]
    return data, []


def wide_encoding(data: bytes) -> str | None:
    """Recognise UTF-16 and UTF-32 by their mark, or UTF-16 by a zero in every other byte."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    sample = data[:_SAMPLE_BYTES]
    even, odd = sample[::2].count(0), sample[1::2].count(0)
    if abs(even - odd) > len(sample) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _transcode(data: bytes, source: str, encoding: str) -> bytes:
    try:
        return data.decode(encoding).encode()
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}: try utf-8, cp1252 or utf-16") from None
    except ValueError as error:
        raise InputError(
            f"{source} is not valid {encoding} at byte {getattr(error, 'start', 0):,}. "
            f"Give its {flag('encoding', 'NAME')}."
        ) from None
