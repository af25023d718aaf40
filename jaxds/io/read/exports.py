"""The exports of labelling tools, each recognised by columns that only it writes."""

import json
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from jaxds.errors import InputError
from jaxds.io.read import columns
from jaxds.io.read.coded import EMPTY, Coded, count_pairs
from jaxds.io.read.long import gather, given_roles, pairs, role_names, skip
from jaxds.io.read.names import label_key, plain
from jaxds.io.read.options import Options
from jaxds.io.read.table import Answers, Table
from jaxds.notes.phrases import flag, show
from jaxds.notes.reading import no_draft_status, skipped_by_tool, tool_export

_TRUE = ("true", "1")
# Label Studio adds these fields itself, so none of them is the question.
_LABEL_STUDIO_FIELDS = re.compile(
    r"id|annotator|annotation_id|created_at|updated_at|lead_time|agreement|was_cancelled"
)
_PRODIGY_START_TIME = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")


@dataclass
class Export:
    """Where a tool keeps things. The user's choice of columns goes before these."""

    tool: str
    task: list[str]
    worker: str
    questions: list[str]  # the columns that may be the label
    skipped: dict[str, np.ndarray] = field(default_factory=dict)  # rows to leave out, by status
    gold: Callable[[str], Coded | None] = lambda question: None


def read_export(table: Table, options: Options) -> Answers | None:
    """Read the table as a tool's export, or return None if it is not one."""
    recognisers = (_mturk, _toloka, _appen, _prodigy, _label_studio, _label_studio_flat, _argilla)
    export = next(filter(None, (recognise(table, options) for recognise in recognisers)), None)
    if export is None:
        return None
    usual = {"task": export.task, "worker": [export.worker], "label": _answered(table, export)}
    roles = {
        role: [table.names.index(name) for name in names if name in table.names]
        for role, names in usual.items()
    }
    asked = [] if options.label is None else columns.matches(export.questions, options.label)
    if len(asked) == 1:  # `tone` means the question, and not the gold or the input named like it
        options = replace(options, label=export.questions[asked[0]])
    roles |= given_roles(table, options)
    for role in columns.ROLES:  # an export that was edited may have the usual names instead
        taken = [at for positions in roles.values() for at in positions]
        if not roles[role] and (found := columns.choose(table, role, taken)) is not None:
            roles[role] = [found]
    if lacking := [role for role in columns.ROLES if not roles[role]]:
        raise columns.absent(table, lacking)
    answers = gather(table, roles)
    answers.notes.append(tool_export(export.tool, role_names(table, roles)))
    if (known := export.gold(str(table.names[roles["label"][0]]))) is not None:
        answers.gold = pairs(answers.task, known)
    kept = np.ones(table.height, bool)
    for status, rows in export.skipped.items():
        skip(answers, rows[kept], partial(skipped_by_tool, status=status))
        kept &= ~rows
    return answers


def _answered(table: Table, export: Export) -> list[str]:
    """The questions that somebody answered. A comment box that stayed empty is left out."""
    return [name for name in export.questions if any(v != () for v in table[name].values)]


def _has(table: Table, *names: str) -> bool:
    return all(name in table.names for name in names)


def _starting(table: Table, prefix: str) -> list[str]:
    return [name for name in table.names if isinstance(name, str) and name.startswith(prefix)]


def _rows(table: Table, name: str, *values: str) -> np.ndarray:
    """Mark the rows with one of these values in a column, which may be absent."""
    if name not in table.names:
        return np.zeros(table.height, bool)
    return table[name].where(lambda value: label_key(value) in values)


def _optional(table: Table, name: str) -> Coded | None:
    return table[name] if name in table.names else None


def _questions_among(table: Table, task: str, names: list[str]) -> list[str]:
    """Tell answers from the task's own fields: only answers differ within a task."""
    tasks = table[task]
    varying = [
        name
        for name in names
        if count_pairs(tasks, table[name])
        > np.unique(tasks.codes[table[name].filled & tasks.filled]).size
    ]
    by_name = [names[at] for group in columns.usual(names, "label")[:1] for at in group]
    return [name for name in varying if name in by_name] or varying or by_name or names


def _mturk(table: Table, options: Options) -> Export | None:
    if not _has(table, "WorkerId") or not (
        _has(table, "AssignmentStatus") or _starting(table, "Answer.")
    ):
        return None
    if _has(table, "Answer.taskAnswers"):
        _unpack_task_answers(table)
    questions = [name for name in _starting(table, "Answer.") if name != "Answer.taskAnswers"]
    task = ["HITId"] if _has(table, "HITId") else _starting(table, "Input.")
    rejected = _rows(table, "AssignmentStatus", "rejected")
    if _has(table, "Reject"):  # filled in by a requester who reviews the batch in a spreadsheet
        rejected |= table["Reject"].filled
    return Export("Mechanical Turk", task, "WorkerId", questions, {"rejected": rejected})


def _unpack_task_answers(table: Table) -> None:
    """Give each field of the JSON in `Answer.taskAnswers` a column of its own."""
    packed = table["Answer.taskAnswers"]
    forms = []
    for at, text in enumerate(packed.values):
        try:
            (form,) = json.loads(text, parse_int=str, parse_float=str)
            forms.append(_fields(dict(form), "Answer"))
        except (ValueError, TypeError, RecursionError):
            place = table.locator()(int(np.argmax(packed.codes == at)))
            raise InputError(
                f"{place}: 'Answer.taskAnswers' should be a JSON list of one object, and is "
                f"{show(text)}."
            ) from None
    for name in dict.fromkeys(name for form in forms for name in form):
        table.names.append(name)
        table.cells.append(Coded(packed.codes, [form.get(name) for form in forms]).map(_cell))


