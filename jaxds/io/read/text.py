"""From the bytes of a file to UTF-8 text."""

import codecs
import math
import re
from itertools import islice

from charset_normalizer import from_bytes

from jaxds.errors import SHOWN_NAMES, InputError, flag, listing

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
