"""Amazon SageMaker Ground Truth: the workers' responses, with one file a task."""

from collections.abc import Mapping

from jaxds.io.read.exports.common import (
    FILE,
    Export,
    Record,
    Splitter,
    form_fields,
    has,
    starting,
    unsupported,
)
from jaxds.io.read.lists import fields, parts
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table
from jaxds.notes.reading import file_for_each_task


def recognises(table: Table) -> bool:
    return has(table, "workerId") and bool(starting(table, "answerContent."))


def describe(table: Table, options: Options) -> Export:
    if not has(table, FILE):
        table = table.with_columns({FILE: [table.source] * table.height})
    names = starting(table, "answerContent.")
    drawn = [x for x in names if any(fields(y) for v in table[x].values[:20] for y in parts(v))]
    questions = [x for x in names if x not in drawn and "inputImageProperties" not in x]
    if not questions:
        raise unsupported(table, "SageMaker Ground Truth")
    return Export(
        "SageMaker Ground Truth", table.noting(file_for_each_task()), [FILE], "workerId", questions
    )


def splitter(record: Record) -> Splitter | None:
    given = record.get("answers")
    if isinstance(given, list) and given and isinstance(given[0], Mapping):
        return _split if "answerContent" in given[0] else None
    return None


def _split(record: Record) -> list[Record]:
    return [
        {"workerId": answer["workerId"]} | form_fields(answer["answerContent"], "answerContent")
        for answer in record["answers"]
    ]
