"""Qualtrics and Google Forms: a row for each respondent, and a column for each task."""

import re
from dataclasses import replace

import numpy as np

from jaxds.errors import count
from jaxds.io.read import columns
from jaxds.io.read.exports.tools import marked
from jaxds.io.read.grid import SkippedHeaders
from jaxds.io.read.names import column_key
from jaxds.io.read.options import Options, as_list
from jaxds.io.read.table import Table

# The tools add these columns themselves. They name a question's timers and scores after it.
_QUALTRICS = re.compile(
    r"StartDate|EndDate|Status|IPAddress|Progress|Duration \(in seconds\)|Finished|RecordedDate"
    r"|Recipient\w+|ExternalReference|Location\w+|DistributionChannel|UserLanguage|Q_\w+"
    r"|.*_(First Click|Last Click|Page Submit|Click Count|DO(_.*)?)",
    re.IGNORECASE,
)
_FORMS = re.compile(r"Timestamp|Email Address|Username|Score|Total score|.* \[(Score|Feedback)\]")
_SPELLINGS = {column_key(name): name for name in ("ResponseId", "StartDate", "Status")}


def tidy(table: Table, options: Options) -> Table:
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
    if headers.any():
        table = table.without(headers, SkippedHeaders.of(int(headers.sum())))
    # The code of a status is a sum of bits, so 12 is imported spam and 17 an offline preview.
    for status, bit in (("survey preview", 1), ("survey test", 2), ("spam", 8)):
        codes = (str(code) for code in range(2**10) if code & bit)
        rows = marked(table, "Status", status, f"imported {status}", f"offline {status}", *codes)
        rows |= marked(table, "DistributionChannel", status.removeprefix("survey "))
        if rows.any():
            table = table.without(
                rows, f"Skipped {count(int(rows.sum()), 'response')} marked as {status}."
            )
    return table
