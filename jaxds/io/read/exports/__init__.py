"""The exports of labelling tools: one file a tool, each recognised by columns that only it writes.

A tool's file has `recognises(table)` and `describe(table, options)`. If its records are nested, it
also has `splitter(record)`, which gives the function that makes one flat record an answer.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from jaxds.errors import InputError
from jaxds.io.read import columns
from jaxds.io.read.choice import ask, check
from jaxds.io.read.coded import distinct_pairs
from jaxds.io.read.exports import (
    appen,
    argilla,
    label_studio,
    labelbox,
    mturk,
    prodigy,
    sagemaker,
    toloka,
    zooniverse,
)
from jaxds.io.read.exports.common import FILE, Export, Record, positions
from jaxds.io.read.lists import is_wrapped
from jaxds.io.read.long import find_questions, long_reading, named_roles, neighbours
from jaxds.io.read.options import Options
from jaxds.io.read.questions import holds_classes
from jaxds.io.read.table import Answers, Table
from jaxds.notes.reading import no_clear_reading, skipped_by_tool, tool_export

_TOOLS = mturk, toloka, appen, prodigy, label_studio, argilla, labelbox, sagemaker, zooniverse
_NESTED = label_studio, argilla, labelbox, sagemaker


def recognise(table: Table) -> ModuleType | None:
    """The tool that wrote a table, if any."""
    return next((tool for tool in _TOOLS if tool.recognises(table)), None)


def tool_splitter(record: Record) -> Callable[[Record], list[Record]] | None:
    """The function that flattens a tool's records, if this is one."""
    return next(filter(None, (tool.splitter(record) for tool in _NESTED)), None)


def is_one_record(document: Mapping[Any, Any]) -> bool:
    """Whether a whole document is a tool's record of one task."""
    nested = "annotation_id" not in document  # Label Studio's flat fields may be whole columns
    return nested and any(tool.splitter(document) for tool in (label_studio, labelbox, sagemaker))


def read_export(table: Table, options: Options) -> Answers | None:
    """Read the table as a tool's export, or return None if it is not one."""
    if (tool := recognise(table)) is None:
        return None
    export: Export = tool.describe(table, options)
    table = export.table
    asked = [] if options.label is None else columns.matches(export.questions, options.label)
    if len(asked) == 1:  # `tone` means the question, and not the gold or the input named like it
        options = replace(options, label=export.questions[asked[0]])
    usual = {"task": export.task, "worker": [_worker(export)]}
    known = {role: positions(table, names) for role, names in usual.items()}
    table = replace(table, roles={role: found for role, found in known.items() if found})
    roles = named_roles(table, options)[0]  # an export that was edited may have the usual names
    if options.label is None and {"task", "worker"} <= roles.keys():
        roles["label"] = _questions(export, roles) or roles.get("label", [])
    if lacking := [role for role in columns.ROLES if not roles.get(role)]:
        raise InputError(no_clear_reading(table.source, lacking, columns.describe(table)))
    reading, *others = (
        long_reading(table, options, roles | {"label": [x]}) for x in roles["label"]
    )
    if others:
        raise ask([reading, *others])
    reading = check(reading, (x for x in neighbours(reading) if x.label == reading.label))
    answers = reading.answers()
    answers.notes.append(tool_export(export.tool, reading.column_names()))
    if (gold := export.gold(answers.question)) is not None:
        answers.gold = distinct_pairs(answers.task, gold)
    kept = np.ones(table.height, bool)
    for status, rows in export.skipped.items():
        answers.skip(rows[kept], partial(skipped_by_tool, status=status))
        kept &= ~rows
    return answers


def _worker(export: Export) -> str:
    """The worker's column, or the file where each is the work of one unnamed person."""
    table = export.table
    if export.own_ids and FILE in table.names and len(table[export.worker].values) == 1:
        return FILE if str(table[export.worker].values[0]).isdigit() else export.worker
    return export.worker


def _questions(export: Export, roles: dict[str, list[int]]) -> list[int]:
    """The questions that somebody answered with a class. Comment boxes are left out."""
    table = export.table
    asked = positions(table, export.questions)
    answered = [at for at in asked if any(v != () for v in table.column(at).values)]
    if export.mixed and len(answered) > 1:
        wrapped = [at for at in answered if is_wrapped(table.column(at).values[0])]
        found = sorted({*find_questions(table, roles, answered, steady=not wrapped), *wrapped})
        named = [at for at in answered if columns.usual([table.names[at]], "label")]
        return found or named or answered
    cells = {at: table.column(at) for at in answered}
    chosen = [at for at, column in cells.items() if holds_classes(column)]
    # A few answers that all differ are comments, unless another question has them too.
    few = [at for at in chosen if len(cells[at].values) == cells[at].filled.sum() < table.height]
    usual = set().union(*(cells[at].values for at in chosen if at not in few))
    return (
        [at for at in chosen if at not in few or usual >= set(cells[at].values)]
        or chosen
        or answered
    )
