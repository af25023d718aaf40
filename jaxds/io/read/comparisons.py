"""Read comparisons of two items: which won each, with the workers, clusters and covariates."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, permutations
from operator import eq
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.arrays import look_up
from jaxds.errors import InputError, count, listing, show, typed
from jaxds.io.read import columns
from jaxds.io.read.beside import finite_numbers, to_numbers
from jaxds.io.read.build import tidy_ids
from jaxds.io.read.classes import merge_spellings
from jaxds.io.read.coded import Coded, concatenate, count_pairs
from jaxds.io.read.doubts import Unclear
from jaxds.io.read.evidence import thinned
from jaxds.io.read.exports import FILE, matching, open_export, recognise, without_rejected
from jaxds.io.read.names import column_key, id_key, label_key, match_names, number
from jaxds.io.read.nested import unwrap
from jaxds.io.read.options import Options, as_list
from jaxds.io.read.table import Choice, Table, end_to_end
from jaxds.io.read.tallies import FREQUENCY, repeat_rows, repeats
from jaxds.model.comparisons import Comparisons

# Two columns are a pair if their names differ only in such words. These say who won, too.
_DECIDED = ("winner", "loser"), ("chosen", "rejected")
_SIDES = ("left", "right"), ("a", "b"), ("1", "2"), ("first", "second"), ("home", "away")
_ITEMS = re.compile("(input|data)?(item|model|system|player|team|candidate|option)(id|name)?")
_LABELS = "winner", "outcome", "preferred", "chosen", "selected", "better"
_TIES = re.compile("tie.*|draw|equal|same|both.*|neither|nopreference|\\W*a?=b?\\W*")
_PADDING = re.compile(f"^({_ITEMS.pattern}|response|answer)(?=.)|(?<=.)(is)?(better|wins?)$")
# With the name of a side, these name a column of that side's wins, and the second one of ties.
_WINS = re.compile("p|prob|(n|num|is|p|prob)?(winner|wins?|won|votes|better)(count|rate|prob)?")
_TIE_COLUMN = re.compile("(n|num|is|p|prob|winner|votes)?(tie[sd]?|draws?)")
_SHARE = re.compile("(is)?winner|.*(prob|rate)|p")  # such a column holds no counts
_MARKS = dict.fromkeys(("true", "yes", "y", "x"), 1) | dict.fromkeys(("false", "no", "n", "-"), 0)
_TRIED = 10  # columns that may hold the items, where no names say so
_UNREAD = 0.2  # with a larger share of verdicts not understood, the table is misread


class Pair(NamedTuple):
    """Two columns, by position."""

    left: int
    right: int
    stem: str = ""  # what their names have in common
    decided: bool = False  # whether the first is the winner


class Sides(NamedTuple):
    """The comparisons in a table. Several may come from one row."""

    pair: Pair
    labels: list[int]  # the columns that say who won
    meaning: str  # how they do, in words
    rows: np.ndarray
    won: np.ndarray  # the left item's share of the win, or NaN
    by_name: bool = False  # whether the winner is given as an item
    sided: bool = True  # whether the two columns are the sides on which the items were shown
    warnings: tuple[str, ...] = ()


def _read_sides(table: Table, options: Options) -> Sides:
    """The first pair of columns for which the outcomes make sense."""
    errors = []
    for pair in _candidates(table, options):
        try:
            return _read_pair(table, pair, options)
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    raise InputError(
        f"{table.source}: it is not clear which two columns hold the items. "
        f"{columns.describe(table)} Name them with --left and --right, or with --winner and "
        "--loser (left= and so on in jaxds.rank)."
    )


def find_comparisons(table: Table, label: Any) -> Sides | None:
    """A sample's sides, if rows have two different items, and those are not just many pairs."""
    with suppress(InputError):
        sample = table.sample(thinned(table.height, 2_000))
        sides = _read_sides(sample, Options(label=label))
        left, right = np.split((items := _items_of(sample, sides.pair)).codes, 2)
        in_fixed_pairs = 2 < 2 * _count_pairs(sample, sides.pair) <= len(items.values)
        if (left != right).mean() > 0.95 and not in_fixed_pairs:
            return sides
    return None


