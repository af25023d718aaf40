"""When two spellings are the same id, or the same class."""

import json
import math
import re
import unicodedata
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from jaxds.data import PackedNames
from jaxds.errors import show
from jaxds.io.read.options import as_list

# These arrive by pasting, as padding or as DOS's end of file, and `str.strip` leaves them.
_INVISIBLE = "\ufeff\u200b\u2060\0\x1a"
# East Asian keyboards type letters and digits in either width.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
# Terminal colours and Markdown emphasis, which a model's answers come wrapped in.
_DECORATION = re.compile(r"\x1b\[[\d;]*m|^\*\*(?=\w)|(?<=[\w.])\*\*$")
# A decimal comma takes at most two digits, because 1,000 may be a thousand. An exponent needs
# its sign, as programs write it, because 1e3 may be a code.
_NUMBER = re.compile(r"[+-]?(\d{1,40}(,\d\d?|\.\d{0,40})?|\.\d{1,40})(e[+-]\d\d?)?", re.ASCII)
# What spreadsheets, R and pandas write for a gap.
GAP_WORDS = frozenset({"na", "n/a", "nan", "null", "#n/a", "<na>"})
_TRUTH_VALUES = {"true": "1", "false": "0", "1": "true", "0": "false"}
# In a CSV file that a person opens, an apostrophe guards text that a spreadsheet would run.
FORMULA = r"^(\s*[=+@]|\s*-([^\d.]|.*[^\d.]|.*\n)|[\t\r])"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(r?uary|ch|il|e|y|ust|ember|ober)?"
# That, and text that it saves differently: 007, 1e5, a long number, true, 1.10, 3-4 and Mar-1.
CHANGED = (
    rf"(?i){FORMULA}|^(-?0\d+|-?\d{{12,}}|[\d.]+e[+-]?\d+|true|false)$"
    r"|^-?(\d+-|\d*[\s.,:/%$€£()])[\d\s.,:/%$€£()-]*$"
    rf"|^(\d+[ /-]?{_MONTH}([ /-]?\d+)?|{_MONTH}[ /-]?\d+)$"
)


def plain(value: Any) -> Any:
    """Make a cell a hashable Python value: None if it is empty, a tuple if it is a list."""
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, np.datetime64):
        return value.astype("datetime64[us]").item()  # in nanoseconds it would become an int
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, set | frozenset):
        return tuple(sorted(map(plain, value), key=str))
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    if isinstance(value, Mapping):
        return json.dumps({str(key): part for key, part in value.items()}, default=str)
    if not isinstance(value, Hashable):
        return str(value)
    return None if type(value).__name__ in ("NAType", "NaTType") else value


def trim(name: Any) -> Any:
    """Remove the spaces around a text, and the point from a float that is a whole number."""
    if isinstance(name, str):
        return name.strip().strip(_INVISIBLE).strip()
    return int(name) if isinstance(name, float) and name.is_integer() else name


def id_key(name: Any) -> str:
    """Ids are text: only outer spaces and how a letter is encoded do not count."""
    text = str(trim(name))
    return text if text.isascii() else unicodedata.normalize("NFC", text).translate(_NARROW)


def number(name: Any) -> Decimal | None:
    """The number that a label spells, if any."""
    if isinstance(name, float) and math.isfinite(name):
        return Decimal(repr(name))
    text = unicodedata.normalize("NFKC", id_key(name)).lower().replace("\u2212", "-")
    return Decimal(text.replace(",", ".")) if _NUMBER.fullmatch(text) else None


def label_key(name: Any) -> str:
    """Labels also ignore letter case, spacing, a final full stop and how a number is written."""
    if (value := number(name)) is not None:
        digits = f"{value:f}" if value else "0"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    text = " ".join(unicodedata.normalize("NFKC", id_key(name)).casefold().split())
    if text.count("**") != 1:  # `p**` beside `p*` is not emphasis
        text = _DECORATION.sub("", text)
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


@lru_cache(maxsize=4096, typed=True)
def column_key(name: Hashable) -> str:
    """Column names count only by their letters and digits: `Worker ID` is `worker_id`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", str(name)).casefold())


def stem(name: object) -> str:
    """What `rater1` and `rater2` have in common, or `A` and `B`."""
    return re.sub(r"\d+", "0", re.sub(r"(?<![^\W_])[^\W\d_]$", "0", str(name)).casefold())


def match_names(names: Iterable[Any], known: Iterable[Any], *, labels: bool) -> np.ndarray:
    """Find each name's position in `known`, or -1, by the rules for ids or for labels.

    The closest spelling wins, so `a` and `A` stay apart where both are known.
    """
    wanted, targets = list(map(plain, as_list(names))), list(map(plain, as_list(known)))
    result = np.full(len(wanted), -1, np.int32)
    for key in (str, id_key, label_key) if labels else (str, id_key):
        pending = [row for row in np.flatnonzero(result < 0).tolist() if wanted[row] is not None]
        if not pending:
            break
        positions: dict[str, int] = {}
        for position, spelling in enumerate(map(key, targets)):
            positions[spelling] = -1 if spelling in positions else position
        if key is label_key and positions.keys() in ({"0", "1"}, {"false", "true"}):
            positions |= {_TRUTH_VALUES[word]: at for word, at in positions.items()}
        result[pending] = [positions.get(key(wanted[row]), -1) for row in pending]
    for at, target in enumerate(targets if labels else ()):
        if str(target).endswith("..."):  # pasted from a message, which cut it
            cut = np.array([show(name)[1:-1] == target for name in wanted], bool)
            result[(result < 0) & cut] = at
    return result


def guarded_names(names: Sequence[Any]) -> dict[str, str]:
    """Those of these names that look guarded, each with the name that it stands for."""
    if isinstance(names, PackedNames):
        names = names.column.filter(names.column.str.starts_with("'")).to_list()
    texts = {x: x[1:].lstrip(" ") for x in names if isinstance(x, str) and x.startswith("'")}
    return {name: text for name, text in texts.items() if re.search(CHANGED, text)}
