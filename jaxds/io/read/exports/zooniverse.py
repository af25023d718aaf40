"""Zooniverse: the export of classifications."""

import json
from collections import Counter
from dataclasses import replace
from typing import Any

from jaxds.io.read.coded import Coded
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
    # Each workflow numbers its own questions from T0, and so may each of its versions.
    flows = table["workflow_id"] if has(table, "workflow_id") else Coded.empty(table.height)
    prefixes = flows.map(lambda name: f"{name}." if len(flows.values) > 1 else "")
    cells = [(prefixes.at(row) or "", table["annotations"].at(row)) for row in range(table.height)]
    before, expected = len(table.names), "a JSON list of tasks with their values"
    table = unpack(table.with_columns({"annotations": cells}), "annotations", _answers, expected)
    asked = [name for name in table.names[before:] if table[name].values]
    wordings = Counter(str(name).partition(": ")[0] for name in asked)
    short = {name: step for name in asked if wordings[step := str(name).partition(": ")[0]] == 1}
    table = replace(table, names=[short.get(name, name) for name in table.names])
    questions = [
        str(short.get(name, name)) for name in asked if any(table[short.get(name, name)].values)
    ]
    if not questions:
        raise unsupported(table, "Zooniverse", "drawings")
    gold = in_rows(table, marked(table, "gold_standard", *TRUE))
    return Export("Zooniverse", table, ["subject_ids"], "user_name", questions, gold=gold)


def _answers(cell: tuple[str, str | None]) -> dict[str, Any]:
    """The answers by their step and its wording. Drawings are left out."""
    found, steps = {}, json.loads(cell[1] or "[]")
    while steps:
        step = steps.pop(0)
        value = step.get("value")
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            steps += [item for item in value if "task" in item]  # a step that combines others
            value = [item["choice"] for item in value if "choice" in item] or None  # species
        found[f"{cell[0]}{step['task']}: {step.get('task_label') or ''}"] = value
    return found
