"""Read comparisons of two items, with their workers, clusters and covariates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxds.errors import InputError, count, listing, show
from jaxds.io.read import columns
from jaxds.io.read.advice import Unclear
from jaxds.io.read.build import tidy_ids
from jaxds.io.read.classes import merge_spellings
from jaxds.io.read.coded import Coded, concatenate
from jaxds.io.read.columns import combine
from jaxds.io.read.exports import open_export, recognise
from jaxds.io.read.exports.tools import FILE, matching
from jaxds.io.read.lists import unwrap
from jaxds.io.read.names import column_key, id_key, match_names
from jaxds.io.read.numeric import finite_numbers
from jaxds.io.read.options import Options, as_list
from jaxds.io.read.sides import Sides, items_of, pairs_by_name, read_sides
from jaxds.io.read.table import Table
from jaxds.io.read.tables import end_to_end
from jaxds.io.read.tallies import FREQUENCY, repeat_rows
from jaxds.model.comparisons import Comparisons


class Compared(NamedTuple):
    """The rows, with the users' names."""

    rows: Comparisons
    items: Sequence[Any]
    workers: Sequence[Any]  # a row without one has the worker ""
    covariates: list[str]
    clusters: dict[Any, np.ndarray]  # for each column, the cluster of each row
    sided: bool  # whether left and right are the sides on which the items were shown
    notes: list[str]
    warnings: list[str]

    def __str__(self) -> str:
        won = self.rows.won
        wins = np.bincount(np.r_[self.rows.left, self.rows.right], np.r_[won, 1 - won])
        return (
            f"{count(len(won), 'comparison')}, {count(len(self.items), 'item')}, "
            f"{count(len(self.workers), 'worker')}; {count(int(np.sum(won == 0.5)), 'tie')}; "
            f"{show(self.items[int(wins.argmax())])} has the most wins"
        )