def _pairs_by_name(table: Table) -> list[Pair]:
    """Such as `model_a` and `model_b`, or `left_length` and `right_length`."""
    keys = {column_key(name): at for at, name in enumerate(table.names)}
    return [
        Pair(at, keys[other], key[:start] + key[end:], (one, two) in _DECIDED)
        for one, two in (*_SIDES, ("x", "y"), *_DECIDED)
        for key, at in keys.items()
        for start, end in (match.span() for match in re.finditer(one, key))
        if (other := key[:start] + two + key[end:]) in keys
    ]


def _items_of(table: Table, pair: Pair) -> Coded:
    """The left items of all rows, followed by the right ones."""
    return concatenate([table.column(pair.left), table.column(pair.right)])


def _candidates(table: Table, options: Options) -> Iterator[Pair]:
    for roles in ("left", "right"), ("winner", "loser"):
        if given := [at for x in roles for at in columns.named(table, getattr(options, x), x)]:
            if len(given) != 2:
                raise InputError(f"give {' and '.join(roles)} together, as one column each")
            yield Pair(given[0], given[1], decided=roles[0] == "winner")
            return
    pairs = [x for x in _pairs_by_name(table) if not _WINS.fullmatch(x.stem) or x.stem == "p"]
    likely = [x for x in pairs if _ITEMS.fullmatch(x.stem)]
    likely += [x for x in pairs if x.stem in ("", "input", "data")]
    yield from likely or (pairs if len(pairs) == 1 else [])
    sample = table.sample(thinned(table.height, 200))
    for label in _labels(table, options)[:1]:  # which may hold one of two other cells of its row
        if len(sample.column(label).values) > 2:
            both = {at: _items_of(sample, Pair(label, at)) for at in table.used() if at != label}
            holds = {at: np.equal(*np.split(cells.codes, 2)) for at, cells in both.items()}
            likeliest = sorted(holds, key=lambda at: -holds[at].sum())[:_TRIED]
            for left, right in combinations(sorted(at for at in likeliest if holds[at].any()), 2):
                if (holds[left] ^ holds[right]).mean() > 0.6:
                    yield Pair(left, right)


def _labels(table: Table, options: Options) -> list[int]:
    usual = columns.called(table, *_LABELS) + columns.having(table.names, "label")
    return columns.named(table, options.label, "label") or usual + table.roles.get("label", [])


def _read_pair(table: Table, pair: Pair, options: Options) -> Sides:
    others = {at: column_key(table.names[at]) for at in table.used() if at not in pair[:2]}
    ties = [at for at, key in others.items() if _TIE_COLUMN.fullmatch(key)][:1]
    labels = [at for at in _labels(table, options) if at in others]
    wins = {side: [at for at in others if _is_wins(table, pair, side, at)] for side in (0, 1)}
    if options.wins is not None:
        wins = {side: [at] for side, at in enumerate(columns.named(table, options.wins, "wins"))}
    elif pair.decided:
        tied = sum((_weights(table, at, most=1) > 0 for at in ties), np.zeros(table.height))
        won, rows = 1 - tied / 2, np.arange(table.height)
        return Sides(pair, [pair.left], "for the item that won", rows, won, True, sided=False)
    elif options.label or any(others[x] in ("label", *_LABELS) for x in labels):
        wins = {}
    if any(wins.values()):
        return _read_wins(table, pair, {side: x[0] for side, x in wins.items() if x}, ties)
    if not labels:  # offer columns of verdicts together and alone, or else a probability
        names = columns.spell(table, _with_verdicts(table, pair, list(others), options))
        ways = [{"label": x} for x in [names] * (len(names) > 1) + [[name] for name in names]]
        raise Unclear(
            f"{table.source} has no column that says who won. {columns.describe(table)} Name it "
            "with --label COLUMN, or a probability or counts with --wins (label= and wins= in "
            "jaxds.rank).",
            ways or [{"wins": [name]} for name in columns.spell(table, list(others))],
        )
    if options.label is None and labels[1:]:  # take the column that is best understood
        known = {at: np.isfinite(_verdicts(table, pair, at, options)[0]).sum() for at in labels}
        labels = [max(labels, key=known.__getitem__)]
    parts = [_read_verdicts(table, pair, at, options) for at in labels]
    rows, won = (np.concatenate([getattr(x, name) for x in parts]) for name in ("rows", "won"))
    for at in ties:
        won[np.isnan(won) & (_weights(table, at, most=1) > 0)[rows]] = 0.5
    warnings = tuple(warning for part in parts for warning in part.warnings)
    alike = [at for at in others if at not in labels and others[at].startswith(others[labels[0]])]
    if options.label is None and (more := _with_verdicts(table, pair, alike, options)):
        both = typed(*columns.spell(table, labels + more))
        warnings += (f"other columns hold verdicts too. To count them all, use --label {both}",)
    # Verdicts on both orders of a pair are usually written down for one fixed order.
    left, right = map(table.column, pair[:2])
    sided = len(labels) == 1 or _count_pairs(table, pair) < count_pairs(left, right)
    return parts[0]._replace(labels=labels, rows=rows, won=won, sided=sided, warnings=warnings)


