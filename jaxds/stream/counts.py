"""Moments with their names, which can grow by new tasks, be saved, and be fitted again."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from jaxds._numerics.backend import Shell, tree_map
from jaxds.api import Model
from jaxds.data import REPEATS, Annotations, Names, repeat_rule, response_index, votes_given
from jaxds.errors import InputError, count, warn
from jaxds.fitting.methods import METHODS
from jaxds.fitting.record import union
from jaxds.fitting.running import run_method
from jaxds.io import archive
from jaxds.io.files import write_file
from jaxds.io.read import inherited_repeats, match_names, read
from jaxds.io.read.classes import class_order
from jaxds.model.params import Params, check_shape
from jaxds.moments.cooccurrence import Moments, as_moments, cooccurrence
from jaxds.moments.pairs import as_matrix
from jaxds.stream.sources import check_options

_METHODS = "spa-kl", "spa"  # those that need nothing but the moments


@dataclass(frozen=True, eq=False, repr=False)
class Counts(Shell):
    """All that `spa` and `spa-kl` need of some tasks, in float64. It holds no task.

    So it cannot tell when a task comes twice: give all answers to a task in one batch.
    """

    workers: Names
    classes: Names
    moments: Moments
    given: np.ndarray  # (workers,) each one's number of votes
    tasks: int
    repeats: str

    @classmethod
    def of(cls, source: Any, **reading: Any) -> Counts:
        """Count labels. `source` and the keywords are those of `jaxds.read`."""
        moments = cooccurrence(data := read(source, **reading))
        given, tasks = votes_given(data), int(data.answered().sum())
        return cls(data.workers, data.classes, moments, given, tasks, repeat_rule(data.repeats))

    def update(self, source: Any, **reading: Any) -> Counts:
        """These counts and those of further tasks, which may bring new workers and classes."""
        repeats = inherited_repeats(source, self.repeats)
        return self + Counts.of(source, **{"repeats": repeats, **reading})

    def __add__(self, other: Counts) -> Counts:
        """Merge by name. New workers come last, and so do new classes unless all are sorted."""
        if not isinstance(other, Counts):
            return NotImplemented
        if self.repeats != other.repeats:
            raise InputError(
                f"cannot add counts whose repeated answers count as {self.repeats!r} and as "
                f"{other.repeats!r}: count both with the same repeats="
            )
        workers = union(self.workers, other.workers, labels=False)
        classes = union(self.classes, other.classes, labels=True)
        if list(self.classes) == sorted(self.classes, key=class_order):
            classes = tuple(sorted(classes, key=class_order))
        parts = (counts._spread(workers, classes) for counts in (self, other))
        pairs, votes, labels = tree_map(add, *parts)
        moments, tasks = as_moments(pairs, votes), self.tasks + other.tasks
        return Counts(workers, classes, moments, labels, tasks, self.repeats)

    def fit(self, method: str = "spa-kl", **options: Any) -> Model:
        """Fit a model that predicts. The options are those of `jaxds.fit`, without gold.

        With `start=` an earlier model, the fit restarts from there.
        """
        if method not in _METHODS:
            raise InputError(f"counts can be fitted by {' or '.join(_METHODS)}, not {method!r}")
        if options.get("gold") is not None:
            raise InputError("counts hold no task, so they cannot be fitted with gold")
        result = run_method(
            METHODS[method], self.names, check_options(METHODS[method], options), self
        )
        warn(result.warnings, depth=2)
        return Model.of(result, self.given)

    @property
    def names(self) -> Annotations:
        """The workers and classes, with no task."""
        none = np.zeros(0, np.int32)
        return Annotations(none, none, none, None, (), self.workers, self.classes, self.repeats)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the counts to a file, whole or not at all."""
        header = {
            "workers": list(map(archive.encode_name, self.workers)),
            "classes": list(map(archive.encode_name, self.classes)),
            "tasks": self.tasks,
            "repeats": self.repeats,
        }
        cells, counts, balanced, votes = self.moments
        arrays = {"first": cells.first, "second": cells.second, "labels": self.given}
        arrays |= {"counts": counts, "balanced": balanced, **votes._asdict()}
        write_file(
            path, partial(archive.write_archive, header=header, arrays=arrays, kind=archive.COUNTS)
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Counts:
        """Load what `save` wrote. Nothing in the file is executed.

        Raises:
            InputError: The file is missing, damaged, of another kind, or from a newer release.
        """
        with archive.opened(Path(path), archive.COUNTS, "count") as content:
            return _assemble(*content)

    def __repr__(self) -> str:
        sizes = (self.tasks, "task"), (len(self.workers), "worker"), (len(self.classes), "class")
        return f"Counts({', '.join(count(*size) for size in sizes)})"

    def _spread(
        self, workers: Names, classes: Names
    ) -> tuple[sparse.csr_array, Params, np.ndarray]:
        """The pairs, the votes and the labels among more workers and classes."""
        worker = match_names(self.workers, workers, labels=False)
        answer = match_names(self.classes, classes, labels=True)
        response = response_index(worker[:, None], answer, len(classes)).ravel()
        (first, second, *_), counts = self.moments.cells, self.moments.counts
        counts = counts + 1j * self.moments.balanced
        pairs = as_matrix(response[first], response[second], counts, len(workers) * len(classes))
        confusion = np.zeros((len(workers), len(classes), len(classes)))
        confusion[np.ix_(worker, answer, answer)] = self.moments.votes.confusion
        prior = np.bincount(answer, self.moments.votes.prior, len(classes))
        votes = Params(confusion, prior)  # type: ignore[arg-type]
        return pairs, votes, np.bincount(worker, self.given, len(workers))


def _assemble(header: dict[str, Any], arrays: dict[str, Any]) -> Counts:
    """Refuse what would otherwise fail, or mislead, only when fitting."""
    workers, classes = (tuple(map(archive.decode_name, header[x])) for x in ("workers", "classes"))
    votes = Params(arrays["confusion"], arrays["prior"])
    first, second = arrays["first"], arrays["second"]
    check_shape(votes, len(workers), len(classes))
    if any(
        x.dtype.kind not in "iuf" or not (np.isfinite(x) & (x >= 0)).all() for x in arrays.values()
    ):
        raise ValueError("an array holds something other than counts")
    if arrays["labels"].shape != (len(workers),) or not arrays["labels"].any():
        raise ValueError("its counts of labels are impossible")
    if (first // len(classes) >= second // len(classes)).any():
        raise ValueError("a cell is not of two workers in order")
    repeats = repeat_rule(header["repeats"])
    if repeats not in REPEATS or not isinstance(header["tasks"], int):
        raise ValueError("its header has a wrong value")
    counts = arrays["counts"] + 1j * arrays["balanced"]
    moments = as_moments(as_matrix(first, second, counts, len(workers) * len(classes)), votes)
    return Counts(workers, classes, moments, arrays["labels"], header["tasks"], repeats)
