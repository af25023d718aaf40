"""Zooniverse: the export of classifications."""

import json
from typing import Any

from jaxds.io.read.exports.common import (
    TRUE,
    Export,
    has,
    in_rows,
    marked,
    unpack,
    unsupported,
)
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table


def recognises(table: Table) -> bool:
    return has(table, "classification_id", "user_name", "annotations", "subject_ids")


def describe(table: Table, options: Options) -> Export:
    before = set(table.names)
    if has(table, "workflow_id") and len(table["workflow_id"].values) > 1:
        # Each workflow numbers its own questions from T0.
        cells = [
            (table["workflow_id"].at(row), table["annotations"].at(row))
            for row in range(table.height)
        ]
    else:
        cells = [(None, table["annotations"].at(row)) for row in range(table.height)]
    table = table.with_columns({"annotations": cells})
    table = unpack(table, "annotations", _answers, "a JSON list of tasks with their values")
    questions = [str(name) for name in table.names if name not in before]
    if not questions:
        raise unsupported(table, "Zooniverse", "drawings")
    gold = in_rows(table, marked(table, "gold_standard", *TRUE))
    return Export("Zooniverse", table, ["subject_ids"], "user_name", questions, gold=gold)


def _answers(cell: tuple[Any, str | None]) -> dict[str, Any]:
    workflow, text = cell
    found, steps = {}, json.loads(text or "[]")
    while steps:
        step = steps.pop(0)
        value = step.get("value")
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            steps += [item for item in value if "task" in item]  # a step that combines others
            value = [item["choice"] for item in value if "choice" in item]  # a survey of species
            if not value:
                continue
        found[step["task"] if workflow is None else f"{workflow}.{step['task']}"] = value
    return found