def _count_pairs(table: Table, pair: Pair) -> int:
    """The number of different pairs of items, in either order."""
    ordered = np.sort(np.split((items := _items_of(table, pair)).codes, 2), axis=0)
    return count_pairs(*(Coded(codes, items.values) for codes in ordered))


def _with_verdicts(table: Table, pair: Pair, among: list[int], options: Options) -> list[int]:
    """Those of these columns that could hold verdicts."""
    sample = table.sample(thinned(table.height, 200))
    return [x for x in among if np.isfinite(_verdicts(sample, pair, x, options)[0]).mean() > 0.5]


def _verdicts(table: Table, pair: Pair, at: int, options: Options) -> tuple[np.ndarray, bool, bool]:
    """A column's outcomes, whether it names items, and whether it could as well name sides."""
    label, items = table.column(at), _items_of(table, pair)
    by_side = look_up(_side_words(table, pair, label.values, options.outcomes), label.codes)
    if options.outcomes is not None and as_list(options.outcomes) != ["items"]:
        return by_side, False, False
    by_item = np.where(by_side == 0.5, 0.5, np.nan)
    for key in (label_key, id_key):  # the closer spelling has the last word
        named, left, right = np.split(concatenate([label, items]).map(key).codes, 3)
        by_item[label.filled & (named == right)], by_item[label.filled & (named == left)] = 0, 1
    lead = np.isfinite(by_item).sum() - np.isfinite(by_side).sum()
    if lead < 0 and options.outcomes is None:
        return by_side, False, False
    differ = not np.array_equal(by_item, by_side, equal_nan=True)
    return by_item, True, differ and lead == 0 and options.outcomes is None


def _read_verdicts(table: Table, pair: Pair, at: int, options: Options) -> Sides:
    label, name = table.column(at), show(table.names[at])
    won, by_name, ambiguous = _verdicts(table, pair, at, options)
    if ambiguous:
        raise Unclear(
            f"{table.source}: the values of {name} ({listing(label.values)}) may be the items that "
            "won or their sides. Say which with --outcomes (outcomes= in jaxds.rank).",
            [*_outcome_choices(table, pair, label), {"outcomes": ["items"]}],
        )
    meaning = "for the item that won" if by_name else "for the side that won"
    sides = Sides(pair, [at], meaning, np.arange(table.height), won, by_name)
    whole = table.column(pair.left).filled & table.column(pair.right).filled
    if not len(rows := np.flatnonzero(np.isnan(won) & label.filled & whole)):
        return sides
    values = label.take(rows).compact().values
    cause = (
        f"{table.locator()(rows[0])}: {name} has {listing(values)}, which is no item of its row, "
        "no side and no tie. Say what stands for each with --outcomes LEFT,RIGHT,TIE, or give a "
        "probability that the left item wins with --wins (outcomes= and wins= in jaxds.rank)."
    )
    # A code such as 0 or X may stand for either side or for a tie, however rare it is.
    codes = not by_name and options.outcomes is None and any(map(_is_code, values))
    if codes or len(rows) > _UNREAD * label.filled.sum():
        weights = {"wins": columns.spell(table, [at]), "label": None}
        raise Unclear(cause, _outcome_choices(table, pair, label) or [weights])
    return sides._replace(warnings=(f"skipped {count(len(rows), 'row')}. {cause}",))


def _is_code(value: Any) -> bool:
    return number(value) is not None or (len(key := label_key(value)) == 1 and key.isalpha())


