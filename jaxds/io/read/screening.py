"""Tell the workers' columns of a wide table from the names, text, notes and sums beside them."""

import re
from collections import Counter
from typing import NamedTuple

from jaxds.io.read import columns
from jaxds.io.read.derived import computed
from jaxds.io.read.limits import MAX_CLASSES
from jaxds.io.read.lists import parts
from jaxds.io.read.names import GAP_WORDS, column_key, label_key, stem
from jaxds.io.read.table import Table

# Columns that may hold the same values as the answers, where the cells cannot always show that they
# are no worker's: a verdict that somebody made of them, and a few common notes on the task.
_VERDICT = re.compile(
    r"(majority|consensus|final|adjudicated|aggregated?)(vote|label|answer|rating)?"
    r"|total|sum|mean|average|median|mode|agreement"
)
_NOTE = re.compile(
    r"label|confidence|difficulty|notes?|remarks?|batch|split|fold|round|group|date|time|timestamp"
)


class Screening(NamedTuple):
    workers: list[int]
    kinds: list[list[int]]  # sets of them with no answer in common, as answers and confidences
    doubtful: list[int]  # the others that repeat their values


def find_workers(table: Table, among: list[int], stated: bool) -> Screening:
    """Keep the columns that share their values with others, as the answers of workers do.

    Where the user `stated` that the table is wide, only free text is left out.
    """
    stems = {at: stem(table.names[at]) if table.header else str(at) for at in among}
    series = Counter(stems.values())
    uses = _uses(
        table, [at for at in among if series[stems[at]] > 1 or not is_extra(table.names[at])]
    )
    spread = Counter(key for column in uses.values() for key in column)
    shared = {at: sum(n for key, n in uses[at].items() if spread[key] > 1) for at in uses}
    sharing = [at for at in uses if 2 * shared[at] >= uses[at].total() > 0]
    # Empty columns belong to them too, and so does `rater3` beside `rater1`, whatever it holds.
    known = {stems[at] for at in sharing} or {x for x in series if series[x] > 1 and is_worker(x)}
    workers = [at for at in uses if stems[at] in known or (sharing and not uses[at])]
    if stated:
        workers = sorted({*workers, *(at for at in uses if len(workers) < 2 or _recur(uses[at]))})
    elif sum(bool(uses[at]) for at in workers) < 2 or not (table.header or workers == among):
        return Screening([], [], [])
    sums = [] if stated else computed(table, workers)
    kinds, outside = [], [at for at in sharing if at not in sums]
    while varied := [at for at in outside if len(uses[at]) > 1 and _recur(uses[at])]:
        reached, before = set(uses[varied[0]]), outside
        while joining := {at for at in outside if not reached.isdisjoint(uses[at])}:
            reached.update(*(uses[at] for at in joining))
            outside = [at for at in outside if at not in joining]
        kinds.append(sorted(set(before) - set(outside)))
    doubtful = [at for at in uses.keys() - set(workers) if len(uses[at]) < uses[at].total()]
    return Screening([at for at in workers if at not in sums], kinds, sorted(doubtful))


def find_row_names(table: Table, but: list[int], turned: bool) -> list[int]:
    """The column with a usual name, or else one that holds names and not answers."""
    used = [at for at in table.used() if table.column(at).values]
    for role in ("worker", "task") if turned else ("task",):
        if usual := [x for x in columns.having(table.names, role) if x in used and x not in but]:
            return [max(usual, key=lambda at: len(table.column(at).values))]
    # A column further right must differ in every row, and not be named like a comment.
    unique = [at for at in used if len(table.column(at).values) == table.height > 2]
    unique = [at for at in unique if not is_extra(table.names[at]) and at not in but]
    for at in used[:1] + unique * (len(unique) == 1 and table.header):
        if at not in but and _holds_names(table, at, [x for x in used if x != at]):
            return [at]
    return []


def _holds_names(table: Table, at: int, others: list[int]) -> bool:
    values, name = table.column(at).values, table.names[at]
    if table.header and (name == "" or column_key(name) == "unnamed0"):
        return True  # as pandas and R write their index
    if not others or 2 * len(values) < table.height:
        return False
    start = int(str(values[0]) == "1")
    counts = all(str(value) == str(row) for row, value in enumerate(values, start))
    if counts and len(values) == table.column(at).filled.sum() > 2 and table.header:
        return stem(name) != stem(table.names[others[0]])
    answers = set().union(*_uses(table, others).values())
    return 2 * sum(label_key(value) in answers for value in values) < len(values)


def is_worker(name: object) -> bool:
    """Whether a name is like `rater1` or `Annotator B`."""
    return bool(columns.usual([stem(name).replace("0", "")], "worker"))


def is_verdict(name: object) -> bool:
    """Whether a name is that of the truth, or of something made of the answers."""
    return bool(_VERDICT.fullmatch(column_key(name)) or columns.usual([name], "gold"))


def is_extra(name: object) -> bool:
    note = _NOTE.fullmatch(column_key(name)) or columns.usual([name], "task")
    return bool(note) or is_verdict(name)


def _uses(table: Table, positions: list[int]) -> dict[int, Counter[str]]:
    """Count the answers of each column. One with more values than there can be classes has none."""
    uses: dict[int, Counter[str]] = {}
    for at in positions:
        column = table.column(at)
        if len(column.values) <= 2 * MAX_CLASSES:  # twice, since a class has several spellings
            uses[at] = Counter()
            for value, times in zip(column.values, column.counts().tolist(), strict=True):
                for key in set(map(label_key, parts(value))) - GAP_WORDS:
                    uses[at][key] += times
    return uses


def _recur(column: Counter[str]) -> bool:
    """Whether a column repeats its values, as answers do and free text does not."""
    return 2 * len(column) <= column.total()
