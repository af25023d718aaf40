"""Amazon Mechanical Turk: the results of a batch."""

import json
from collections import defaultdict
from typing import Any

import numpy as np

from jaxds.io.read.exports.common import (
    Export,
    form_fields,
    has,
    marked,
    starting,
    unpack,
    with_lists,
)
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table

_PACKED = "Answer.taskAnswers"


def recognises(table: Table) -> bool:
    return has(table, "WorkerId") and (
        has(table, "AssignmentStatus") or bool(starting(table, "Answer."))
    )


def describe(table: Table, options: Options) -> Export:
    if has(table, _PACKED):
        table = unpack(table, _PACKED, _form, "a JSON list of one object")
    questions = [name for name in starting(table, "Answer.") if name != _PACKED]
    table = with_lists(table, questions, "|")
    for question, buttons in _buttons(table, questions).items():
        ticks = np.column_stack([marked(table, name, "true") for name in buttons.values()])
        chosen = [tuple(name for name, on in zip(buttons, row, strict=True) if on) for row in ticks]
        table = table.with_columns({question: chosen})
        questions = [name for name in questions if name not in buttons.values()] + [question]
    task = ["HITId"] if has(table, "HITId") else starting(table, "Input.")
    rejected = marked(table, "AssignmentStatus", "rejected")
    if has(table, "Reject"):  # filled in by a requester who reviews the batch in a spreadsheet
        rejected |= table["Reject"].filled
    return Export("Mechanical Turk", table, task, "WorkerId", questions, {"rejected": rejected})


def _form(text: str) -> dict[str, Any]:
    (form,) = json.loads(text, parse_int=str, parse_float=str)
    return form_fields(dict(form), "Answer")


def _buttons(table: Table, questions: list[str]) -> dict[str, dict[str, str]]:
    """Groups of true-or-false columns: `Answer.<question>.<option>`, or `Answer.<option>.on`."""
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for name in questions:
        if {str(value).lower() for value in table[name].values} <= {"true", "false"}:
            question, _, option = name.removesuffix(".on").rpartition(".")
            if question != "Answer" or name.endswith(".on"):
                groups[question][option] = name
    return {
        name: group for name, group in groups.items() if len(group) > 1 and not has(table, name)
    }