def _outcome_choices(table: Table, pair: Pair, label: Coded) -> list[Choice]:
    """The ways to read a few values as left, right and ties that keep the most of their sense."""
    uses = dict(zip(label.values, label.counts / label.filled.sum(), strict=True))
    values = [x for x in uses if _is_code(x) or uses[x] > _UNREAD or _TIES.fullmatch(_word(x))]
    if len(values) > 4 or sum(map(_is_code, values)) > 3:
        return []
    known = dict(zip(values, _side_words(table, pair, values, None), strict=False))
    if any(number(x) == 0 for x in values):  # so the sides may be numbered from 0
        known = {x: known[x] for x in values if number(x) is None}
    initials = {_word(table.names[at])[:1]: 1 - side for side, at in enumerate(pair[:2])}
    known |= {x: initials[_word(x)] for x in values if _word(x) in initials}
    if not {0, 1} <= set(known.values()):  # `L` beside `W` is no sign of the left side
        known = {x: share for x, share in known.items() if share == 0.5}
    ways = [[*sides, *(x for x in values if x not in sides)] for sides in permutations(values, 2)]
    kept = [sum(map(eq, map(known.get, way), (1, 0, 0.5, 0.5))) for way in ways]
    return [{"outcomes": way} for way, n in zip(ways, kept, strict=True) if n == max(kept)]


def _side_words(table: Table, pair: Pair, values: Any, outcomes: Any) -> np.ndarray:
    """The left item's share of the win for each of these values, and for an empty cell."""
    if outcomes is not None and (words := as_list(outcomes)) != ["items"]:
        if len(words) < 2:
            raise InputError("outcomes needs the values for a left and a right win, then any ties")
        meanings = np.array([1, 0, *[0.5] * (len(words) - 2), np.nan])
        return meanings[match_names([*values, None], words, labels=True)]
    names = [_word(table.names[at]) for at in pair[:2]]
    known = {key: 1 - at for words in (*_SIDES, "lr", names) for at, key in enumerate(words)}
    shares = [known.get(x, 0.5 if _TIES.fullmatch(x) else np.nan) for x in map(_word, values)]
    return np.array([*shares, np.nan])


def _word(value: Any) -> str:
    """`model_a`, `[[A]]`, `Response A is better` and `A>B` all come down to `a`."""
    if number(key := label_key(value)) is not None or "=" in key:
        return key
    return _PADDING.sub("", column_key(key.split(">")[0]))


def _is_wins(table: Table, pair: Pair, side: int, at: int) -> bool:
    """Whether a name is like `wins_a`, `p_left_wins` or `winner_model_a`."""
    words = column_key(table.names[pair[:2][side]]), *(words[side] for words in _SIDES)
    key = column_key(table.names[at]).replace("probability", "prob")
    return any(word in key and _WINS.fullmatch("".join(key.rsplit(word, 1))) for word in words)


def _weights(table: Table, at: int, most: float) -> np.ndarray:
    """A column of marks, probabilities or counts as numbers, with NaN where it is empty."""
    values = to_numbers(table.column(at).map(lambda x: _MARKS.get(label_key(x), x)))
    wanted = "a probability from 0 to 1" if most == 1 else "a number of wins"
    table.require(at, (values >= 0) & (values <= most), f"yes or no, or {wanted}")
    return values


