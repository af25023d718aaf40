"""The exports of labelling tools, each recognised by columns that only it writes.

`splitters` makes one record an answer of those that are nested, and `tools` describes the columns.
"""

import re
from dataclasses import replace

import numpy as np

from jaxds.errors import InputError, count
from jaxds.io.read import columns
from jaxds.io.read.choice import ask, check
from jaxds.io.read.coded import distinct_pairs
from jaxds.io.read.columns import holds_classes
from jaxds.io.read.exports.tools import TOOLS, Prepared, Tool, marked, matching
from jaxds.io.read.lists import fields, is_wrapped, parts
from jaxds.io.read.long import find_questions, long_reading, named_roles, neighbours
from jaxds.io.read.options import Options
from jaxds.io.read.reading import Roles
from jaxds.io.read.table import Answers, Table

_REGION = re.compile(r"start|x|points|.*labels")  # the fields of a span or a box


def recognise(table: Table) -> Tool | None:
    """The tool that wrote a table, if any."""
    tools = (tool for tool in TOOLS if all(matching(table, mark) for mark in tool.marks))
    return next(tools, None)


def open_export(table: Table, options: Options) -> Prepared | None:
    """A tool's export with the roles of its columns, and without the work that does not count."""
    if (tool := recognise(table)) is None:
        return None
    table, tool = tool.prepare(table, tool, options)
    for status, mark in tool.skipped.items():
        if (rows := marked(table, *mark)).any():
            note = f"Skipped {count(int(rows.sum()), 'answer')} marked as {status}."
            if rows.all():
                raise InputError(f"{table.source} holds no answers. {note}")
            table = table.without(rows, note)
    ids = {"task": matching(table, tool.task), "worker": matching(table, tool.worker)}
    roles = {role: list(map(table.names.index, names)) for role, names in ids.items() if names}
    return replace(table, roles=roles), tool


def read_export(table: Table, tool: Tool, options: Options) -> Answers:
    """Read what `open_export` gives."""
    questions = matching(table, tool.questions)
    if options.label is not None and len(asked := columns.matches(questions, options.label)) == 1:
        options = replace(options, label=questions[asked[0]])  # and not an input named like it
    roles = named_roles(table, options)[0]  # an export that was edited may have the usual names
    if options.label is None and {"task", "worker"} <= roles.keys():
        roles["label"] = _questions(table, tool, roles) or roles.get("label", [])
    if lacking := [role for role in columns.ROLES if not roles.get(role)]:
        raise InputError(columns.lacking_message(table, lacking))
    readings = [long_reading(table, options, roles | {"label": [at]}) for at in roles["label"]]
    if len(readings) > 1:
        raise ask(readings)
    reading = check(readings[0], (x for x in neighbours(readings[0]) if x.label == roles["label"]))
    answers = reading.final_answers()
    answers.notes.append(f"Read an export of {tool.name}: {reading.describe()}.")
    if tool.gold_rows:
        known = np.flatnonzero(marked(table, tool.gold_rows))
        answers.gold = distinct_pairs(answers.task.take(known), answers.label.take(known))
    elif (
        name := tool.gold.format(answers.question.removeprefix("OUTPUT:"))
    ) and name in table.names:
        answers.gold = distinct_pairs(answers.task, table[name])
    return answers


def _questions(table: Table, tool: Tool, roles: Roles) -> list[int]:
    """The questions that somebody answered with a class. Comments and drawings are left out."""
    cells = {table.names.index(name): table[name] for name in matching(table, tool.questions)}
    inside = {
        at: {y for v in cells[at].values[:20] for x in parts(v) for y in fields(x)} for at in cells
    }
    drawn = [at for at in cells if any(_REGION.fullmatch(x) or not tool.mixed for x in inside[at])]
    usable = [at for at in cells if at not in drawn and set(cells[at].values) - {()}]
    if tool.mixed and len(usable) + len(drawn) > 1:
        wrapped = [at for at in usable if is_wrapped(cells[at].values[0])]
        named = [at for at in usable if columns.usual([table.names[at]], "label")]
        asked = sorted({*find_questions(table, roles, usable, not (wrapped or drawn)), *wrapped})
        usable = asked or ([] if drawn else named or usable)
    else:
        # A few answers that all differ are comments, unless another question has them too.
        chosen = [at for at in usable if holds_classes(cells[at])]
        few = [x for x in chosen if len(cells[x].values) == cells[x].filled.sum() < table.height]
        usual = set().union(*(cells[at].values for at in chosen if at not in few))
        usable = (
            [x for x in chosen if x not in few or usual >= set(cells[x].values)] or chosen or usable
        )
    if not usable and (drawn or marked(table, "_drawn").any()):
        raise InputError(tool.unsupported(table))
    return usable
