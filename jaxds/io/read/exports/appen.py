"""Appen, formerly CrowdFlower and Figure Eight: the full report."""

import re

from jaxds.errors import InputError
from jaxds.io.read.exports.common import TRUE, Export, has, marked, optional, starting, with_lists
from jaxds.io.read.options import Options
from jaxds.io.read.questions import follows
from jaxds.io.read.table import Table


def recognises(table: Table) -> bool:
    marks = "_worker_id", "_trusted_judgments", "_unit_state"
    return has(table, "_unit_id") and any(has(table, name) for name in marks)


def describe(table: Table, options: Options) -> Export:
    if not has(table, "_worker_id") and options.worker is None:
        raise InputError(
            f"{table.source} is an aggregated report of Appen (CrowdFlower, Figure Eight), "
            "which has no '_worker_id' column. Download the full report instead."
        )
    names = [name for name in starting(table, "") if not re.search("^_|_gold(_reason)?$", name)]
    tested = [name for name in names if has(table, f"{name}_gold")]
    only_tested = bool(tested) and options.label is None and not options.every_question
    table = with_lists(table, [x for x in names if not follows(table[x], table["_unit_id"])], "\n")
    return Export(
        "Appen",
        table,
        ["_unit_id"],
        "_worker_id",
        tested if only_tested else names,
        {"tainted": marked(table, "_tainted", *TRUE)},
        lambda question: optional(table, f"{question}_gold"),
        mixed=not only_tested,
    )
