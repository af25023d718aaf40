"""Find, in a table of comparisons, the two columns of items and which of them won each row."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from jaxds._numerics.arrays import look_up
from jaxds.errors import InputError, listing, show
from jaxds.io.read import columns
from jaxds.io.read.coded import Coded, concatenate
from jaxds.io.read.evidence import thinned
from jaxds.io.read.names import column_key, id_key, label_key, match_names, number, trim
from jaxds.io.read.options import as_list
from jaxds.io.read.table import Table

# Two columns are a pair if their names differ only in such words. These say who won, too.
_DECIDED = ("winner", "loser"), ("chosen", "rejected")
_SIDES = (
    ("left", "right"),
    ("a", "b"),
    ("1", "2"),
    ("first", "second"),
    ("home", "away"),
    ("x", "y"),
)
_ITEMS = re.compile("(item|model|system|player|team|candidate|option)(id|name)?")
_TIES = re.compile("tie.*|draw|equal|same|both.*|neither|nopreference|\\W*a?=b?\\W*")
_PADDING = re.compile(f"^({_ITEMS.pattern}|response|answer)(?=.)|(?<=.)(is)?(better|wins?)$")
_TRUE = "1", "true", "yes"
_TRIED = 10  # columns that may hold the items, where no names say so
_READABLE = 0.8  # with a smaller share of outcomes understood, the table is misread


class Said(NamedTuple):
    """The keywords of `rank` that say where the comparisons are. It documents them."""

    left: Any = None
    right: Any = None
    label: Any = None
    winner: Any = None
    loser: Any = None
    outcomes: Any = None


class Pair(NamedTuple):
    """Two columns, by position."""

    left: int
    right: int
    stem: str = ""  # what their names have in common
    decided: bool = False  # whether the first is the winner


class Sides(NamedTuple):
    """What was read. A row may lack an item, as -1, or its outcome, as NaN."""

    pair: Pair
    label: int  # the column that says who won
    meaning: str  # how it does, in words
    items: list[Any]
    left: np.ndarray
    right: np.ndarray
    won: np.ndarray
    by_name: bool  # whether the outcome is given as an item


def read_sides(table: Table, said: Said) -> Sides:
    """The first pair of columns for which the outcomes make sense."""
    errors = []
    for pair in _candidates(table, said):
        try:
            return _read_pair(table, pair, said)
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
        sides = read_sides(table.sample(thinned(table.height, 2_000)), Said(label=label))
        pairs = np.unique(np.sort([sides.left, sides.right], axis=0), axis=1)
        in_fixed_pairs = 2 < 2 * pairs.shape[1] <= len(sides.items)
        if (sides.left != sides.right).mean() > 0.95 and not in_fixed_pairs:
            return sides
    return None


def pairs_by_name(table: Table) -> list[Pair]:
    """Such as `model_a` and `model_b`, or `left_length` and `right_length`."""
    keys = {column_key(name): at for at, name in enumerate(table.names)}
    return [
        Pair(at, keys[other], key[:start] + key[end:], (one, two) in _DECIDED)
        for one, two in (*_SIDES, *_DECIDED)
        for key, at in keys.items()
        for start, end in (found.span() for found in re.finditer(one, key))
        if (other := key[:start] + two + key[end:]) in keys
    ]


def one_column(table: Table, wanted: Any, role: str) -> int:
    """The position of a column that the user named."""
    if len(found := columns.named(table, wanted, role)) != 1:
        raise InputError(f"give one column as the {role}. {columns.describe(table)}")
    return found[0]


def as_ids(column: Coded) -> Coded:
    """Names that differ only in outer spaces or in encoding are one, as it was first written."""
    spellings: dict[str, Any] = {}
    return column.map(lambda name: spellings.setdefault(id_key(name), trim(name)))


def _candidates(table: Table, said: Said) -> Iterator[Pair]:
    for roles in ("left", "right"), ("winner", "loser"):
        if given := [x for role in roles if (x := getattr(said, role)) is not None]:
            if len(given) < 2:
                raise InputError(f"give {' and '.join(roles)} together")
            left, right = (one_column(table, *x) for x in zip(given, roles, strict=True))
            yield Pair(left, right, decided=roles[0] == "winner")
            return
    pairs = pairs_by_name(table)
    likely = [x for x in pairs if _ITEMS.fullmatch(x.stem)] + [x for x in pairs if not x.stem]
    yield from likely or (pairs if len(pairs) == 1 else [])
    sample = table.sample(thinned(table.height, 200))
    for label in _labels(table, said)[:1]:  # which may hold one of two other cells of its row
        if len(sample.column(label).values) > 2:
            holds = {at: _same(sample, label, at) for at in table.used() if at != label}
            likeliest = sorted(holds, key=lambda at: -holds[at].sum())[:_TRIED]
            for left, right in combinations(sorted(at for at in likeliest if holds[at].any()), 2):
                if (holds[left] ^ holds[right]).mean() > 0.6:
                    yield Pair(left, right)


def _same(table: Table, one: int, other: int) -> np.ndarray:
    return np.equal(*np.split(concatenate([table.column(one), table.column(other)]).codes, 2))


def _labels(table: Table, said: Said) -> list[int]:
    if said.label is not None:
        return [one_column(table, said.label, "label")]
    first = _named(table, "winner", "outcome", "preferred", "chosen", "selected", "better")
    return first + columns.having(table.names, "label")


def _named(table: Table, *keys: str) -> list[int]:
    return [at for at, name in enumerate(table.names) if column_key(name) in keys]


def _read_pair(table: Table, pair: Pair, said: Said) -> Sides:
    both = as_ids(concatenate([table.column(pair.left), table.column(pair.right)]))
    items, (left, right) = list(both.values), np.split(both.codes, 2)

    def sides(label: int, meaning: str, won: np.ndarray, by_name: bool = False) -> Sides:
        return Sides(pair, label, meaning, items, left, right, won, by_name)

    def is_true(at: int) -> np.ndarray:
        return table.column(at).where(lambda value: label_key(value) in _TRUE)

    if pair.decided:
        tied = sum(map(is_true, _named(table, "tie", "tied", "draw", "istie")), np.zeros(len(left)))
        return sides(pair.left, "is the item that won", np.where(tied, 0.5, 1), by_name=True)
    marks = [x for x in pairs_by_name(table) if x.stem in (f"winner{pair.stem}", "winner")]
    if marks and said.label is None:
        won = (1.0 + is_true(marks[0].left) - is_true(marks[0].right)) / 2
        return sides(marks[0].left, "and its partner mark the side that won", won)
    readings = []
    for at in (x for x in _labels(table, said) if x not in pair[:2]):
        label = table.column(at)
        by_side = look_up(_side_words(table, pair, label, said.outcomes), label.codes)
        named = look_up(np.append(match_names(label.values, items, labels=True), [-1]), label.codes)
        by_item = np.where(by_side == 0.5, 0.5, np.nan)
        by_item[(named >= 0) & (named == right)], by_item[(named >= 0) & (named == left)] = 0, 1
        readings += [sides(at, "names the item that won", by_item, True)] * (said.outcomes is None)
        readings.append(sides(at, "gives the side that won", by_side))
    if not readings:
        raise InputError(
            f"{table.source} has no column that says who won. {columns.describe(table)} Name it "
            "with --label COLUMN (label= in jaxds.rank)."
        )
    best = max(readings, key=lambda x: np.isfinite(x.won).sum())
    rows, values = unread(table, best)
    # A number such as 0 may stand for either side or for a tie, and so casts doubt on 1 and 2.
    doubt = not best.by_name and said.outcomes is None and set(map(number, values)) - {None}
    if doubt or len(rows) > (1 - _READABLE) * table.column(best.label).filled.sum():
        raise InputError(unread_outcomes(table.locator()(rows[0]), table.names[best.label], values))
    return best


def unread_outcomes(place: str, column: Any, values: Any) -> str:
    """The message about labels that name no outcome."""
    return (
        f"{place}: {show(column)} has {listing(values)}, which is no item of its row, no side and "
        "no tie. Say what stands for each with --outcomes LEFT,RIGHT,TIE (outcomes= in jaxds.rank)."
    )


def unread(table: Table, sides: Sides) -> tuple[np.ndarray, list[Any]]:
    """The rows of two items whose outcome is given but not understood, and those outcomes."""
    label, whole = table.column(sides.label), np.minimum(sides.left, sides.right) >= 0
    rows = np.flatnonzero(np.isnan(sides.won) & label.filled & whole)
    return rows, [label.values[at] for at in dict.fromkeys(label.codes[rows].tolist())]


def _side_words(table: Table, pair: Pair, label: Coded, outcomes: Any) -> np.ndarray:
    """The left item's share of the win for each value of a column, and for an empty cell."""
    if outcomes is not None:
        if len(words := as_list(outcomes)) < 2:
            raise InputError(
                "outcomes needs the value for a left win, for a right win, then any ties"
            )
        shares = np.array([1, 0, *[0.5] * (len(words) - 2), np.nan])
        return shares[match_names([*label.values, None], words, labels=True)]
    own = [_word(table.names[at]) for at in pair[:2]]
    known = {key: 1 - at for words in (*_SIDES, "lr", own) for at, key in enumerate(words)}
    found = [known.get(x, 0.5 if _TIES.fullmatch(x) else np.nan) for x in map(_word, label.values)]
    return np.array([*found, np.nan])


def _word(value: Any) -> str:
    """`model_a`, `[[A]]`, `Response A is better` and `A>B` all come down to `a`."""
    if number(key := label_key(value)) is not None or "=" in key:
        return key
    return _PADDING.sub("", column_key(key.split(">")[0]))
