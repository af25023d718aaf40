"""Parse JSON and JSON Lines. Numbers stay text, so that long ids keep every digit."""

import json
import re
from collections.abc import Iterator
from typing import Any

from jaxds.errors import InputError, require_memory, show
from jaxds.io.read.limits import MAX_DEPTH, MAX_JSON_VALUES
from jaxds.io.read.options import Options
from jaxds.io.read.records import check_depth, from_document, from_records
from jaxds.io.read.table import Table

# White space, and what surrounds JSON that was pasted: marks, comment lines and code fences.
_BETWEEN = re.compile(r"(?:[\s\ufeff\x1a\x1e,]+|(?://|#|```)[^\n]*)*")
# A bracket alone is not enough, since a title such as "[Draft] round 2" starts with one too.
_OPENING = re.compile(r"""\{\s*["'}]|\[\s*[\[\]{"]""")
_SAMPLE_BYTES = 4096
_BYTES_A_VALUE = 100  # as a Python object


def looks_like_json(data: bytes, source: str) -> bool:
    text = data[:_SAMPLE_BYTES].decode(errors="ignore")
    start = _skip(text, 0)
    if "," in text[:start] and not text[:start].lstrip().startswith(("#", "/")):
        return False
    named = re.search(r"\.(nd)?jsonl?(\.\w+)?$", source, re.IGNORECASE)
    return bool(_OPENING.match(text, start) or (named and text[start : start + 1] in ("[", "{")))


def read_json(data: bytes, source: str, options: Options) -> Table:
    """Read one JSON document, or a record on each line."""
    nested = data.count(b"{") + data.count(b"[")
    remedy = "Save the labels as CSV or Parquet."
    if (size := nested + data.count(b",")) > MAX_JSON_VALUES:
        raise InputError(
            f"{source} has more than the limit of {MAX_JSON_VALUES:,} JSON values. {remedy}"
        )
    require_memory(size * _BYTES_A_VALUE, f"the JSON values of {source}", remedy)
    lines, values = zip(*_values(data.decode(), source), strict=True)
    if nested > len(values):  # flat records need no look
        check_depth(values, source)
    if len(values) > 1 and all(isinstance(value, dict) for value in values):
        return from_records(values, source, lambda row: f"line {lines[row]:,}", text=True)
    table = from_document(values[0] if len(values) == 1 else [*values], source, options, text=True)
    table.text = True
    return table


def _skip(text: str, position: int) -> int:
    match = _BETWEEN.match(text, position)
    return match.end() if match else position


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build an object, but do not let a repeated key silently replace an answer."""
    result = dict(pairs)
    for key, value in pairs if len(result) < len(pairs) else ():
        if result[key] != value:
            raise KeyError(key)
    return result


def _values(text: str, source: str) -> Iterator[tuple[int, Any]]:
    """Yield each top-level value with the line that it starts on."""
    decoder = json.JSONDecoder(
        parse_int=str,
        parse_float=str,
        parse_constant=lambda word: None if word == "NaN" else word,
        object_pairs_hook=_object,
        strict=False,
    )
    line, counted, position = 1, 0, _skip(text, 0)
    while position < len(text):
        line, counted = line + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{source}, line {error.lineno:,}, column {error.colno:,}: this is not valid JSON "
                f"({error.msg.removesuffix(' at').lower()})."
            ) from None
        except KeyError as error:
            raise InputError(
                f"{source}, from line {line:,}: an object has the key {show(error.args[0])} "
                "twice, with different values. Keep one of the two."
            ) from None
        except RecursionError:
            raise InputError(
                f"{source}, line {line:,}: the JSON is nested deeper than the limit of "
                f"{MAX_DEPTH} levels."
            ) from None
        yield line, value
        position = _skip(text, position)
