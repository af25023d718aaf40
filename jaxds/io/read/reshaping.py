"""Bring a table to one row an answer, where several stand in a row or in a cell."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import numpy as np

from jaxds.errors import InputError
from jaxds.io.read import columns, long
from jaxds.io.read.coded import Coded, concatenate
from jaxds.io.read.columns import holds_classes
from jaxds.io.read.evidence import cross, thinned
from jaxds.io.read.lists import elements, parse
from jaxds.io.read.names import column_key
from jaxds.io.read.options import Options
from jaxds.io.read.reading import Reading, rank
from jaxds.io.read.records import exploded
from jaxds.io.read.table import Table

_TRIED = 30  # ways to explode a table


def stack_pairs(table: Table, options: Options) -> Table:
    """Turn `task, worker1, label1, worker2, label2` into one row an answer."""
    slots: dict[str, dict[str, int]] = {"worker": {}, "label": {}}
    given = [getattr(options, role) not in (None, role, [role]) for role in slots]
    for at, name in enumerate(table.names if options.layout in (None, "long") else ()):
        if match := re.fullmatch(r"(\D+)(\d+)(\D*)", column_key(name)):
            for role in (role for role in slots if columns.usual([match[1] + match[3]], role)):
                slots[role][match[2]] = at
    if any(given) or len(numbers := slots["worker"].keys()) < 2 or numbers != slots["label"].keys():
        return table
    if not all(holds_classes(table.column(at)) for at in slots["label"].values()):
        return table  # `response1` is what was judged
    rows, pair = np.divmod(np.arange(table.height * len(numbers)), len(numbers))
    order = rows + pair * table.height
    parts = {role: [table.column(slots[role][n]) for n in numbers] for role in slots}
    stacked = {role: concatenate(cells).take(order) for role, cells in parts.items()}
    rest = table.blank([at for slot in slots.values() for at in slot.values()])
    note = f"Read {len(numbers)} pairs of worker and label columns."
    return rest.take(rows).with_columns(stacked).noting(note)


def with_keys_as_answers(table: Table) -> Table:
    """Where an object's keys vary and its values say nothing more, the keys are the answer."""
    for path, inside in _objects(table).items():
        cells = {str(table.names[at])[len(path) + 1 :]: table.column(at) for at in inside}
        given = table.filled(inside).sum()
        if all(len(x.values) == 1 and x.filled.sum() < given for x in cells.values()):
            _, first, codes = np.unique(cross(*(x.codes for x in cells.values())), True, True)
            keys = [tuple(key for key in cells if cells[key].filled[row]) for row in first]
            answers = Coded(codes, keys).map(lambda x: x or None)
            table = table.blank(inside).with_columns({path: answers})
    return table


def with_lists_paired(table: Table, options: Options) -> Table:
    """Explode a column of workers and one of labels, if a task's row lists as many of both."""
    workers, labels, tasks = (columns.having(table.names, x) for x in ("worker", "label", "task"))
    if options.explode is None and options.layout is None and not table.steps:
        for pair in product(workers[:2], labels[:2]):
            if all(len(elements(value)) < 2 for value in table.column(pair[0]).values[:20]):
                continue
            rows = thinned(table.height, 100)
            one, other = (_lengths(table.column(at).sample(rows)) for at in pair)
            if (one == other)[one > 1].sum() > (one != other).sum():
                once = all(table.column(at).counts.max() == 1 for at in tasks[:1])
                if once or _is_list(table.column(pair[0])):  # "Doe, Jo" may say "Yes, often"
                    return exploded(table, [str(table.names[at]) for at in pair])
    return table


def nested_readings(table: Table, options: Options) -> Iterator[Reading]:
    """The readings with an answer in each element of a list, of paired lists or of an object."""
    if table.steps or not table.header or options.layout is not None or options.worker is not None:
        return
    sample, in_step = table.sample(thinned(table.height, 100)), defaultdict(list)
    for at in table.used():
        if ((lengths := _lengths(sample.column(at))) > 1).any():
            in_step[lengths.tobytes()].append(at)
    listed = [at for group in in_step.values() for at in group]
    ways = [[x] for x, inside in _objects(table).items() if set(inside).isdisjoint(listed)]
    for group in in_step.values():
        # No worker comes twice in a row's list, as answers do.
        lists = {at: list(map(elements, sample.column(at).values)) for at in group}
        ids = [at for at in group if all(len(set(map(str, x))) == len(x) for x in lists[at])][:1]
        ids *= len(group) > 1
        ways[:0] = [[str(table.names[x]) for x in (*ids, at)] for at in group if at not in ids]
    for paths in ways[:_TRIED]:
        with suppress(InputError):
            rows = exploded(table, paths)
            named = long.by_names(rows, options)
            for reading in named or rank(long.by_cells(rows, options, {}))[:1]:
                true_list = paths[-1] in table.names and _is_list(sample[paths[-1]])
                classes = holds_classes(reading.table.column(reading.label[0]))
                if reading.score.agreement.real or (classes and true_list):
                    yield reading


def lists_votes(reading: Reading) -> bool:
    """Whether the cells of a wide table are lists, which may each be all the votes on a task."""
    cells = reading.cells if reading.layout == "wide" else []
    return any(_is_list(reading.table.column(at)) for at in cells)


def _lengths(column: Coded) -> np.ndarray:
    return np.array([*(len(elements(value)) for value in column.values), 0])[column.codes]


def _is_list(column: Coded) -> bool:
    values = map(parse, column.values[:20])
    return any(isinstance(value, list | tuple) and len(value) > 1 for value in values)


def _objects(table: Table) -> dict[str, list[int]]:
    """The columns that were the fields of one object, by its path."""
    fields = defaultdict(list)
    for at, name in enumerate(table.names):
        fields[str(name).rpartition(".")[0]].append(at)
    return {path: inside for path, inside in fields.items() if path and len(inside) > 1}
