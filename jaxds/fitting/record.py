"""The workers' track record, which a saved model carries from one fit to the next."""

from typing import Any, NamedTuple

import numpy as np

from jaxds.checks.dependence import Copies
from jaxds.checks.flags import Flags
from jaxds.checks.habits import MIN_LABELS
from jaxds.data import Annotations, Names
from jaxds.errors import InputError, listing
from jaxds.io import archive
from jaxds.io.read import match_names
from jaxds.model.blocks import sum_blocks
from jaxds.model.likelihood import tally
from jaxds.model.params import Params

# Each flag, and what it means to the reader. Saved models hold them in this order.
FLAGS = {
    "spammer (constant)": "gives one answer only, whatever the task",
    "spammer (uninformative)": "the answers say next to nothing about the true class",
    "flipper (worse than chance)": "may have swapped some classes; check the instructions",
    "too few labels": "the accuracy is a rough guess",
    "copier": "agrees with another worker more than their accuracies explain; either may copy",
    "other camp": "agrees with a group that the others do not; known answers tell who is right",
}
CONSTANT, UNINFORMATIVE, FLIPPER, TOO_FEW, COPIER, OTHER_CAMP = range(len(FLAGS))
MEMORY = 1000  # labels that a worker's record is worth at most, so that old ones fade


class TrackRecord(NamedTuple):
    """What is known of some workers. It holds no task."""

    workers: Names
    classes: Names
    counts: np.ndarray  # (workers, answer, truth)
    flags: np.ndarray  # (workers, FLAGS)

    @classmethod
    def of(cls, data: Annotations, probabilities: Any, flags: np.ndarray) -> "TrackRecord":
        """The answers of one fit, counted against its probabilities."""
        counts = sum_blocks(lambda x, _, p: tally(x, p), data.in_numpy(), None, probabilities)
        return cls(data.workers, data.classes, counts, flags)

    @classmethod
    def implied(cls, workers: Names, classes: Names, params: Params, labels: Any) -> "TrackRecord":
        """For a model that was saved without a record: the counts that its matrices imply."""
        counts = np.asarray(params.confusion * params.prior * labels[:, None, None])
        return cls(workers, classes, counts, np.zeros((len(workers), len(FLAGS)), bool))

    def for_names(self, workers: Names, classes: Names) -> "TrackRecord":
        """The record of these workers and classes, faded to `MEMORY`. It is zero for new ones."""
        at = match_names(classes, self.classes, labels=True)
        if (at < 0).all():
            raise InputError(
                f"the history has the classes {listing(self.classes)}, and the labels have none "
                f"of them: {listing(classes)}"
            )
        rows = match_names(workers, self.workers, labels=False)
        counts = np.pad(self.counts, (0, 1))[np.ix_(rows, at, at)]
        counts = counts * (MEMORY / counts.sum(axis=(1, 2), keepdims=True).clip(MEMORY))
        return TrackRecord(workers, classes, counts, np.pad(self.flags, ((0, 1), (0, 0)))[rows])

    def after(self, earlier: "TrackRecord") -> "TrackRecord":
        """Both records together. Workers who were away keep their counts and flags."""
        workers = union(self.workers, earlier.workers, labels=False)
        classes = union(self.classes, earlier.classes, labels=True)
        _, _, counts, flags = earlier.for_names(workers, classes)
        counts[tuple(map(slice, self.counts.shape))] += self.counts
        flags[: len(self.workers)] = self.flags
        return TrackRecord(workers, classes, counts, flags)

    def stored(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Its parts of a saved model's header and arrays."""
        names = {x: list(map(archive.encode_name, getattr(self, x))) for x in self._fields[:2]}
        return {"record": names}, {"record/counts": self.counts, "record/flags": self.flags}

    @classmethod
    def restored(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> "TrackRecord":
        """The inverse of `stored`."""
        names = header["record"]
        workers, classes = (tuple(map(archive.decode_name, names[x])) for x in cls._fields[:2])
        counts, flags = arrays["record/counts"], arrays["record/flags"]
        shapes = (len(workers), len(classes), len(classes)), (len(workers), len(FLAGS))
        if (counts.shape, flags.shape) != shapes or not ((counts >= 0) & (counts < np.inf)).all():
            raise ValueError("its record of the workers is impossible")
        return cls(workers, classes, counts, flags.astype(bool))


class Past(NamedTuple):
    """The record that a result was compared with."""

    record: TrackRecord  # of all workers, less the counts of those whose accuracy fell
    before: TrackRecord  # of the result's own workers, as it was
    fallen: np.ndarray  # (workers,) the present accuracy where it fell, and else NaN

    @classmethod
    def unchanged(cls, record: TrackRecord, data: Annotations) -> "Past":
        """Before anyone is tested for a fall."""
        before = record.for_names(data.workers, data.classes)
        return cls(record, before, np.full(len(data.workers), np.nan))

    @property
    def new_workers(self) -> np.ndarray:
        """Who has no record."""
        return match_names(self.before.workers, self.record.workers, labels=False) < 0

    def new_flags(self, flags: np.ndarray) -> np.ndarray:
        """Those of these flags that the workers did not have. Having few labels is no news."""
        return flags & ~self.before.flags & (np.arange(len(FLAGS)) != TOO_FEW)


def find_flags(data: Annotations, tested: Flags, copies: Copies, past: Past | None) -> np.ndarray:
    """Which of `FLAGS` each worker has. One with too few new labels keeps its earlier flags."""
    copier = np.isin(np.arange(len(data.workers)), [copies.first, copies.second])
    flags = np.column_stack([*tested[:4], copier, tested.other_camp])
    if past is not None:
        flags |= past.before.flags & tested.too_few_labels[:, None]
        flags[:, TOO_FEW] = has_few_labels(data, tested, past.before.counts)
    return flags


def has_few_labels(data: Annotations, tested: Flags, earlier: np.ndarray) -> np.ndarray:
    """Who has too few labels to be judged, even with these earlier counts."""
    return tested.too_few_labels & ((earlier.sum(axis=(1, 2)) + data.load).round() < MIN_LABELS)


def union(old: Names, new: Names, *, labels: bool) -> Names:
    """Add the names that match none. Of several that match one, only the same spelling does."""
    places = match_names(new, old, labels=labels)
    shared = np.bincount(places + 1)[places + 1] > 1
    matched = zip(new, places.tolist(), shared, strict=True)
    return *old, *(x for x, at, rivals in matched if at < 0 or (rivals and str(x) != str(old[at])))