def _fields(form: dict[str, Any], prefix: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in form.items():
        if isinstance(value, dict) and len(value) > 1 and set(map(type, value.values())) == {bool}:
            value = [option for option, ticked in value.items() if ticked]  # radio buttons
        name = f"{prefix}.{key}"
        fields |= _fields(value, name) if isinstance(value, dict) else {name: value}
    return fields


def _cell(value: Any) -> Hashable:
    return str(value).lower() if isinstance(value, bool) else None if value == "" else plain(value)


def _toloka(table: Table, options: Options) -> Export | None:
    if not _starting(table, "INPUT:") or not _starting(table, "OUTPUT:"):
        return None
    return Export(
        "Toloka",
        _starting(table, "INPUT:"),
        "ASSIGNMENT:worker_id",
        _starting(table, "OUTPUT:"),
        {
            status: _rows(table, "ASSIGNMENT:status", status)
            for status in ("rejected", "skipped", "expired")
        },
        lambda question: _optional(table, "GOLDEN:" + question.removeprefix("OUTPUT:")),
    )


def _appen(table: Table, options: Options) -> Export | None:
    if not _has(table, "_unit_id"):
        return None
    if not _has(table, "_worker_id"):
        if options.worker is None and _starting(table, "_trusted_judgments") + _starting(
            table, "_unit_state"
        ):
            raise InputError(
                f"{table.source} is an aggregated report of Appen (CrowdFlower, Figure Eight), "
                "which has no '_worker_id' column. Download the full report instead."
            )
        return None
    fields = [name for name in _starting(table, "") if not re.search("^_|_gold(_reason)?$", name)]
    tested = [name for name in fields if _has(table, f"{name}_gold")]
    return Export(
        "Appen",
        ["_unit_id"],
        "_worker_id",
        tested if tested and options.label is None else _questions_among(table, "_unit_id", fields),
        {"tainted": _rows(table, "_tainted", *_TRUE)},
        lambda question: _optional(table, f"{question}_gold"),
    )


def _prodigy(table: Table, options: Options) -> Export | None:
    if not _has(table, "_input_hash", "_task_hash", "answer"):
        return None
    if (
        options.label is None
        and _rows(table, "_view_id", "ner_manual", "spans_manual", "image_manual").any()
    ):
        raise InputError(
            f"{table.source} holds spans or boxes drawn in Prodigy, and not one class a task. "
            f"To aggregate only whether each was accepted, use {flag('label', 'answer')}."
        )
    skipped = {"ignored": _rows(table, "answer", "ignore")}
    worker = _prodigy_worker(table) if options.worker is None else ""
    if not _has(table, "accept") or options.label == "answer":
        return Export("Prodigy", ["_task_hash"], worker, ["answer"], skipped)
    skipped["rejected"] = _rows(table, "answer", "reject")
    return Export("Prodigy", ["_input_hash"], worker, ["accept"], skipped)


def _prodigy_worker(table: Table) -> str:
    """Fill the annotator from the session, and blank those that are only a start time."""
    names = [name for name in ("_annotator_id", "_session_id") if _has(table, name)]
    ids = [
        table[name].map(lambda value: None if _PRODIGY_START_TIME.fullmatch(str(value)) else value)
        for name in names
    ]
    if not any(column.values for column in ids):
        raise InputError(
            f"{table.source} names no annotator: '_annotator_id' and '_session_id' are empty or "
            f"start times. If each start is another person, use {flag('worker', '_session_id')}."
        )
    first, last = ids[0], ids[-1]
    codes = np.where(first.filled | ~last.filled, first.codes, last.codes + len(first.values))
    table.cells[table.names.index(names[0])] = Coded(codes, first.values + last.values).map(plain)
    return names[0]


def _label_studio(table: Table, options: Options) -> Export | None:
    """The full JSON, as `nested` flattens it."""
    if not _has(table, "id", "completed_by", "was_cancelled", "ground_truth"):
        return None
    cancelled = _rows(table, "was_cancelled", *_TRUE)
    reference = _rows(table, "ground_truth", *_TRUE) & ~cancelled
    return Export(
        "Label Studio",
        ["id"],
        "completed_by",
        _starting(table, "result."),
        {"cancelled": cancelled},
        lambda name: Coded(np.where(reference, table[name].codes, EMPTY), table[name].values),
    )


def _label_studio_flat(table: Table, options: Options) -> Export | None:
    """JSON-MIN and CSV, where nothing marks the question among the task's own fields."""
    if not _has(table, "id", "annotator", "annotation_id") or _has(table, "task"):
        return None
    fields = [name for name in _starting(table, "") if not _LABEL_STUDIO_FIELDS.fullmatch(name)]
    cancelled = {"cancelled": _rows(table, "was_cancelled", *_TRUE)}
    return Export(
        "Label Studio", ["id"], "annotator", _questions_among(table, "id", fields), cancelled
    )


def _argilla(table: Table, options: Options) -> Export | None:
    """Either layout, as `nested` flattens it."""
    if not _has(table, "id", "user_id", "response_status"):
        return None
    if not table["response_status"].values:
        table.notes.append(no_draft_status())
    skipped = {status: _rows(table, "response_status", status) for status in ("discarded", "draft")}
    return Export("Argilla", ["id"], "user_id", _starting(table, "responses."), skipped)
