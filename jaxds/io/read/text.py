"""From the bytes of a file to UTF-8 text."""

import codecs
import math
import re
from itertools import islice

from charset_normalizer import from_bytes

from jaxds.errors import InputError
from jaxds.notes.phrases import SHOWN_NAMES, flag
from jaxds.notes.reading import not_unicode, zero_bytes

_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252"]
_NAME = re.compile(r'[^\0-\x1f,;"]{0,20}[^\0-\x7f][^\0-\x1f,;"]{0,20}')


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
    if (found := encoding or detect(data)) is None:
        raise InputError(
            f"{source} is not text in Unicode or Windows-1252, nor Parquet, Excel or NumPy. If it "
            f"is text, give its {flag('encoding', 'NAME')}, such as cp1250, gbk or shift_jis."
        )
    try:
        if encoding or found not in ("ascii", "utf_8"):
            data = data.decode(found).encode()
    except LookupError:
        raise InputError(f"unknown encoding {found!r}: try utf-8, cp1252 or utf-16") from None
    except ValueError as error:
        raise InputError(
            f"{source}{f' from line {line:,} on' * (line > 1)} is not valid {found} at byte "
            f"{getattr(error, 'start', 0):,}. Give its {flag('encoding', 'NAME')}."
        ) from None
    text = data.removeprefix(codecs.BOM_UTF8).rstrip(b"\0")
    data = text.replace(b"\0", b"")
    if encoding or found != "cp1252":
        return data, [zero_bytes()] * (len(data) < 0.9 * len(text))
    lines = (text.decode() for text in data.splitlines() if not text.isascii())
    names = (name.strip() for text in islice(lines, 100) for name in _NAME.findall(text))
    return data, [not_unicode(list(dict.fromkeys(names))[:SHOWN_NAMES])]
