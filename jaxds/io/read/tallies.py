"""Tables that count: how often each row occurred, or how many votes each class got."""

from itertools import combinations

import numpy as np

from jaxds.errors import InputError, require_memory
from jaxds.io.read import columns
from jaxds.io.read.coded import Coded
from jaxds.io.read.evidence import cross, thinned
from jaxds.io.read.groups import agreement_with, answer_grid
from jaxds.io.read.names import column_key, number
from jaxds.io.read.options import Options
from jaxds.io.read.table import Answers, Table
from jaxds.notes.phrases import flag, listing, show
from jaxds.notes.reading import counts_of_votes, may_be_counts, may_be_frequency, repeated_rows

_FREQUENCY = frozenset({"freq", "frequency", "count", "n", "cases", "weight"})
_BYTES_AN_ANSWER = 100
_MOST_PATTERNS = 4096  # rows; a longer table is hardly one of patterns
_MOST_VOTES = 100_000  # of one task
_MOST = 0.8


def whole_numbers(column: Coded) -> np.ndarray | None:
    """The cells as counts, with 0 for an empty one, if that is what they all are."""
    counts = []
    for value in column.values:
        found = number(value)
        if found is None or not 0 <= found < 2**31 or found % 1:
            return None
        counts.append(int(found))
    return np.array([*counts, 0])[column.codes]


def with_frequencies(table: Table, options: Options) -> Table:
    """Repeat each row as often as its frequency says, if the table has such a column."""
    given = columns.named(table, options.frequency, "frequency")
    at = given[0] if given else _find_frequency(table, options)
    if at is None:
        return table
    times = _counts(table, at)
    require_memory(
        float(times.sum()) * len(table.names) * _BYTES_AN_ANSWER,
        f"the {times.sum():,} rows that {show(table.names[at])} counts",
        "Check that this column holds frequencies.",
    )
    rest = table.select([other for other in range(len(table.names)) if other != at])
    if not columns.usual(rest.names, "worker"):  # a name for each pattern is none for a task
        names = [at for group in columns.usual(rest.names, "task") for at in group]
        names = [at for at in names if len(rest.column(at).values) == rest.column(at).filled.sum()]
        rest = rest.select([at for at in range(len(rest.names)) if at not in names])
    if columns.usual(rest.names, "task") and not columns.usual(rest.names, "worker"):
        raise InputError(
            f"{table.source}: a row that stands for several tasks cannot name one. Remove the "
            "task column, or if each row counts the votes for one label of a task, use "
            f"{flag('layout', 'counts')}."
        )
    rows = np.repeat(np.arange(table.height), times)
    return rest.take(rows).noting(repeated_rows(table.names[at], len(rows)))


def _find_frequency(table: Table, options: Options) -> int | None:
    """A column of counts, beside answers of which no two rows are the same."""
    names = table.names
    if not table.header or not 2 < table.height <= _MOST_PATTERNS or not 2 < len(names) <= 40:
        return None
    if options.task or options.worker or columns.usual(names, "worker"):
        return None
    if columns.usual(names, "task") and not {"freq", "frequency"} & set(map(column_key, names)):
        return None
    everything = [at for at in range(len(names)) if table.column(at).values]
    table = table.take(np.flatnonzero(sum(table.column(at).filled for at in everything)))
    for at in reversed(everything):
        column, times = table.column(at), whole_numbers(table.column(at))
        others = [table.column(other) for other in everything if other != at]
        others = [other for other in others if len(other.values) < table.height]
        if times is None or len(others) < 2 or not column.filled.all():
            continue
        patterns = len(np.unique(cross(*(other.codes for other in others))))
        answers = set().union(*(other.values for other in others))
        if set(column.values) <= answers and (
            column_key(names[at]) not in _FREQUENCY
            or agreement_with(answer_grid(table, everything, options), everything.index(at)).real
        ):
            continue
        numbers_rows = (np.diff(times) > 0).all() and times[-1] - times[0] < 2 * table.height
        if patterns < table.height or numbers_rows or _one_sum(table, everything, but=at):
            continue
        if column_key(names[at]) in _FREQUENCY:
            return at
        # Tasks would repeat patterns, unless these are few among all that are possible.
        if table.height >= 4 and 2 * table.height >= np.prod(
            [float(len(x.values)) for x in others]
        ):
            raise InputError(may_be_frequency(table.source, names[at]))
    return None


def _one_sum(table: Table, among: list[int], but: int) -> bool:
    """Whether a column is the total of the others, as beside counts of votes."""
    parts = [whole_numbers(table.column(at)) for at in among if at != but]
    total = sum(part for part in parts if part is not None)
    return bool(np.all(total == whole_numbers(table.column(but))))


