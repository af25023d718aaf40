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

from jaxds.io.read import columns
from jaxds.io.read.exports import (
    appen,
    argilla,
    label_studio,
    labelbox,
    mturk,
    prodigy,
    sagemaker,
    surveys,
    toloka,
    zooniverse,
)
from jaxds.io.read.exports.common import FILE, Export, Record
from jaxds.io.read.lists import is_wrapped
from jaxds.io.read.long import find_questions, gather, given_roles, pairs, role_names, skip
from jaxds.io.read.options import Options
from jaxds.io.read.questions import holds_classes
from jaxds.io.read.table import Answers, Table
from jaxds.notes.reading import skipped_by_tool, tool_export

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
        return surveys.read(table, options)
    export: Export = tool.describe(table, options)
    table = export.table
    asked = [] if options.label is None else columns.matches(export.questions, options.label)
    if len(asked) == 1:  # `tone` means the question, and not the gold or the input named like it
        options = replace(options, label=export.questions[asked[0]])
    usual = {"task": export.task, "worker": [_worker(export)], "label": export.questions}
    roles = {
        role: [table.names.index(name) for name in names if name in table.names]
        for role, names in usual.items()
    }
    roles |= given_roles(table, options)
    if options.label is None and roles["task"] and roles["worker"]:
        roles["label"] = _questions(export, roles)
    for role in columns.ROLES:  # an export that was edited may have the usual names instead
        taken = [at for positions in roles.values() for at in positions]
        if not roles[role] and (found := columns.choose(table, role, taken)) is not None:
            roles[role] = [found]
    if lacking := [role for role in columns.ROLES if not roles[role]]:
        raise columns.absent(table, lacking)
    answers = replace(gather(table, roles, options), roles=None)
    answers.notes.append(tool_export(export.tool, role_names(table, roles)))
    if (known := export.gold(answers.question)) is not None:
        answers.gold = pairs(answers.task, known)
    kept = np.ones(table.height, bool)
    for status, rows in export.skipped.items():
        skip(answers, rows[kept], partial(skipped_by_tool, status=status))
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
    answered = [at for at in roles["label"] if any(v != () for v in table.column(at).values)]
    if export.mixed and len(answered) > 1:
        wrapped = [at for at in answered if is_wrapped(table.column(at).values[0])]
        found = find_questions(table, roles, answered, known=wrapped)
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
