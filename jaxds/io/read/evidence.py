"""What the data says of a reading: how far answers agree within groups, measured on a sample."""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from jaxds._numerics.arrays import by_rows
from jaxds.io.read.coded import EMPTY, Coded
from jaxds.io.read.names import GAP_WORDS, label_key, number
from jaxds.io.read.options import Options
from jaxds.io.read.ratings import is_scale
from jaxds.io.read.table import Answers

SAMPLE = 20_000  # answers; they measure agreement to about 0.01
_GROUPS = 256  # a sample spreads over so many groups, however large they are
_SURE = 3.5  # standard errors; chance passes this about once in a thousand small tables
_MANY = 0.1  # of the rows
WELL = 0.3  # agreement that a mistaken reading hardly reaches
WEAK = 0.1  # workers' habits alone make their own answers agree this much
_VALUES_SEEN = 100  # enough to tell a scale


class Agreement(NamedTuple):
    """Krippendorff's alpha, and its standard error if the answers were independent."""

    alpha: float = 0.0
    error: float = math.inf  # infinite where nothing could be compared

    @property
    def real(self) -> bool:
        """Whether it is surely above chance."""
        return self.alpha > _SURE * self.error

    @property
    def good(self) -> bool:
        return self.real and self.alpha >= WELL

    @property
    def by_chance(self) -> bool:
        """Whether it is no more than chance, on enough answers for good agreement to show."""
        return self.alpha < 2 * self.error and self.alpha + 2 * self.error < WELL * 2 / 3

    def above(self, other: "Agreement") -> bool:
        """Whether it is surely higher than another that was measured."""
        return self.real and self.alpha - other.alpha > 2 * math.hypot(self.error, other.error)

    def far_above(self, other: "Agreement") -> bool:
        """Whether it is real, and the other is hardly more than chance beside it."""
        return self.real and other.alpha < self.alpha / 3


class Score(NamedTuple):
    """What a reading gives, on a sample."""

    agreement: Agreement  # between workers
    itself: Agreement  # between a worker's repeated answers
    repeats: float  # the share of answers whose worker had answered that task before
    repeated_pairs: int
    repeated: bool  # whether those pairs are enough to look into
    meetings: bool  # whether any task has two workers
    tasks: int
    abstains: bool  # whether most answers are -1, as from labelling rules, which hardly meet
    scale: bool  # whether they are ratings, which can be close and yet never equal

    @property
    def many_repeats(self) -> bool:
        return self.repeats >= _MANY

    def has_rounds(self, finer: "Score") -> bool:
        """Whether repeats agree as answers do under a finer task, and so are further rounds."""
        return self.itself.real and self.itself.alpha > 0.8 * finer.agreement.alpha

    @property
    def merit(self) -> float:
        """What ranks readings: the agreement that is sure, less for repeats and for few tasks."""
        if not self.meetings:
            return -math.inf
        sure = self.agreement.alpha - 2 * min(self.agreement.error, 0.25)
        return min(sure, sure * (1 - self.repeats) * (1 - 2 / max(self.tasks, 2)))


def score(answers: Answers, options: Options, tasks: int) -> Score:
    """Measure a sample of answers, from a reading with at least so many tasks."""
    label = classes_of(answers.label, options.missing)
    if options.classes is not None and options.one_label is None:
        declared = set(map(label_key, options.classes))
        label = label.map(lambda key: key if key in declared else None)
    used = label.filled & answers.task.filled
    task, worker, codes = (column.codes[used] for column in (answers.task, answers.worker, label))
    given = sizes(assignment := cross(task, worker))
    pairs = int((given - 1).sum()) // 2
    # Probabilities beside two classes are never equal to an answer, so they are not compared.
    whole = label.map(lambda key: None if "." in key and number(key) else key)
    hard = whole.codes[used] if len(whole.values) == 2 < len(label.values) - 2 else codes
    return Score(
        agreement(task, hard, worker if pairs else None),
        agreement(assignment, codes) if pairs else Agreement(),
        round(1 - float(np.mean(1 / given)), 6) if pairs else 0.0,
        pairs,
        many_pairs(pairs, len(task)),
        bool((sizes(task) > given).any()),
        max(tasks, len(answers.task.values)),
        bool(2 * label.where("-1".__eq__).sum() > len(task)),
        is_scale([label.values[at] for at in np.unique(codes)[:_VALUES_SEEN]]),
    )


def many_pairs(pairs: int, rows: int) -> bool:
    """Whether a pattern matters. Pairs of rows show it even in the start of a shuffled file."""
    return pairs >= max(min(_MANY * rows, 100), 1)


def agreement(group: np.ndarray, label: np.ndarray, apart: np.ndarray | None = None) -> Agreement:
    """How far labels agree within groups. With `apart`, only between rows that differ in it."""
    used = (group != EMPTY) & (label != EMPTY)
    group, label = group[used], label[used]
    alike = cross(group, label)
    partners, matches = sizes(group) - 1, sizes(alike) - 1
    if apart is not None:
        partners -= sizes(cross(group, apart[used])) - 1
        matches -= sizes(cross(alike, apart[used])) - 1
    compared = partners > 0
    uses, rows = np.bincount(label[compared]), int(compared.sum())
    if np.count_nonzero(uses) < 2:
        return Agreement()
    shares = uses / rows
    chance = shares @ shares
    differing = 1 - np.mean(matches[compared] / partners[compared])
    spread = 2 * (chance + chance**2 - 2 * np.sum(shares**3)) * np.sum(1 / partners[compared])
    # The added 1 is for rare classes, where one coincidence would look significant.
    error = math.sqrt(spread + 1) / rows / (1 - chance)
    alpha = 1 - differing * (rows - 1) / rows / (1 - chance)
    return Agreement(round(float(alpha), 9), round(float(error), 9))  # whatever the rows' order


def cross(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Give each distinct row of several columns of codes a number of its own."""
    for other in others:
        if first.max(initial=0) >= 2**31:
            first = np.unique(first, return_inverse=True)[1]
        first = (first.astype(np.int64) + 1) * (int(other.max(initial=0)) + 2) + other + 1
    return first


def sizes(codes: np.ndarray) -> np.ndarray:
    """For each row, the number of rows with its code."""
    if codes.max(initial=0) > 16 * len(codes):
        codes = np.unique(codes, return_inverse=True)[1]
    return np.bincount(codes + 1)[codes + 1]


def count_alike(*columns: np.ndarray) -> int:
    """The number of pairs of rows that are the same in all these columns."""
    return int((sizes(cross(*columns)) - 1).sum()) // 2


def sample_rows(groups: Coded, size: int = SAMPLE) -> np.ndarray:
    """About so many rows: evenly spread whole groups, thinned at random if those are too large."""
    codes = groups.codes
    step = min(len(codes) // size, len(groups.values) // _GROUPS)
    if step < 2:
        return thinned(len(codes), 2 * size)
    # Groups are taken in runs of 16, since every nth alone could all be of one kind.
    mask = (2 ** (step.bit_length() - 1) - 1) * 16
    rows = np.flatnonzero(by_rows(lambda x: x & mask == 0, codes))
    return rows[thinned(len(rows), 2 * size)]


def thinned(rows: int, most: int) -> np.ndarray:
    """All of so many rows, or a fixed random choice of `most`."""
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(0).choice(rows, most, replace=False, shuffle=False))


def classes_of(label: Coded, missing: Iterable[Hashable] | None = None) -> Coded:
    """Answers by class, without those that mean no answer."""
    gaps = GAP_WORDS if missing is None else set(map(label_key, missing))
    return label.map(lambda value: None if (key := label_key(value)) in gaps else key)
