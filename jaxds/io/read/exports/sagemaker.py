"""Amazon SageMaker Ground Truth: a file of responses for each task, or a consolidation request."""

import json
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

_OBJECT = "datasetObjectId"


def recognises(table: Table) -> bool:
    return has(table, "workerId") and bool(starting(table, "answerContent."))


def describe(table: Table, options: Options) -> Export:
    if (task := _OBJECT if has(table, _OBJECT) else FILE) == FILE:
        own = {} if has(table, FILE) else {FILE: [table.source] * table.height}
        table = table.with_columns(own).noting(file_for_each_task())
    names = starting(table, "answerContent.")
    drawn = [x for x in names if any(fields(y) for v in table[x].values[:20] for y in parts(v))]
    questions = [x for x in names if x not in drawn and "inputImageProperties" not in x]
    if not questions:
        raise unsupported(table, "SageMaker Ground Truth")
    return Export("SageMaker Ground Truth", table, [task], "workerId", questions)


def splitter(record: Record) -> Splitter | None:
    given = record.get("answers") or record.get("annotations")
    if (
        isinstance(given, list)
        and given
        and isinstance(given[0], Mapping)
        and "workerId" in given[0]
    ):
        return _split if given[0].keys() & {"answerContent", "annotationData"} else None
    return None


def _split(record: Record) -> list[Record]:
    outer, rows = {_OBJECT: record[_OBJECT]} if _OBJECT in record else {}, []
    for answer in record.get("answers") or record.get("annotations") or []:
        form = answer.get("answerContent") or json.loads(answer["annotationData"]["content"])
        rows.append(outer | {"workerId": answer["workerId"]} | form_fields(form, "answerContent"))
    return [*rows]
