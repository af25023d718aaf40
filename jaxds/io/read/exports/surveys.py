"""Qualtrics and Google Forms: a row for each respondent, and a column for each task."""

import re
from dataclasses import replace
from typing import Any

from jaxds.io.read import columns
from jaxds.io.read.exports.common import (
    has,
    marked,
)
from jaxds.io.read.names import column_key
from jaxds.io.read.options import Options
from jaxds.io.read.table import Answers, Table
from jaxds.io.read.wide import read_wide
from jaxds.notes.reading import repeated_headers, skipped_respondents, survey_export

# Qualtrics adds these columns itself. It names a question's timers and order after the question.
_QUALTRICS = re.compile(
    r"StartDate|EndDate|Status|IPAddress|Progress|Duration \(in seconds\)|Finished|RecordedDate"
    r"|Recipient\w+|ExternalReference|Location\w+|DistributionChannel|UserLanguage|Q_\w+"
    r"|.*_(First Click|Last Click|Page Submit|Click Count|DO(_.*)?)",
    re.IGNORECASE,
)
_FORMS = "Timestamp", "Email Address", "Username", "Score", "Total score"
_SPELLINGS = {column_key(name): name for name in ("ResponseId", "StartDate", "Status")}


def read(table: Table, options: Options) -> Answers | None:
    """Read a survey, or return None if the table is not one, or the user names its columns."""
    if any(getattr(options, name) is not None for name in ("task", "worker", "label", "layout")):
        return None
    forms = table.names[:1] == ["Timestamp"]
    table = replace(table, names=[_SPELLINGS.get(column_key(name), name) for name in table.names])
    if has(table, "ResponseId", "StartDate"):
        return _qualtrics(table, options)
    # A form may also ask for a task and a label, and then it is a table like any other.
    if not forms or columns.usual(table.names, "task"):
        return None
    names = [
        at
        for at, x in enumerate(table.names)
        if columns.usual([x], "worker") or x in ("Name", *_FORMS[1:3])
    ]
    names = [at for at in names if len(table.column(at).values) == table.height][:1]
    if columns.usual(table.names, "worker") and not names:
        return None
    ids = (
        table.column(names[0])
        if names
        else [f"respondent {row + 1}" for row in range(table.height)]
    )
    asked = [at for at, x in enumerate(table.names) if x not in _FORMS and at not in names]
    return _respondents(table.select(asked), ids, options, "Google Forms")


def _qualtrics(table: Table, options: Options) -> Answers | None:
    # The wording of the questions and their import ids stand below the header.
    headers = table["ResponseId"].where(lambda x: x == "Response ID" or "ImportId" in str(x))
    if headers.any():
        table = table.without(headers, repeated_headers(int(headers.sum())))
    # Without the text of choices, 1 is a preview, 2 a test and 8 spam.
    for status, *codes in (("survey preview", "1"), ("survey test", "2"), ("spam", "8")):
        if (rows := marked(table, "Status", status, *codes)).any():
            table = table.without(rows, skipped_respondents(int(rows.sum()), status))
    asked = [
        at
        for at, x in enumerate(table.names)
        if not _QUALTRICS.fullmatch(str(x)) and x != "ResponseId"
    ]
    return _respondents(table.select(asked), table["ResponseId"], options, "Qualtrics")


def _respondents(table: Table, ids: Any, options: Options, tool: str) -> Answers | None:
    table = replace(table, names=["respondent", *table.names], cells=[ids, *table.cells])
    return (
        read_wide(
            table.noting(survey_export(tool)),
            options,
            "surely" if tool == "Qualtrics" else "likely",
        )
        if table.height
        else None
    )
