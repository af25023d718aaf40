"""Tell the workers' columns of a wide table from the text, notes and sums beside them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from jaxds.io.read import columns
from jaxds.io.read.derived import computed, stem
from jaxds.io.read.limits import MAX_CLASSES
from jaxds.io.read.lists import parts
from jaxds.io.read.names import GAP_WORDS, column_key, label_key
from jaxds.io.read.options import Options
from jaxds.io.read.table import Table
from jaxds.io.read.triples import are_rows
from jaxds.notes.reading import columns_left_out

# Columns that may hold the same values as the answers, where the cells cannot always show that they
# are no worker's: a verdict that somebody made of them, and a few common notes on the task.
_NOT_WORKERS = re.compile(
    r"label|(majority|consensus|final|adjudicated|aggregated?)(vote|label|answer|rating)?"
    r"|total|sum|mean|average|median|mode|agreement|confidence|difficulty"
    r"|notes?|remarks?|batch|split|fold|round|group|date|time|timestamp"
)

Uses = dict[int, Counter[str]]  # for each column, how many cells hold each answer


@dataclass
class Screening:
    workers: list[int]
    kinds: list[list[int]] = field(default_factory=list)  # sets of them with no answer in common
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def holds_names(table: Table, used: list[int]) -> bool:
    """Whether the first of these columns names the rows."""
    first, name = table.column(used[0]), table.names[used[0]]
    if table.header and (name == "" or column_key(name) == "unnamed0"):
        return True  # as pandas and R write their index
    if len(used) < 2 or 2 * len(first.values) < table.height:
        return False
    answers = set().union(*_uses(table, used[1:]).values())
    numbers_rows = len(first.values) == first.filled.sum() > 2 and _counts_rows(first.values)
    if numbers_rows and table.header and stem(name) != stem(table.names[used[1]]):
        return True
    return 2 * sum(label_key(value) in answers for value in first.values) < len(first.values)


def screen(table: Table, candidates: list[int], options: Options) -> Screening:
    """Keep the columns that share their values with others, as the answers of workers do."""
    candidates = [at for at in candidates if table.names[at] != "" or table.column(at).values]
    series = Counter(stem(table.names[at]) for at in candidates)
    uses = _uses(
        table,
        [at for at in candidates if series[stem(table.names[at])] > 1 or not is_extra(table, at)],
    )
    spread = Counter(key for column in uses.values() for key in column)
    sharing = [
        at
        for at, column in uses.items()
        if column and 2 * sum(n for key, n in column.items() if spread[key] > 1) >= column.total()
    ]
    workers = _add_similar_columns(table, uses, sharing)
    if options.layout is not None:  # the user said wide, so only free text is left out
        enough = len(workers) > 1
        workers |= {at for at in uses if not enough or _recur(uses[at])}
    elif sum(bool(uses[at]) for at in workers) < 2:
        return Screening([])
    if options.layout is None and not table.header and len(workers) < len(candidates):
        return Screening([])  # more likely a long table without a header
    if options.layout is None:
        workers -= set(sums := computed(table, sorted(workers)))
        uses = {at: column for at, column in uses.items() if at not in sums}
    found = _note_left_out(table, uses, candidates, workers)
    found.kinds = _kinds(uses, [at for at in sharing if at in workers])
    return found


def may_be_long(table: Table, found: Screening) -> bool:
    """Numbered tasks and workers under unusual names share their values, as answers do."""
    used = [at for at in range(len(table.names)) if table.column(at).values]
    used = [at for at in used if not is_extra(table, at)]
    if not table.header or len(used) < 3 or len({stem(table.names[at]) for at in used[:3]}) < 3:
        return False
    repeating = [at for at in used if 2 * len(table.column(at).values) <= table.height]
    unexplained = [
        at for at in repeating if at not in found.workers and table.column(at).filled.all()
    ]
    return bool(unexplained) or are_rows(*map(table.column, used[:3]))


def _uses(table: Table, positions: list[int]) -> Uses:
    """Count the answers of each column. One with more values than there can be classes has none."""
    uses: Uses = {}
    for at in positions:
        column = table.column(at)
        if len(column.values) <= 2 * MAX_CLASSES:  # twice, since a class has several spellings
            uses[at] = Counter()
            for value, times in zip(column.values, column.counts().tolist(), strict=True):
                for key in set(map(label_key, parts(value))) - GAP_WORDS:
                    uses[at][key] += times
    return uses


def is_extra(table: Table, position: int) -> bool:
    name = table.names[position]
    return bool(_NOT_WORKERS.fullmatch(column_key(name)) or columns.usual([name], "task"))


def _counts_rows(values: Sequence[object]) -> bool:
    return any(
        list(map(str, values)) == list(map(str, range(start, start + len(values))))
        for start in (0, 1)
    )


def _recur(column: Counter[str]) -> bool:
    """Whether a column repeats its values, as answers do and free text does not."""
    return 2 * len(column) <= column.total()


def _add_similar_columns(table: Table, uses: Uses, sharing: list[int]) -> set[int]:
    """Add the empty columns, and `rater3` beside `rater1`, whatever they hold."""
    stems = {at: stem(table.names[at]) for at in uses}
    known = {stems[at] for at in sharing} if table.header else set()
    if not sharing:
        numbered = Counter(
            s for s in stems.values() if columns.usual([s.replace("0", "")], "worker")
        )
        known = {stem for stem, times in numbered.items() if times > 1}
    empty = {at for at in uses if not uses[at] and sharing}
    return {at for at in uses if stems[at] in known} | set(sharing) | empty


def _kinds(uses: Uses, sharing: list[int]) -> list[list[int]]:
    """Part the columns into sets with no answer in common, such as answers and confidences."""
    kinds, outside = [], sharing
    while varied := [at for at in outside if len(uses[at]) > 1 and _recur(uses[at])]:
        reached, before = set(uses[varied[0]]), outside
        while joining := [at for at in outside if not reached.isdisjoint(uses[at])]:
            reached.update(*(uses[at] for at in joining))
            outside = sorted(set(outside) - set(joining))
        kinds.append(sorted(set(before) - set(outside)))
    return kinds


def _note_left_out(table: Table, uses: Uses, candidates: list[int], workers: set[int]) -> Screening:
    """Say what was left out, and warn where it might have been a worker."""
    found = Screening(sorted(workers))
    left = [at for at in candidates if at not in workers]
    possible_workers = [at for at in left if at in uses and len(uses[at]) < uses[at].total()]
    others = [at for at in left if at not in possible_workers]
    for group, notes in ((possible_workers, found.warnings), (others, found.notes)):
        if group:
            notes.append(columns_left_out([table.names[at] for at in group]))
    return found
