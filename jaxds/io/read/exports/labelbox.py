"""Labelbox: the export of a project, with one data row a line."""

from collections.abc import Mapping
from typing import Any

from jaxds.errors import InputError
from jaxds.io.read.exports.common import (
    TRUE,
    Export,
    Record,
    Splitter,
    has,
    marked,
    starting,
    unsupported,
)
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table


def recognises(table: Table) -> bool:
    return has(table, "data_row.id", "created_by", "_drawn")


def describe(table: Table, options: Options) -> Export:
    questions = starting(table, "classifications.")
    if not questions and marked(table, "_drawn", *TRUE).any():
        raise unsupported(table, "Labelbox")
    skipped = {"skipped": marked(table, "skipped", *TRUE)}
    return Export("Labelbox", table, ["data_row.id"], "created_by", questions, skipped)


def splitter(record: Record) -> Splitter | None:
    return (
        _split
        if all(isinstance(record.get(key), Mapping) for key in ("data_row", "projects"))
        else None
    )


def _split(record: Record) -> list[Record]:
    outer = {"data_row": record["data_row"], "created_by": None, "_drawn": False}
    rows: list[Record] = []
    for project in record["projects"].values():
        for label in project.get("labels") or []:
            if "label_details" not in label:
                raise InputError(
                    "Labelbox names no labellers here. Export again with label details."
                )
            made = label.get("annotations") or {}
            own = {
                "created_by": label["label_details"]["created_by"],
                "skipped": (label.get("performance_details") or {}).get("skipped"),
                "_drawn": bool(made.get("objects") or made.get("frames")),
            }
            rows.append(
                outer | own | _answers(made.get("classifications") or [], "classifications")
            )
    return rows or [outer]


def _answers(questions: list[Record], prefix: str) -> dict[str, Any]:
    """The radio buttons and checklists, with those nested under an answer. Text is left out."""
    found: dict[str, Any] = {}
    for question in questions:
        name = f"{prefix}.{question['name']}"
        chosen = (
            [question["radio_answer"]]
            if question.get("radio_answer")
            else question.get("checklist_answers")
        )
        if chosen is not None:
            found[name] = [answer.get("name") or answer["value"] for answer in chosen]
            for answer in chosen:
                found |= _answers(answer.get("classifications") or [], name)
    return found