def find_counts(table: Table, among: list[int]) -> list[int] | None:
    """The columns that count votes: their rows have one sum. Refuses where that is likely only."""
    rows = thinned(table.height, 500)
    sample = {at: table.column(at).sample(rows) for at in among}
    found = {at: whole_numbers(column) for at, column in sample.items() if column.values}
    counts = {at: cells for at, cells in found.items() if cells is not None}
    if len(counts) < len(found) and len(rows) >= 4:
        _refuse_shares(table, {at: sample[at] for at in found})
    if len(counts) < 2 or len(rows) < 4:
        return None
    # A total, a winner or an id may stand beside them.
    edges = [*counts][:2] + [*counts][2:][-2:]
    for extra in (dropped for size in range(3) for dropped in combinations(edges, size)):
        kept = [at for at in counts if at not in extra]
        if len(kept) < 2 + len(extra) // 2:
            continue
        votes = np.column_stack([counts[at] for at in kept])
        totals, uses = np.unique(votes.sum(axis=1), return_counts=True)
        usual = votes[votes.sum(axis=1) == totals[uses.argmax()]]
        patterns = np.unique(usual, axis=0, return_counts=True)[1]
        varied = patterns.max() < _MOST * len(usual) and (np.ptp(usual, axis=1) > 0).mean() > 0.5
        if totals[uses.argmax()] > 1 and varied and uses.max() >= _MOST * len(votes):
            unanimous = (np.count_nonzero(usual, axis=1) == 1).any()
            ranks = len(np.unique(np.sort(usual, axis=1), axis=0)) == 1 and not unanimous
            small = len(usual) < 8 and (extra or len(usual) < len(votes))
            total = len(usual) >= 8 and ((np.ptp(usual, axis=0) == 0) & (usual[0] > 0)).any()
            if ranks or small or total or (len(kept) == 2 and extra and totals[uses.argmax()] < 3):
                continue
            if len(usual) >= 8 and (usual == 0).any() and (len(kept) > 2 or not extra):
                return kept
            raise _doubt(table, kept)
    # With uneven totals, one large count still goes with small ones, which raters never do.
    votes = np.column_stack(list(counts.values()))
    full = all(sample[at].filled.all() for at in counts)
    if full and votes.max() > 1 and (votes == 0).mean() > 0.1:
        by_chance = min(np.exp(-4 * np.sqrt(2 / len(votes))), 0.6)  # for independent columns
        for cells in (votes, votes > votes.mean(axis=0)):
            if cells.sum(axis=1).var() < by_chance * cells.var(axis=0).sum():
                raise _doubt(table, list(counts))
    return None


def _refuse_shares(table: Table, sample: dict[int, Coded]) -> None:
    """Rows that add up to 1 or to 100 are shares of the votes, which hide how many there were."""
    numeric = {at: x for at, x in sample.items() if number(x.values[0]) is not None}
    shares = {
        at: np.array([*map(number, x.values), 0], float)[x.codes] for at, x in numeric.items()
    }
    shares = {at: cells for at, cells in shares.items() if (cells % 1 > 0).any()}
    total = sum(shares.values())
    if len(shares) > 1 and any(np.allclose(total, whole, rtol=0.03) for whole in (1, 100)):
        raise InputError(
            f"{table.source}: the columns {listing(table.names[at] for at in shares)} have one sum "
            "in each row, as the shares of classes do, and are no workers' answers. Give the "
            "number of votes for each class instead."
        )


def _doubt(table: Table, positions: list[int]) -> InputError:
    return InputError(may_be_counts(table.source, [table.names[at] for at in positions]))


def read_counts(table: Table, ids: Coded, classes: list[int]) -> Answers:
    """Read a column of counts for each class."""
    votes = np.column_stack([_counts(table, at) for at in classes])
    rows, label = np.divmod(np.arange(votes.size, dtype=np.int32), len(classes))
    names = [table.names[at] for at in classes]
    return _deal(table, ids, rows, Coded(label, names), votes.ravel())


def read_listed_counts(table: Table, ids: Coded, label: int, count: int) -> Answers:
    """Read rows of a task, a label and its number of votes."""
    return _deal(table, ids, np.arange(table.height), table.column(label), _counts(table, count))


def _deal(table: Table, ids: Coded, rows: np.ndarray, label: Coded, times: np.ndarray) -> Answers:
    """Deal each task's votes out to numbered workers at random, so that none has a bias."""
    totals = np.bincount(ids.codes[rows] + 1, times)
    if totals.max() > _MOST_VOTES:
        raise InputError(
            f"{table.source}: a task has {totals.max():,.0f} votes, and the limit is "
            f"{_MOST_VOTES:,}. Name the classes' columns with {flag('worker', 'A,B,C')}."
        )
    require_memory(
        totals.sum() * _BYTES_AN_ANSWER, f"{totals.sum():,.0f} votes", "Use fewer tasks."
    )
    votes = np.random.default_rng(0).permutation(np.repeat(np.arange(len(times)), times))
    votes = votes[np.argsort(ids.codes[rows[votes]], kind="stable")]
    task, where = ids.take(rows[votes]), table.locator()
    seat = np.arange(len(votes)) - np.searchsorted(task.codes, task.codes)
    workers = [f"vote {at + 1}" for at in range(int(totals.max()))]
    return Answers(
        table.source,
        task,
        Coded(seat.astype(np.int32), workers),
        label.take(votes),
        lambda at: where(rows[votes[at]]),
        wide=True,
        beside={key: column.take(rows[votes]) for key, column in table.beside.items()},
        notes=list(table.notes),
        warnings=[*table.warnings, counts_of_votes(label.values)],
    )


def _counts(table: Table, at: int) -> np.ndarray:
    column = table.column(at)
    if (counts := whole_numbers(column)) is None:
        odd = column.where(lambda value: whole_numbers(Coded(np.zeros(0, int), [value])) is None)
        raise InputError(
            f"{table.locator()(int(odd.argmax()))}: {show(column.at(int(odd.argmax())))} in "
            f"{show(table.names[at])} should be a count: a whole number of 0 or more."
        )
    return counts
