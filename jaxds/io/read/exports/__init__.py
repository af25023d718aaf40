"""The exports of labelling tools, each recognised by columns that only it writes.

`splitters` makes one record an answer of those that are nested, and `tools` describes the columns.
"""

import re
from dataclasses import replace

import numpy as np

from jaxds.errors import InputError, count
from jaxds.io.read import columns
from jaxds.io.read.coded import distinct_pairs
from jaxds.io.read.columns import Roles
from jaxds.io.read.exports.tools import TOOLS, Prepared, Tool, marked, matching
from jaxds.io.read.grid import SkippedHeaders
from jaxds.io.read.lists import fields, parts
from jaxds.io.read.long import find_questions, long_reading, named_roles, neighbours
from jaxds.io.read.names import column_key
from jaxds.io.read.options import Options, as_list
from jaxds.io.read.reading import ask, check
from jaxds.io.read.table import Answers, Table

_REGION = re.compile(r"start|x|points|.*labels")  # the fields of a span or a box
# The tools add these columns themselves. They name a question's timers and scores after it.
_QUALTRICS = re.compile(
    r"StartDate|EndDate|Status|IPAddress|Progress|Duration \(in seconds\)|Finished|RecordedDate"
    r"|Recipient\w+|ExternalReference|Location\w+|DistributionChannel|UserLanguage|Q_\w+"
    r"|.*_(First Click|Last Click|Page Submit|Click Count|DO(_.*)?)",
    re.IGNORECASE,
)
_FORMS = re.compile(r"Timestamp|Email Address|Username|Score|Total score|.* \[(Score|Feedback)\]")
_SPELLINGS = {column_key(name): name for name in ("ResponseId", "StartDate", "Status")}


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
        rows = marked(table, *mark)
        note = f"Skipped {count(int(rows.sum()), 'answer')} marked as {status}."
        if not (table := table.without(rows, note)).height:
            raise InputError(f"{table.source} holds no answers. {note}")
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
    name = tool.gold.format(answers.question.removeprefix("OUTPUT:"))
    if tool.gold_rows:
        known = np.flatnonzero(marked(table, tool.gold_rows))
        answers.gold = distinct_pairs(answers.task.take(known), answers.label.take(known))
    elif name and name in table.names:
        answers.gold = distinct_pairs(answers.task, table[name])
    return answers


def _questions(table: Table, tool: Tool, roles: Roles) -> list[int]:
    """The questions that somebody answered with a class. Comments and drawings are left out."""
    cells = {table.names.index(name): table[name] for name in matching(table, tool.questions)}
    labels = {at: [x for value in cells[at].values[:20] for x in parts(value)] for at in cells}
    inside = {at: set().union(*map(fields, labels[at])) for at in cells}
    drawn = [at for at in cells if any(_REGION.fullmatch(x) or not tool.mixed for x in inside[at])]
    usable = [at for at in cells if at not in drawn and set(cells[at].values) - {()}]
    if tool.mixed and len(usable) + len(drawn) > 1:
        # A class inside an object, as in `[{"rating": 3}]`, is surely an answer.
        objects = {at: x for at in usable if "{" in str(x := cells[at].values[0])}
        wrapped = [at for at, x in objects.items() if parts(x) != (x,) and not inside[at]]
        named = [at for at in usable if columns.usual([table.names[at]], "label")]
        asked = sorted({*find_questions(table, roles, usable, not (wrapped or drawn)), *wrapped})
        usable = asked or ([] if drawn else named or usable)
    else:
        # A few answers that all differ are comments, unless another question has them too.
        chosen = [at for at in usable if columns.holds_classes(cells[at])]
        few = [x for x in chosen if len(cells[x].values) == cells[x].filled.sum() < table.height]
        usual = set().union(*(cells[at].values for at in chosen if at not in few))
        asked = [at for at in chosen if at not in few or usual >= set(cells[at].values)]
        usable = asked or chosen or usable
    if not usable and (drawn or marked(table, "_drawn").any()):
        raise InputError(tool.unsupported(table))
    return usable


def tidy_survey(table: Table, options: Options) -> Table:
    """A survey without the rows and columns that are no answers. Any other table is returned."""
    spelled = replace(table, names=[_SPELLINGS.get(column_key(x), x) for x in table.names])
    if qualtrics := {"ResponseId", "StartDate"} <= set(spelled.names):
        table = _responses(spelled)
    elif table.names[:1] != ["Timestamp"]:
        return table
    pattern = _QUALTRICS if qualtrics else _FORMS
    added = [at for at, name in enumerate(table.names) if pattern.fullmatch(str(name))]
    names = ["ResponseId"] if qualtrics else ["Name", "Email Address", "Username"]
    workers = [] if qualtrics else columns.having(table.names, "worker")
    people = [at for at, name in enumerate(table.names) if name in names or at in workers]
    people = [at for at in people if len(table.column(at).values) == table.height][:1]
    # A survey may also ask for a task and a label, and then it is a table like any other.
    roles = ("task", "label") if qualtrics else ("task",)
    by_names = all(columns.usual(table.names, role) for role in roles) or (workers and not people)
    given = [*as_list(options.task), *as_list(options.worker)]
    if by_names or options.layout == "long" or (given and options.layout is None):
        return table
    numbers = [f"respondent {row + 1}" for row in range(table.height)]
    table = table.with_columns({"respondent": table.column(people[0]) if people else numbers})
    table = table.blank({*added, *people} - {at for x in given for at in columns.find(table, x)})
    table = table.noting(f"Read an export of {'Qualtrics' if qualtrics else 'Google Forms'}.")
    return replace(table, layout="transposed" if qualtrics else "survey")


def _responses(table: Table) -> Table:
    """Drop the further header rows, in any language, and the previews, tests and spam."""
    # The wording of the questions and their import ids stand below the header, and have no date.
    headers = ~table["StartDate"].where(lambda value: re.search(r"\d", str(value)) is not None)
    headers &= table["StartDate"].filled & (np.arange(table.height) < 2)
    headers |= table["ResponseId"].where(lambda x: x == "Response ID" or "ImportId" in str(x))
    table = table.without(headers, SkippedHeaders.of(int(headers.sum())))
    # The code of a status is a sum of bits, so 12 is imported spam and 17 an offline preview.
    for status, bit in (("survey preview", 1), ("survey test", 2), ("spam", 8)):
        codes = (str(code) for code in range(2**10) if code & bit)
        rows = marked(table, "Status", status, f"imported {status}", f"offline {status}", *codes)
        rows |= marked(table, "DistributionChannel", status.removeprefix("survey "))
        skipped = count(int(rows.sum()), "response")
        table = table.without(rows, f"Skipped {skipped} marked as {status}.")
    return table
