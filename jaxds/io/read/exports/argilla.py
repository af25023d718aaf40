"""Argilla: nested records, and flat ones as in a data set on the Hub."""

import re
from typing import Any

from jaxds.io.read.exports.common import (
    Export,
    Record,
    Splitter,
    has,
    marked,
    starting,
    unsupported,
)
from jaxds.io.read.lists import fields, parse, parts
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table
from jaxds.notes.reading import no_draft_status

USERS = ".responses.users"


def recognises(table: Table) -> bool:
    return has(table, "id", "user_id", "response_status")


def describe(table: Table, options: Options) -> Export:
    if not table["response_status"].values:
        table = table.noting(no_draft_status())
    skipped = {
        status: marked(table, "response_status", status) for status in ("discarded", "draft")
    }
    questions = starting(table, "responses.")
    classes = [
        x for x in questions if not any(fields(y) for v in table[x].values[:20] for y in parts(v))
    ]
    if questions and not classes:
        raise unsupported(table, "Argilla", "spans or rankings")
    return Export("Argilla", table, ["id"], "user_id", classes, skipped)


def splitter(record: Record) -> Splitter | None:
    if "fields" in record and isinstance(record.get("responses"), dict) and record["responses"]:
        return _split
    if any(map(_are_responses, record.values())):
        return _split_first
    return _split_flat if any(str(key).endswith(USERS) for key in record) else None


def _listed(cell: Any) -> Any:
    """A list, which a CSV file holds as the text that NumPy prints."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, list | tuple) else []
    if re.fullmatch(r"\[[-\d\s.,]*\]", cell):
        return cell[1:-1].replace(",", " ").split()
    found = (
        parse(re.sub(r"array\((\[.*?\]),\s+dtype=\w+\)\s*", r"\1,", cell, flags=re.DOTALL))
        if cell.strip()
        else []
    )
    if not isinstance(found, list):
        raise ValueError
    return found


def _split(record: Record) -> list[Record]:
    responses = [
        (question, response["user_id"], response.get("value"), response.get("status"))
        for question, given in (record.get("responses") or {}).items()
        for response in given
    ]
    return _rows(record, responses)


def _are_responses(cell: Any) -> bool:
    first = cell[0] if isinstance(cell, list) and cell else None
    return isinstance(first, dict) and first.keys() == {"user_id", "value", "status"}


def _split_first(record: Record) -> list[Record]:
    """Argilla 1 has a column of responses for each question, and its first field as the id."""
    name = record.get("external_id") or record.get("id") or next(iter(record.values()))
    return _split({"id": name, "responses": {x: y for x, y in record.items() if _are_responses(y)}})


def _split_flat(record: Record) -> list[Record]:
    responses = []
    for key, users in record.items():
        if str(key).endswith(USERS) and (users := _listed(users)):
            question = key.removesuffix(USERS)
            statuses = _listed(record.get(f"{question}.responses.status")) or [None] * len(users)
            given = zip(users, _listed(record[f"{question}.responses"]), statuses, strict=True)
            responses += [(question, *response) for response in given]
    return _rows(record, responses)


def _rows(record: Record, responses: list[tuple[Any, ...]]) -> list[Record]:
    """One record a user, with a `responses.<question>` field for each question."""
    outer = {"id": record["id"], "fields": record.get("fields"), "metadata": record.get("metadata")}
    rows: dict[Any, dict[str, Any]] = {}
    for question, user, value, status in responses:
        row = rows.setdefault(user, outer | {"user_id": user, "response_status": status})
        row[f"responses.{question}"] = value
    return [*rows.values()] or [outer]
