"""What the data says of a reading: how far answers agree within groups, measured on a sample."""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from jaxds.io.read.coded import EMPTY, Coded
from jaxds.io.read.names import GAP_WORDS, label_key

SAMPLE = 20_000  # answers; they measure agreement to about 0.01
_GROUPS = 256  # a sample spreads over so many groups, however large they are
_CHUNK = 2**18  # rows that fit the processor's cache
_SURE = 3.5  # standard errors; chance passes this about once in a thousand small tables
WELL = 0.3  # agreement that a mistaken reading hardly reaches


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

    def above(self, other: "Agreement") -> bool:
        """Whether it is surely higher than another that was measured."""
        return self.real and self.alpha - other.alpha > 2 * math.hypot(self.error, other.error)

    def dwarfs(self, other: "Agreement") -> bool:
        """Whether it is real, and the other is hardly more than chance beside it."""
        return self.real and other.alpha < self.alpha / 3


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
    uses, rows = np.unique(label[compared], return_counts=True)[1], int(compared.sum())
    if len(uses) < 2:
        return Agreement()
    shares = uses / rows
    chance = shares @ shares
    differing = 1 - np.mean(matches[compared] / partners[compared])
    spread = 2 * (chance + chance**2 - 2 * np.sum(shares**3)) * np.sum(1 / partners[compared])
    # The added 1 is for rare classes, where one coincidence would look significant.
    error = math.sqrt(spread + 1) / rows / (1 - chance)
    return Agreement(float(1 - differing * (rows - 1) / rows / (1 - chance)), float(error))


def cross(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Number the distinct rows of several columns of codes."""
    for other in others:
        key = first.astype(np.int64) * (int(other.max(initial=0)) + 2) + other
        first = np.unique(key, return_inverse=True)[1]
    return first


def sizes(codes: np.ndarray) -> np.ndarray:
    """For each row, the number of rows with its code."""
    _, inverse, counts = np.unique(codes, return_inverse=True, return_counts=True)
    return counts[inverse]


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
    starts = range(0, len(codes), _CHUNK)
    rows = np.concatenate(
        [at + np.flatnonzero(codes[at : at + _CHUNK] & mask == 0) for at in starts]
    )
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


def agreement_within(groups: Coded, label: Coded, missing: Iterable[Hashable] | None) -> Agreement:
    """`agreement` on a sample of whole columns."""
    rows = sample_rows(groups)
    return agreement(groups.codes[rows], classes_of(label.sample(rows), missing).codes)
