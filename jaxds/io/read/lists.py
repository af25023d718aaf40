"""Answers with parts: lists, objects, and several labels in one cell."""

import ast
import json
import re
from collections import Counter
from typing import Any

from jaxds.io.read.coded import Coded
from jaxds.io.read.names import label_key, number, plain

_LONGEST_LIST = 10_000  # characters; longer text is not tried as a Python list
_LIST = re.compile(r"""\s*(\[\s*(\[\s*)?["'\]{]|\{\s*["'])""")
_SEPARATORS = "\n|;,"
# The one field under which a labelling tool keeps a class of the whole task.
_VALUE_FIELDS = frozenset({"choices", "rating", "number", "selected", "taxonomy", "label", "value"})
_FEW = 3  # fewer answers with a separator are strays


def parse(value: Any) -> Any:
    """The list or object that a text spells in JSON or Python, or else the value itself."""
    if isinstance(value, str) and _LIST.match(value):
        simple = len(value) <= _LONGEST_LIST and "\\" not in value
        # NumPy writes a list without commas, which Python would read as one long text.
        spaced = re.sub(r"""(?<=['"])\s+(?=['"])""", ", ", value)
        for read, text in [(json.loads, value), *[(ast.literal_eval, spaced)] * simple]:
            try:
                return read(text)  # type: ignore[operator]
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return value


def parts(value: Any) -> tuple[Any, ...]:
    """The labels in one answer. An object that is no mere wrapping stays whole, as JSON."""
    parsed = parse(value)
    if isinstance(parsed, dict) and len(parsed) == 1 and parsed.keys() <= _VALUE_FIELDS:
        ((field, parsed),) = parsed.items()
        if field == "taxonomy" and isinstance(parsed, list):
            parsed = [" > ".join(map(str, x)) if isinstance(x, list) else x for x in parsed]
        labels = parsed if isinstance(parsed, list) else [parsed]
        parsed = [x if isinstance(x, dict | list) else str(x) for x in labels if x is not None]
    if not isinstance(parsed, list | tuple):
        return (value,)
    inner = map(plain, parsed)
    return tuple(y for x in inner for y in (parts(x) if isinstance(parse(x), dict) else (x,)))


def unwrap(value: Any) -> Any:
    """The label in an answer that lists only one. An empty list is no answer."""
    return labels[0] if len(labels := parts(value)) == 1 else value if labels else None


def elements(value: Any) -> list[Any]:
    """The items of a list, of a list in JSON or Python, or of a text that joins them."""
    if isinstance(value := parse(value), list | tuple | dict):
        return list(value)
    if not isinstance(value, str):
        return [] if plain(value) is None else [value]
    text = value.strip().removeprefix("[").removesuffix("]")
    numbers = all(number(part) is not None for part in text.split())
    separator = next((x for x in _SEPARATORS if x in text), None if numbers else "\n")
    return [part.strip() for part in text.split(separator)] if text else []


def is_wrapped(answer: Any) -> bool:
    """Whether an answer is a class inside an object, as in `[{"rating": 3}]`."""
    return "{" in str(answer) and parts(answer) != (answer,) and not any(map(fields, parts(answer)))


def fields(answer: Any) -> list[str]:
    """The fields of an answer that is an object, such as a span or a box."""
    parsed = parse(answer)
    return list(map(str, parsed)) if isinstance(parsed, dict) else []


def split(value: Any, separator: str) -> tuple[Any, ...]:
    """The labels in a cell that parts them with a character."""
    if not isinstance(value, str) or separator not in value or number(value) is not None:
        return parts(value)
    return tuple(filter(None, map(str.strip, value.split(separator))))


def find_separator(label: Coded, wanted: Any = None) -> str | None:
    """The character that joins labels: what it parts comes again, alone or in other company."""
    uses = dict(zip(label.values, label.counts().tolist(), strict=True))
    plain_text = [x for x in uses if isinstance(x, str) and parse(x) is x]
    alone = set(map(label_key, uses))
    for separator in _SEPARATORS:
        joined = {x: set(map(label_key, split(x, separator))) for x in plain_text if separator in x}
        joined = {value: keys for value, keys in joined.items() if len(keys) > 1}
        company = Counter(key for keys in {*map(frozenset, joined.values())} for key in keys)
        if wanted is not None and label_key(wanted) in company:
            return separator
        known = sum(
            uses[value]
            for value, keys in joined.items()
            if all(key in alone or company[key] > 1 for key in keys)
        )
        enough = known >= min(_FEW, 0.1 * sum(uses.values()))
        if enough and 2 * known > sum(map(uses.__getitem__, joined)) and alone & company.keys():
            return separator
    return None
