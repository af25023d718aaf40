"""Prodigy: the output of `db-out`."""

import re

import numpy as np

from jaxds.io.read.advice import Unclear
from jaxds.io.read.coded import Coded
from jaxds.io.read.exports.common import FILE, Export, has, marked, unsupported
from jaxds.io.read.lists import parts
from jaxds.io.read.names import plain
from jaxds.io.read.options import Options
from jaxds.io.read.questions import follows
from jaxds.io.read.table import Table

_START_TIME = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")


def recognises(table: Table) -> bool:
    return has(table, "_input_hash", "_task_hash", "answer")


def describe(table: Table, options: Options) -> Export:
    drawn = marked(table, "_view_id", "ner_manual", "spans_manual", "image_manual")
    if options.label is None and drawn.any():
        cause = f"{unsupported(table, 'Prodigy')} Only whether each was accepted can be read."
        raise Unclear(cause, [{"label": "answer"}])
    skipped = {"ignored": marked(table, "answer", "ignore")}
    table, worker = _with_worker(table) if options.worker is None else (table, "")
    if not has(table, "accept") or options.label == "answer":
        return Export("Prodigy", table, ["_task_hash"], worker, ["answer"], skipped)
    skipped["rejected"] = marked(table, "answer", "reject")
    # One input is several tasks if it comes with different options. Their order does not count.
    offered = table["options"].map(lambda x: frozenset(parts(x))) if has(table, "options") else None
    one = offered is None or follows(offered, table["_input_hash"])
    task = "_input_hash" if one else "_task_hash"
    return Export("Prodigy", table, [task], worker, ["accept"], skipped)


def _with_worker(table: Table) -> tuple[Table, str]:
    """Fill the annotator from the session, and blank those that are only a start time."""
    names = [name for name in ("_annotator_id", "_session_id") if has(table, name)]
    ids = [
        table[name].map(lambda value: None if _START_TIME.fullmatch(str(value)) else value)
        for name in names
    ]
    if not any(column.values for column in ids):
        if has(table, FILE):
            return table, FILE
        raise Unclear(
            f"{table.source} names no annotator. Export each annotator's answers to a file of "
            "their own, and give all the files.",
            [{"worker": name} for name in names if table[name].values][-1:],
        )
    first, last = ids[0], ids[-1]
    codes = np.where(first.filled | ~last.filled, first.codes, last.codes + len(first.values))
    return table.with_columns(
        {names[0]: Coded(codes, [*first.values, *last.values]).map(plain)}
    ), names[0]
