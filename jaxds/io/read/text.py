"""From the bytes of a file to UTF-8 text."""

import codecs
import re
from itertools import islice

from charset_normalizer import from_bytes

from jaxds.errors import InputError
from jaxds.notes.phrases import SHOWN_NAMES, flag
from jaxds.notes.reading import not_unicode

# A table has too few words to tell code pages apart, and scores for "messy" text reject valid
# UTF-8. So the detector judges one byte only, and returns the first encoding that fits them all.
_USUAL = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "latin_1"], 1
# UTF-16 without a mark fits almost any bytes. It is offered only for text that begins with a zero.
_UNMARKED = ["utf_16_le", "utf_16_be", "utf_32"], 512
_SAMPLE_BYTES = 4096
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19]")
# Random bytes are 8% control characters; text has at most a stray one.
_BINARY_SHARE = 0.02
_NAME = re.compile(r'[^\0-\x1f,;"]{0,20}[^\0-\x7f][^\0-\x1f,;"]{0,20}')


def to_utf8(
    data: bytes, source: str, encoding: str | None, line: int = 1
) -> tuple[bytes, list[str]]:
    """Return the text as UTF-8 without a byte-order mark, and a warning if that took a guess.

    `line` is where the text starts in its file.
    """
    found = encoding or detect(data)
    if encoding or found not in ("ascii", "utf_8"):
        data = _transcode(data, source if line == 1 else f"{source} from line {line:,} on", found)
    data = data.removeprefix(codecs.BOM_UTF8)
    sample = data[:_SAMPLE_BYTES]
    if len(_CONTROL.findall(sample)) > max(2, _BINARY_SHARE * len(sample)):
        raise _not_text(source)
    if encoding or found not in ("cp1252", "latin_1"):
        return data, []
    lines = (text.decode() for text in data.splitlines() if not text.isascii())
    names = (name.strip() for text in islice(lines, 100) for name in _NAME.findall(text))
    return data, [not_unicode(list(dict.fromkeys(names))[:SHOWN_NAMES])]


def detect(data: bytes) -> str | None:
    """Python's name for the encoding of a text, or None if none fits."""
    candidates, judged = _UNMARKED if b"\0" in data[:2] else _USUAL
    best = from_bytes(
        data[:_SAMPLE_BYTES] if data.isascii() else data,  # the rest of ASCII tells nothing more
        steps=1,
        chunk_size=judged,
        threshold=float("inf"),
        cp_isolation=candidates,
        preemptive_behaviour=False,
    ).best()
    return best.encoding if best is not None else None


def _not_text(source: str) -> InputError:
    return InputError(
        f"{source} is not text, nor a format that jaxds reads (CSV, TSV, JSON, JSON Lines, "
        f"Parquet, Excel, NumPy). If it is text, give its {flag('encoding', 'NAME')}."
    )


def _transcode(data: bytes, source: str, encoding: str | None) -> bytes:
    if encoding is None:
        raise _not_text(source)
    try:
        return data.decode(encoding).encode()
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}: try utf-8, cp1252 or utf-16") from None
    except ValueError as error:
        raise InputError(
            f"{source} is not valid {encoding} at byte {getattr(error, 'start', 0):,}. "
            f"Give its {flag('encoding', 'NAME')}."
        ) from None
