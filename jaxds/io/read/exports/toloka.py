"""Toloka: the results of a pool."""

from jaxds.io.read.exports.common import Export, marked, optional, starting
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table


def recognises(table: Table) -> bool:
    return bool(starting(table, "INPUT:") and starting(table, "OUTPUT:"))


def describe(table: Table, options: Options) -> Export:
    statuses = "rejected", "skipped", "expired"
    return Export(
        "Toloka",
        table,
        starting(table, "INPUT:"),
        "ASSIGNMENT:worker_id",
        starting(table, "OUTPUT:"),
        {status: marked(table, "ASSIGNMENT:status", status) for status in statuses},
        lambda question: optional(table, "GOLDEN:" + question.removeprefix("OUTPUT:")),
    )
