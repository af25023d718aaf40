"""Read comparisons of two items, with their workers, clusters and covariates."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxds.errors import InputError, count, show
from jaxds.io.read import columns
from jaxds.io.read.coded import Coded
from jaxds.io.read.names import column_key
from jaxds.io.read.numeric import refuse_ambiguous, to_numbers
from jaxds.io.read.options import Options, as_list
from jaxds.io.read.sides import (
    Said,
    Sides,
    as_ids,
    one_column,
    pairs_by_name,
    read_sides,
    unread,
    unread_outcomes,
)
from jaxds.io.read.sources import open_tables, split
from jaxds.io.read.table import Table
from jaxds.io.read.tables import end_to_end
from jaxds.io.read.tallies import with_frequencies
from jaxds.model.comparisons import Comparisons

_FREQUENCIES = "count", "freq", "frequency"
_SIDES = ["left", "model_a", "item_a", "loser", "rejected"]  # by which a header is recognised


class Compared(NamedTuple):
    """The rows, with the users' names."""

    rows: Comparisons
    items: Sequence[Any]
    workers: Sequence[Any]  # a row without one has the worker ""
    covariates: list[str]
    clusters: dict[Any, np.ndarray]  # for each column, the cluster of each row
    notes: list[str]
    warnings: list[str]


def read_comparisons(
    source: Any, said: Said, options: Options, cluster: Any, covariates: Any
) -> Compared:
    """`options` has the worker, and says how a file is opened."""
    table = _open(source, said, options)
    sides = read_sides(table, said)
    taken = [*sides.pair[:2], sides.label]
    workers = [at for at in columns.having(table.names, "worker") if at not in taken][:1]
    if options.worker is not None:
        workers = [one_column(table, options.worker, "worker")]
    clusters = columns.named(table, cluster, "cluster")
    if cluster is None:
        prompts = [at for at in columns.having(table.names, "task") if at not in taken]
        clusters = [at for at in prompts + workers if _groups_rows(table.column(at))][:1]
    left, right, label, who, *_ = [show(table.names[at]) for at in taken + workers] + ["no column"]
    reading = f"compared {left} with {right}; {label} {sides.meaning}; {who} names the workers"
    notes = [*table.notes, reading]
    warnings = list(table.warnings)
    kept = _usable(table, sides, notes, warnings)
    items = Coded(np.concatenate([sides.left[kept], sides.right[kept]]), sides.items).compact()
    worker = _ids(table.column(workers[0]) if workers else Coded.empty(table.height), kept)
    wanted = as_list(covariates)
    values = np.reshape([_covariate(table, name, kept) for name in wanted], (-1, len(worker.codes)))
    return Compared(
        Comparisons(*np.split(items.codes, 2), worker.codes, sides.won[kept], values.T),  # type: ignore[call-arg]
        items.values,
        worker.values,
        [",".join(map(str, as_list(name))) for name in wanted],
        {table.names[at]: _ids(table.column(at), kept).codes for at in clusters},
        notes,
        warnings,
    )


def _open(source: Any, said: Said, options: Options) -> Table:
    """All files, and all sheets that hold comparisons, as one table. `file` says which is which."""
    hints = replace(options, task=[*_SIDES, said.left, said.loser], label=[said.label, said.winner])
    tables = []
    for sheets in (open_tables(member, hints) for member in split(source)):
        tables += [x for x in sheets if pairs_by_name(x)] or sheets[:1]
    sources = [table.source for table in tables]
    table = tables[0] if len(tables) == 1 else end_to_end(tables, "file", sources)
    if not table.height:
        raise InputError(f"{table.source} holds no comparisons: it has no rows of data.")
    counts = (name for name in table.names if column_key(name) in _FREQUENCIES)
    frequency = next(counts, None) if options.frequency is None else options.frequency
    return table if frequency is None else with_frequencies(table, Options(frequency=frequency))


def _groups_rows(column: Coded) -> bool:
    return 1 < len(column.values) < column.filled.sum()


def _ids(column: Coded, kept: Any) -> Coded:
    """The empty cells share a name."""
    column = as_ids(column.take(kept))
    return Coded(column.codes + 1, ["", *column.values]).compact()


def _usable(table: Table, sides: Sides, notes: list[str], warnings: list[str]) -> Any:
    """An index of the rows to keep. Why the others are left out is added to the two lists."""
    place, (odd, values) = table.locator(), unread(table, sides)
    if len(odd):
        cause = unread_outcomes(place(odd[0]), table.names[sides.label], values)
        warnings.append(f"skipped {count(len(odd), 'row')}. {cause}")
    blank = np.maximum(sides.left, sides.right) < 0
    lacking = (np.minimum(sides.left, sides.right) < 0) | ~table.column(sides.label).filled
    alike = (sides.left == sides.right) & ~lacking
    for rows, reason in (
        (lacking & ~blank, "with an empty cell"),
        (alike, "of an item against itself"),
    ):
        if rows.any():
            first = place(int(rows.argmax()))
            notes.append(f"skipped {count(int(rows.sum()), 'row')} {reason}, first at {first}")
    if (dropped := lacking | alike | np.isnan(sides.won)).all():
        raise InputError(f"{table.source} has no row with two different items and an outcome.")
    return np.flatnonzero(~dropped) if dropped.any() else slice(None)


def _covariate(table: Table, name: Any, kept: Any) -> np.ndarray:
    """The left item's value less the right one's, or a column that is that difference."""
    pairs = [x[:2] for x in pairs_by_name(table) if x.stem == column_key(name)]
    found = (
        pairs[0] if pairs and name not in table.names else columns.named(table, name, "covariate")
    )
    if len(found) not in (1, 2):
        raise InputError(f"a covariate is one column, or two for the two sides, and not {name!r}")
    sides = []
    for at in found:
        sides.append(values := to_numbers(table.column(at))[kept])
        if not np.isfinite(values).all():
            row = np.arange(table.height)[kept][np.isfinite(values).argmin()]
            refuse_ambiguous(cell := table.column(at).at(row), place := table.locator()(row))
            content = "is empty" if cell is None else f"has {show(cell)}"
            raise InputError(
                f"{place}: the covariate {show(table.names[at])} {content} where a finite number "
                "is needed."
            )
    return sides[0] - sum(sides[1:])
