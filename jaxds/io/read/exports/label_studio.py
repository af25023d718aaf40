"""Label Studio: JSON, JSON-MIN and CSV."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from jaxds.io.read.exports.common import (
    TRUE,
    Export,
    Record,
    Splitter,
    has,
    in_rows,
    marked,
    starting,
    unsupported,
)
from jaxds.io.read.lists import fields, parts
from jaxds.io.read.options import Options
from jaxds.io.read.questions import follows
from jaxds.io.read.table import Table

# Label Studio adds these fields itself, so none of them is the question.
_OWN = re.compile(
    r"id|annotator|annotation_id|created_at|updated_at|lead_time|agreement|was_cancelled|history|_file"
)


def recognises(table: Table) -> bool:
    return _is_full(table) or (
        has(table, "id", "annotator", "annotation_id") and not has(table, "task")
    )


def describe(table: Table, options: Options) -> Export:
    cancelled = marked(table, "was_cancelled", *TRUE)
    skipped = {"cancelled": cancelled}
    if _is_full(table):
        questions = starting(table, "result.")
        if marked(table, "_drawn", *TRUE).any() and not any(
            any(table[x].values) for x in questions
        ):
            raise unsupported(table, "Label Studio")
        gold = in_rows(table, marked(table, "ground_truth", *TRUE) & ~cancelled)
        return Export(
            "Label Studio", table, ["id"], "completed_by", questions, skipped, gold, own_ids=True
        )
    # In JSON-MIN and CSV nothing marks the questions among the task's own fields.
    names = [name for name in starting(table, "") if not _OWN.fullmatch(name)]
    drawn = [name for name in names if _is_drawn(table[name].values[:20])]
    names = [name for name in names if name not in drawn]
    if drawn and options.label is None and all(follows(table[x], table["id"]) for x in names):
        raise unsupported(table, "Label Studio")
    return Export(
        "Label Studio", table, ["id"], "annotator", names, skipped, mixed=True, own_ids=True
    )


def splitter(record: Record) -> Splitter | None:
    if {"annotator", "annotation_id"} <= record.keys() and "task" not in record:
        return lambda record: [record]  # its lists are regions, and not further answers
    for key in ("annotations", "completions"):
        given = record.get(key)
        if (
            isinstance(given, list)
            and given
            and isinstance(given[0], Mapping)
            and "result" in given[0]
        ):
            return _split
    return None


def _is_full(table: Table) -> bool:
    return has(table, "id", "completed_by", "was_cancelled", "ground_truth")


def _is_drawn(values: Sequence[Any]) -> bool:
    names = {name for value in values for part in parts(value) for name in fields(part)}
    return any(name.endswith("labels") for name in names) or bool(names & {"start", "x", "points"})


def _split(task: Record) -> list[Record]:
    """One record an annotation, with a `result.<question>` field for each question."""
    outer = {"id": task["id"], "data": task.get("data")}
    rows: list[Record] = []
    for annotation in task.get("annotations") or task.get("completions") or []:
        worker = annotation.get("completed_by")
        if isinstance(worker, Mapping):
            worker = worker.get("email") or worker["id"]
        results: dict[str, list[Any]] = {}
        for result in annotation.get("result") or []:
            if "from_name" in result:  # a relation between two regions has none
                results.setdefault(f"result.{result['from_name']}", []).extend(_chosen(result))
        cancelled = annotation.get("was_cancelled") or annotation.get("skipped")
        drawn = any(str(x.get("type")).endswith("labels") for x in annotation.get("result") or [])
        flags = {
            "_drawn": drawn,
            "was_cancelled": cancelled,
            "ground_truth": annotation.get("ground_truth"),
        }
        rows.append(outer | {"completed_by": worker} | flags | results)
    return rows or [outer]


def _chosen(result: Record) -> list[Any]:
    value = result["value"]
    kind = result.get("type", "choices")
    if kind == "taxonomy":
        return [" > ".join(path) for path in value[kind]]
    if (
        str(kind).endswith("labels")
        or kind == "textarea"
        or value.keys() & {"start", "x", "points"}
    ):
        return []  # spans, boxes and comments are not a class of the whole task
    chosen = value.get("selected" if kind == "pairwise" else kind, [])
    return chosen if isinstance(chosen, list) else [chosen]