def find_compared(sources: list[list[Table]], options: Options) -> Compared:
    """Each source is the tables of one file."""
    table = _one_table(sources, options)
    sides = read_sides(table, options)
    taken = [*sides.pair[:2], *sides.labels]
    workers, prompts = (
        [at for at in table.roles.get(x) or columns.having(table.names, x) if at not in taken]
        for x in ("worker", "task")
    )
    workers = columns.named(table, options.worker, "worker") or workers[:1]
    clusters = columns.named(table, options.cluster, "cluster")
    if options.cluster is None:
        cells = {at: table.column(at).take(sides.rows) for at in prompts + workers}
        clusters = [at for at in cells if len(cells[at].values) > 1 and cells[at].repeats][:1]
    left, right, *labels = (table.names[at] for at in taken)
    table.notes.append(
        f"compared {show(left)} with {show(right)}; read {listing(labels)} {sides.meaning}; "
        f"{listing(table.names[at] for at in workers) or 'no column'} names the workers"
    )
    items = _items(table, sides, options)
    kept = _usable(table, sides, items)
    rows = sides.rows[kept]
    items = items.take(np.r_[rows, rows + table.height]).compact()
    worker = combine(table, workers).take(rows) if workers else Coded.empty(len(rows))
    if not workers and options.label and len(sides.labels) > 1:  # each column is then a worker's
        worker = Coded(kept // table.height, labels)
    worker = _named(tidy_ids(worker, "worker", table) if options.merge else worker)
    wanted = as_list(options.covariates)
    values = np.reshape([_covariate(table, name, rows) for name in wanted], (-1, len(rows)))
    return Compared(
        Comparisons(*np.split(items.codes, 2), worker.codes, sides.won[kept], values.T),  # type: ignore[call-arg]
        items.values,
        worker.values,
        [",".join(map(str, as_list(name))) for name in wanted],
        {table.names[x]: _named(table.column(x).map(id_key).take(rows)).codes for x in clusters},
        sides.sided,
        table.notes,
        [*table.warnings, *sides.warnings],
    )


def _one_table(sources: list[list[Table]], options: Options) -> Table:
    """All files, and all sheets that hold comparisons. The column `file` says which is which."""
    sheets = [[_from_matrix(table) for table in source] for source in sources]
    tables = [x for source in sheets for x in list(filter(pairs_by_name, source)) or source[:1]]
    added, names = FILE if recognise(tables[0]) else "file", [table.source for table in tables]
    table = tables[0] if len(tables) == 1 else end_to_end(tables, added, names)
    if not table.height:
        raise InputError(f"{table.source} holds no comparisons: it has no rows of data.")
    if export := open_export(table, options):
        table, asked = export[0], matching(export[0], export[1].questions)
        table = table.with_columns({name: table[name].map(unwrap) for name in asked})
        table.roles["label"] = list(map(table.names.index, asked))
    counts = columns.called(table, *FREQUENCY, "wins", "votes")
    if options.frequency is not None:
        counts = columns.named(table, options.frequency, "frequency")
    elif counts and column_key(name := table.names[counts[0]]) not in FREQUENCY[:3]:
        cause = f"{table.source}: {show(name)} may say how often each row occurred."
        raise Unclear(cause, [{"frequency": name}, {"frequency": ""}])
    table = repeat_rows(table, counts[0]) if counts else table
    return replace(table, notes=list(table.notes), warnings=list(table.warnings))


def _from_matrix(table: Table) -> Table:
    """Turn a matrix of the wins of each row over each column into a row for each pair."""
    if not table.header or not 1 < table.height < len(table.names):
        return table
    items = table.column(0)
    places = match_names(map(items.at, range(table.height)), table.names, labels=True)
    if (places < 1).any() or len(items.values) < table.height:
        return table
    cells, (a, b) = concatenate(list(map(table.column, places))), np.triu_indices(table.height, 1)
    wins = cells.take(b * table.height + a), cells.take(a * table.height + b)
    result = replace(table, cells=[items.take(a), items.take(b), *wins], height=len(a))
    result.names = ["left", "right", "left wins", "right wins"]
    result.place = lambda row: f"{table.place(a[row])} or {table.place(b[row])}"
    return result.noting("Read a matrix of how often each row's item beat each column's.")


def _items(table: Table, sides: Sides, options: Options) -> Coded:
    """Spellings that differ in letter case are one item, unless a row compares the two."""
    items = items_of(table, sides.pair)
    if not options.merge:
        return items
    items, notes = tidy_ids(items, "item", replace(table, warnings=[])), list(table.notes)
    merged = merge_spellings(items, lambda name: id_key(name).casefold(), notes, notes)
    if (np.equal(*np.split(merged.codes, 2)) & np.not_equal(*np.split(items.codes, 2))).any():
        return items
    table.notes = notes
    return merged


def _named(column: Coded) -> Coded:
    """The empty cells share a name."""
    return Coded(column.codes + 1, ["", *column.values]).compact()


def _usable(table: Table, sides: Sides, items: Coded) -> np.ndarray:
    """The positions of the comparisons to keep. A note says why the others are left out."""
    left, right = (codes[sides.rows] for codes in np.split(items.codes, 2))
    unanswered = np.isnan(sides.won) & ~table.filled(sides.labels)[sides.rows]
    lacking = (np.minimum(left, right) < 0) | unanswered
    for marked, reason in (
        (lacking & (np.maximum(left, right) >= 0), "with an empty cell"),
        ((left == right) & ~lacking, "of an item against itself"),
    ):
        if len(rows := sides.rows[marked]):
            first = table.locator()(rows[0])
            table.notes.append(f"skipped {count(len(rows), 'row')} {reason}, first at {first}")
    if not len(kept := np.flatnonzero(~lacking & (left != right) & np.isfinite(sides.won))):
        raise InputError(f"{table.source} has no row with two different items and an outcome.")
    return kept


def _covariate(table: Table, name: Any, rows: np.ndarray) -> np.ndarray:
    """The left item's value less the right one's, or a column that is that difference."""
    pairs = [x[:2] for x in pairs_by_name(table) if x.stem == column_key(name)]
    paired = pairs and name not in table.names
    places = pairs[0] if paired else columns.named(table, name, "covariate")
    if len(places) not in (1, 2):
        raise InputError(f"a covariate is one column, or two for the two sides, and not {name!r}")
    sides = [finite_numbers(table, at, "covariate", rows) for at in places]
    return sides[0] - sum(sides[1:])