def _read_wins(table: Table, pair: Pair, wins: dict[int, int], ties: list[int]) -> Sides:
    """Make a comparison of each whole win, and of each vote that the two sides share."""
    labels = [*wins.values(), *ties]
    shares = len(wins) < 2 or any(_SHARE.match(column_key(table.names[at])) for at in labels)
    cells = np.array([_weights(table, at, 1 if shares else 2**31) for at in labels])
    given, cells = ~np.isnan(cells).all(axis=0), np.nan_to_num(cells)
    tied = cells[len(wins) :].sum(axis=0)
    amounts = dict(zip(wins, cells, strict=False))
    left, right = (amounts.get(side, 1 - cells.sum(axis=0)) for side in (0, 1))
    total = left + right + tied
    if (wrong := np.abs(total - total.round()) > 0.025).any():
        raise InputError(
            f"{table.locator()(int(wrong.argmax()))}: {listing(table.names[x] for x in labels)} "
            "must add up to 1, or to a whole number of comparisons."
        )
    rows, won = np.arange(table.height), np.where(given, (1 + left - right) / 2, np.nan)
    if cells.max() > 1:
        rest = total.round() - left // 1 - right // 1
        times = np.column_stack([left // 1, right // 1, rest]).astype(int)
        outcomes = np.column_stack([0 * rest + 1, 0 * rest, (left % 1 + tied / 2) / rest.clip(1)])
        rows, outcome = np.divmod(repeats(times.ravel(), "the wins"), 3)
        won = outcomes[rows, outcome].clip(0, 1)
    # A table that has each pair once lists pairs, and does not say on which side each was shown.
    sided = _count_pairs(table, pair) < table.height
    return Sides(pair, labels, "for the wins", rows, won, sided=sided)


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
    sides = _read_sides(table, options)
    taken = [*sides.pair[:2], *sides.labels]
    usual = (table.roles.get(x) or columns.having(table.names, x) for x in ("worker", "task"))
    workers, prompts = ([at for at in places if at not in taken] for places in usual)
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
    worker = columns.combine(table, workers).take(rows) if workers else Coded.empty(len(rows))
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
    tables = [x for source in sheets for x in list(filter(_pairs_by_name, source)) or source[:1]]
    added, names = FILE if recognise(tables[0]) else "file", [table.source for table in tables]
    table = tables[0] if len(tables) == 1 else end_to_end(tables, added, names)
    if not table.height:
        raise InputError(f"{table.source} holds no comparisons: it has no rows of data.")
    if export := open_export(table, options):
        table, asked = export[0], matching(export[0], export[1].questions)
        table = table.with_columns({name: table[name].map(unwrap) for name in asked})
        table.roles["label"] = list(map(table.names.index, asked))
    counts = columns.called(table := without_rejected(table), *FREQUENCY, "wins", "votes")
    if options.frequency is not None:
        counts = columns.named(table, options.frequency, "frequency")
    elif counts and column_key(name := table.names[counts[0]]) not in FREQUENCY[:3]:
        cause = f"{table.source}: {show(name)} may say how often each row occurred."
        raise Unclear(cause, [{"frequency": name}, {"frequency": ""}])
    table = repeat_rows(table, counts[0]) if counts else table
    return replace(table, notes=list(table.notes), warnings=list(table.warnings))


def _from_matrix(table: Table) -> Table:
    """Turn a matrix of the wins of each row over each column into a row for each pair."""
    if not table.header or not table.names or len(table.column(0).values) >= len(table.names):
        return table
    items = table.column(0).take(rows := np.flatnonzero(table.filled(table.used())))
    places = match_names(map(items.at, range(len(rows))), table.names, labels=True)
    if (places < 1).any() or not 1 < len(rows) == len(items.values):
        return table
    table = table.take(rows)
    cells, (a, b) = concatenate(list(map(table.column, places))), np.triu_indices(table.height, 1)
    wins = cells.take(b * table.height + a), cells.take(a * table.height + b)
    result = replace(table, cells=[items.take(a), items.take(b), *wins], height=len(a))
    result.names = ["left", "right", "left wins", "right wins"]
    result.place = lambda row: f"{table.place(a[row])} or {table.place(b[row])}"
    return result.noting("Read a matrix of how often each row's item beat each column's.")


def _items(table: Table, sides: Sides, options: Options) -> Coded:
    """Spellings are merged as those of classes are, but not numbers, nor two that are compared."""
    items = _items_of(table, sides.pair)
    if not options.merge:
        return items
    items, notes = tidy_ids(items, "item", replace(table, warnings=[])), list(table.notes)
    merged = merge_spellings(
        items, lambda x: label_key(x) if number(x) is None else id_key(x), notes, notes
    )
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
    pairs = [x[:2] for x in _pairs_by_name(table) if x.stem == column_key(str(name))]
    paired = pairs and name not in table.names
    places = pairs[0] if paired else columns.named(table, name, "covariate")
    if len(places) not in (1, 2):
        raise InputError(f"a covariate is one column, or two for the two sides, and not {name!r}")
    sides = [finite_numbers(table, at, "covariate", rows) for at in places]
    return sides[0] - sum(sides[1:])
