"""Tables that count: how often each row occurred, or how many votes each class got."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from jaxds.errors import InputError, flag, listing, require_memory, show
from jaxds.io.read import columns
from jaxds.io.read.beside import KEPT
from jaxds.io.read.coded import Coded
from jaxds.io.read.doubts import Unclear
from jaxds.io.read.evidence import count_alike, thinned
from jaxds.io.read.names import column_key, number
from jaxds.io.read.options import Options
from jaxds.io.read.screening import answer_grid, row_agreement
from jaxds.io.read.table import Answers, Table

FREQUENCY = "freq", "frequency", "count", "n", "cases", "weight"  # the surest first
_BYTES_AN_ANSWER = 100
_MOST_PATTERNS = 4096  # rows; a longer table is hardly one of patterns
_MOST_VOTES = 100_000  # of one task
_GUESSED_VOTES = 2**24  # more numbers than this are dealt out only on request


def with_frequencies(table: Table, options: Options) -> Table:
    """Repeat each row as often as its frequency says, if the table has such a column."""
    given = columns.named(table, options.frequency, "frequency") or _find_frequency(table, options)
    if not given or (given[0] in table.aside and options.frequency is None):
        return table
    name = table.names[given[0]]
    # A name for each pattern is none for a task.
    tasks = [] if columns.usual(table.names, "worker") else columns.having(table.names, "task")
    if any(table.column(at).repeats for at in tasks if at not in given):
        raise Unclear(
            f"{table.source}: a row that stands for several tasks cannot name one. {show(name)} "
            "may count votes.",
            [{"layout": "counts"}],
        )
    rest = replace(table.blank(set(tasks) - set(given)), steps=table.steps | {"frequency": name})
    return repeat_rows(rest, given[0])


def repeat_rows(table: Table, at: int) -> Table:
    """Repeat each row as often as one column says."""
    rows = repeats(_counts(table, at), name := show(table.names[at]), len(table.names))
    note = f"Repeated each row as often as {name} says, which makes {len(rows):,} rows."
    return table.blank([at]).take(rows).noting(note)


def repeats(times: np.ndarray, noun: str, width: int = 1) -> np.ndarray:
    """Each position so many times, if there is room for as many rows of this width."""
    needed = float(times.sum()) * width * _BYTES_AN_ANSWER
    require_memory(needed, f"the {times.sum():,} rows for {noun}", "Check that these are counts.")
    return np.repeat(np.arange(len(times)), times)


def _find_frequency(table: Table, options: Options) -> list[int]:
    """A column of counts, beside answers of which no two rows are the same."""
    names, keys = table.names, list(map(column_key, table.names))
    if not table.header or not 2 < table.height <= _MOST_PATTERNS or not 2 < len(names) <= 40:
        return []
    ids = [keys[at] for at in columns.having(names, "task") if keys[at] not in FREQUENCY]
    tasks = ids and not {"freq", "frequency"} & set(keys)
    if tasks or options.task or options.worker or columns.usual(names, "worker"):
        return []
    used = [at for at in table.used() if table.column(at).values]
    table = table.take(np.flatnonzero(table.filled(used)))
    for at in reversed(used):
        column, times = table.column(at), table.column(at).numbers(0)
        others = [table.column(other) for other in used if other != at]
        others += [x for key, x in table.beside.items() if key[0] != KEPT]  # named with `by=`
        others = [x for x in others if len(x.values) < table.height]
        whole = column.filled.all() and _are_counts(times).all()
        if not whole or len(others) < 2 or count_alike(*(other.codes for other in others)):
            continue
        numbers_rows = (np.diff(times) > 0).all() and times[-1] - times[0] < 2 * table.height
        total = np.nansum([table.column(x).numbers(0) for x in used if x != at], axis=0)
        if numbers_rows or (times == total).all():
            continue
        like_answers = set(column.values) <= set().union(*(other.values for other in others))
        possible = np.prod([len(other.values) for other in others], dtype=float)
        if keys[at] in FREQUENCY:
            grid = answer_grid(table, used, options)
            if not (like_answers and row_agreement(grid, np.array(used) == at).real):
                return [at]
        # Tasks would repeat patterns, unless these are few among all that are possible.
        elif not like_answers and max(4, len(used), possible / 2) <= len(times):
            raise Unclear(
                f"{table.source}: No two rows have the same answers, so {show(names[at])} may say "
                "how often each occurred.",
                [{"frequency": names[at]}, {"task": names[at]}],
            )
    return []


def listed_counts(table: Table, options: Options) -> list[int]:
    """The column of votes, in a table of a task, a label and its number of votes."""
    if options.layout == "counts" and (options.frequency or (options.label and options.worker)):
        return columns.named(table, options.frequency or options.worker, "frequency")[:1]
    counts = columns.called(table, "count", "n", "votes")[:1]
    if options.layout not in (None, "counts") or options.worker or not counts:
        return []
    names = table.blank(counts).names
    named = columns.usual(names, "task") and columns.usual(names, "label")
    return counts if named and len(table.used()) == 3 else []


def may_be_counts(table: Table, among: Sequence[int]) -> bool:
    """Whether these columns hold whole numbers, and not too many votes to try."""
    if not all(_is_numeric(table, at) for at in among if table.column(at).values):
        return False
    cells = np.array([table.column(at).numbers(0) for at in among])
    few = 0 < cells.sum() <= _GUESSED_VOTES and cells.sum(axis=0).max() <= _MOST_VOTES
    return bool(few and _are_counts(cells).all())


def with_one_sum(table: Table, among: Sequence[int]) -> Iterator[list[int]]:
    """Sets of columns that have one sum in most rows. Refuses shares, which hide the votes."""
    rows = thinned(table.height, 500)
    numeric = [at for at in among if _is_numeric(table, at)]
    numbers = {at: table.column(at).sample(rows).numbers(0) for at in numeric}
    shares = {at: cells for at, cells in numbers.items() if (cells % 1 > 0).any()}
    if len(rows) < 4:
        return
    if len(shares) > 1 and any(np.allclose(sum(shares.values()), x, rtol=0.03) for x in (1, 100)):
        raise InputError(
            f"{table.source}: the columns {listing(table.names[at] for at in shares)} have one sum "
            "in each row, as the shares of classes do, and are no workers' answers. Give the "
            "number of votes for each class instead."
        )
    counts = [at for at, cells in numbers.items() if _are_counts(cells).all()]
    edges = counts[:2] + counts[2:][-2:]  # a total, a winner or an id may stand beside them
    for extra in (dropped for size in range(3) for dropped in combinations(edges, size)):
        if len(kept := [at for at in counts if at not in extra]) >= 2 + len(extra) // 2:
            votes = np.column_stack([numbers[at] for at in kept])
            totals, uses = np.unique(votes.sum(axis=1), return_counts=True)
            steady = ((np.ptp(votes, axis=0) == 0) & (votes[0] > 0)).any()
            least = 3 if len(kept) == 2 < len(counts) else 2
            even = uses.max() >= 0.8 * len(rows) and totals[uses.argmax()] >= least
            if even and not steady and may_be_counts(table, kept):
                yield kept


def deal_votes(table: Table, ids: Coded, counts: Sequence[int], label: Sequence[int]) -> Answers:
    """Deal each task's votes out to numbered workers at random, so that none has a bias.

    The classes are the names of the columns of counts, or the cells of a `label` column.
    """
    times = np.column_stack([_counts(table, at) for at in counts]).ravel()
    rows, column = np.divmod(np.arange(len(times), dtype=np.int32), len(counts))
    classes = table.column(label[0]) if label else Coded(column, [table.names[at] for at in counts])
    totals = np.bincount(ids.codes[rows] + 1, times)
    if totals.max() > _MOST_VOTES:
        raise InputError(
            f"{table.source}: a task has {totals.max():,.0f} votes, and the limit is "
            f"{_MOST_VOTES:,}. Name the classes' columns with {flag('worker', 'A,B,C')}."
        )
    votes = np.random.default_rng(0).permutation(repeats(times, "the votes"))
    votes = votes[np.argsort(ids.codes[rows[votes]], kind="stable")]
    task = ids.take(rows[votes])
    seat = np.arange(len(votes)) - np.searchsorted(task.codes, task.codes)
    worker = Coded(seat.astype(np.int32), [f"vote {at + 1}" for at in range(int(totals.max()))])
    answers = table.answers(task, worker, classes.take(votes), rows[votes])
    answers.warnings.append(
        f"Read counts of votes for {listing(classes.values)}. They name no workers, so the votes "
        "are dealt at random to 'vote 1', 'vote 2' and so on, whose figures describe the whole "
        "crowd."
    )
    return replace(answers, wide=True)


def _is_numeric(table: Table, at: int) -> bool:
    """A glance at a column's first value."""
    return any(number(value) is not None for value in table.column(at).values[:1])


def _are_counts(cells: np.ndarray) -> np.ndarray:
    return (cells >= 0) & (cells < 2**31) & (cells % 1 == 0)


def _counts(table: Table, at: int) -> np.ndarray:
    cells = table.column(at).numbers(0)
    table.require(at, _are_counts(cells), "a count: a whole number of 0 or more")
    return cells.astype(int)
