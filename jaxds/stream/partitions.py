"""All labels as partitions of whole tasks on disk, and the sums and samples that fits take."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from jaxds._numerics.arrays import safe_log, sort_in_place
from jaxds._numerics.backend import ArrayLike, Shell, add_up, tree_map
from jaxds._numerics.machine import release_memory
from jaxds.data import Annotations, unnamed
from jaxds.errors import SHOWN_NAMES, InputError, describe_sizes
from jaxds.estimators.calibration import Calibration, probabilities
from jaxds.estimators.crowd import (
    Labels,
    Objective,
    fit_labels,
    is_pairs,
    on_matrices,
    require_counts,
)
from jaxds.estimators.em import maximise
from jaxds.estimators.known import fix_known
from jaxds.estimators.source import Source, count_block
from jaxds.io.read.build import choose_spellings, tidied_names, without_answers
from jaxds.io.read.coded import EMPTY
from jaxds.io.read.names import id_key
from jaxds.model.crowd import Crowd, expected_counts, flatten, has_states
from jaxds.model.params import Params
from jaxds.model.votes import SHARPNESS, tally_votes, vote_params
from jaxds.moments.cooccurrence import Moments, as_moments
from jaxds.moments.pairs import pair_batches, sum_pairs
from jaxds.solve.loop import Solution
from jaxds.stream.scatter import id_keys, scatter, survey
from jaxds.stream.sources import Input
from jaxds.stream.spill import Outcome, Runner, discard, gather, keep, regroup, scan, store

_ORDER_SEED = 2  # a new seed, as a partition's tasks share the remainder of the first hash

PARTITION_LABELS = 2_000_000
SAMPLE_LABELS = 1_000_000
_FEW_CLASSES = 8  # with more, a partition shrinks so that its labels by classes do not grow
_SAMPLE_SEED = 1  # another than that of the hash which chose the partitions


@dataclass(frozen=True)
class Partition:
    """It holds only paths and sizes, so it is cheap to send to another process."""

    labels_file: Path  # each label's `task`, `response` and, with repeats, `share`
    tasks_file: Path  # each task's name in `task`, and the row of its first answer in `first`
    shape: tuple[int, int, int]
    repeats: str
    gold_file: Path | None = None  # from `match`
    truth_file: Path | None = None
    skips_gold: bool = False
    worker_weights: np.ndarray | None = None

    def load(self) -> Annotations:
        """The labels, with positions in place of names."""
        arrays = {column.name: column.to_numpy() for column in scan(self.labels_file).collect()}
        worker = arrays["response"] // self.shape[2]
        answer = arrays["response"] - worker * self.shape[2]
        indices = arrays["task"], worker, answer, arrays.get("share")
        data = replace(unnamed(self.shape, *indices), repeats=self.repeats)
        if self.worker_weights is not None:
            share = 1 if data.share is None else data.share
            data = replace(data, share=share * self.worker_weights[worker])
        return data.select(self.gold() < 0) if self.skips_gold else data

    def infer(self, crowd: Crowd, calibration: Calibration) -> tuple[Annotations, np.ndarray]:
        """The labels, and each task's probabilities with the known answers fixed."""
        data = self.load()
        return data, np.asarray(fix_known(probabilities(crowd, calibration, data), self.gold()))

    def tasks(self) -> pl.DataFrame:
        """Each task's name, as text or as an integer, and its first row."""
        return scan(self.tasks_file).collect()

    def gold(self) -> np.ndarray:
        """The class that the fit is given for each task, or -1."""
        return self._known(self.gold_file)

    def truth(self) -> np.ndarray:
        """The class that each task is scored against, or -1."""
        return self._known(self.truth_file)

    def match(self, known: Path) -> tuple[Path, int]:
        """Look the tasks up in a table of known answers. Return their classes and number."""
        keys = pl.LazyFrame({"task": id_keys(self.tasks()["task"].cast(pl.String))})
        matched = keys.join(scan(known), "task", "left", maintain_order="left")
        classes = matched.select(pl.col("class").fill_null(EMPTY)).collect().to_series().to_numpy()
        return keep(classes.data, known.parent), int(np.sum(classes >= 0))

    def _known(self, file: Path | None) -> np.ndarray:
        return np.fromfile(file, np.int32) if file else np.full(self.shape[0], EMPTY, np.int32)


class Census(NamedTuple):
    """What was found in making a partition."""

    load: np.ndarray  # (workers,) how many labels each gave
    given: np.ndarray  # (workers,) their votes, where repeated answers share one
    repeated: int
    idle: int  # tasks with no usable answer
    first_idle: list[tuple[int, str]]  # the rows and names of a few
    tidied: int  # spellings of tasks that were changed
    first_tidied: list[tuple[int, str, str]]  # the row, the old and the new name of one


def make_partition(
    group: list[Path], sizes: tuple[int, int], repeats: str, folder: Path
) -> tuple[Partition, Census]:
    """Number the tasks of spilled rows, and keep the rows with an answer."""
    rows = gather(group)
    response = rows.drop_in_place("response").to_numpy()
    names, tidied = _tidy(rows)

    kept = response != EMPTY
    idle = rows.clear()
    if not kept.all():
        idle, rows, response = rows.filter(~kept), rows.filter(kept), response[kept]
        idle = idle.unique("task", keep="first").join(rows, "task", "anti").sort("first")
    order, starts = _by_task(rows["task"])
    task, response = np.cumsum(starts, dtype=np.int32) - 1, response[order]
    tasks = rows.select("task", "first")[order[starts]]
    tasks = tasks.with_columns(pl.col("task").replace(names)) if names else tasks

    shape = len(tasks), *sizes
    data = unnamed(shape, task, *np.divmod(response, sizes[1]))
    data = data.with_repeats(repeats)
    share = data.share
    if repeats == "all":
        repeated = data.count_repeats()
    else:  # a worker's answers to one task add up to one vote
        repeated = 0 if share is None else len(data) - round(share.sum())
    labels = pl.DataFrame({"task": task, "response": response})
    labels = labels if share is None else labels.with_columns(share=share)
    census = Census(
        np.bincount(data.worker, minlength=sizes[0]),
        np.bincount(data.worker, share, sizes[0]),
        repeated,
        len(idle),
        idle.select("first", pl.col("task").cast(pl.String)).head(SHOWN_NAMES).rows(),
        len(tidied),
        tidied[:1],
    )
    return Partition(store(labels, folder), store(tasks, folder), shape, repeats), census


def _by_task(names: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """A stable order that brings equal names together, and where in it each name starts."""
    # Sorting hashes, with the row in their low bits, is several times faster than grouping text.
    bits = len(names).bit_length()
    for keys in (lambda: names.hash(_ORDER_SEED), lambda: names.rank("dense").cast(pl.UInt64)):
        packed = sort_in_place(keys().to_numpy() << bits | np.arange(len(names), dtype=np.uint64))
        order, key = (packed & (1 << bits) - 1).astype(np.int64), packed >> bits
        grouped = names.gather(order)
        starts = grouped.ne_missing(grouped.shift()).to_numpy()
        if not (starts[1:] & (key[1:] == key[:-1])).any():  # no two names share a key
            break
    return order, starts


def _tidy(rows: pl.DataFrame) -> tuple[dict[str, str], list[tuple[int, str, str]]]:
    """The names that differ from their keys, and each spelling that changes, with its row."""
    if "spelling" not in rows:
        return {}, []
    odd = rows.filter(pl.col("spelling").is_not_null())
    seen = rows.join(odd, "task", "semi").sort("first")
    seen = seen.select("first", name=pl.coalesce("spelling", "task"))
    seen = seen.unique("name", keep="first", maintain_order=True)
    chosen = choose_spellings(seen["name"].to_list())
    changes = [(row, name, chosen[id_key(name)]) for row, name in seen.iter_rows()]
    names = {key: name for key, name in chosen.items() if key != name}
    return names, [change for change in changes if change[1] != change[2]]


@dataclass(frozen=True, eq=False)
class Partitions(Shell):
    """The `Source` that a streamed method fits. Passes over files cannot be compiled."""

    parts: Sequence[Partition]
    runner: Runner
    folder: Path  # for temporary files
    names: Annotations  # the workers, the classes and the notes, with no task
    load: np.ndarray  # (workers,) how many labels each gave
    given: np.ndarray  # (workers,) how many votes those make
    repeated: int
    task_type: pl.DataType  # in the input

    @property
    def labels(self) -> int:
        """The number of labels."""
        return int(self.load.sum())

    @property
    def tasks(self) -> int:
        """The number of tasks."""
        return sum(part.shape[0] for part in self.parts)

    def describe(self) -> str:
        """The sizes, in words."""
        return describe_sizes(self.labels, self.tasks, *self.names.shape[1:])

    def map(self, function: Callable[[Partition], Outcome]) -> Iterator[Outcome]:
        """Apply a function to each partition. On a cluster it must be picklable."""
        return self.runner.map(function, self.parts)

    def sum(self, function: Callable[[Annotations], Any]) -> Any:
        """Add up a function of labels, run in NumPy. It may return arrays in tuples."""
        return add_up(self.map(partial(_evaluate, function)))

    def votes(self, sharpness: int = SHARPNESS) -> Params:
        """`tally_votes` of all labels."""
        return self.sum(partial(tally_votes, sharpness=sharpness))

    def count(self, beliefs: Callable[..., Any]) -> Params:
        """The labels counted against these beliefs."""
        return self.sum(partial(count_block, beliefs))

    @cached_property
    def moments(self) -> Moments:
        """`cooccurrence` of all labels."""
        width = min(self.runner.width, len(self.parts))
        shares = [self.parts[start::width] for start in range(width)]
        votes = self.votes()
        pairs = self.runner.map(partial(_sum_pairs, self.labels), shares)
        moments = as_moments(reduce(add, pairs), votes)
        release_memory()
        return moments

    def fit_em(self, start: Params, target: Params | None = None, **settings: Any) -> Solution:
        """The usual accelerated loop, in which an E-step is a pass over the files."""
        arrays = tree_map(np.asarray, (start, target or vote_params(self.votes())))
        return maximise(self._expect, *arrays, **settings)

    def fit_crowd(
        self, crowd: Crowd, criterion: str, known: Params | None, *settings: Any
    ) -> Solution:
        """The same for a crowd, whose pairs take only one pass."""
        if has_states(crowd, self.names) or (
            any(hasattr(part, "hyper") for part in crowd) and not is_pairs(criterion)
        ):
            raise InputError(
                "a streamed crowd's states must be independent classes, and its hyperparameters "
                "need criterion='pairs'. Fit it in memory, with jaxds.fit"
            )
        if is_pairs(criterion):
            labels = Labels(self.names, None, None, None, self.moments)
            return fit_labels(labels, crowd, known, *settings)
        require_counts(crowd, self.names, "streaming")
        start = flatten(crowd)
        objective = Objective(start, self.names, on_matrices(self._expect), known)
        solution = objective.maximise_in_numpy(*settings)
        return solution._replace(params=start.at(solution.params))

    def _expect(self, params: Params) -> tuple[Any, Params]:
        return self.sum(partial(_expected_counts, params))

    @cached_property
    def sample(self) -> Source:
        """All gold tasks, and random ones with about `SAMPLE_LABELS` labels, in their first order.

        A hash of its name decides whether a task is drawn, so the partitioning does not.
        """
        drawn = list(self.map(partial(_draw, SAMPLE_LABELS / self.labels)))
        tasks = pl.concat(tasks for _, tasks in drawn)
        order = tasks["first"].arg_sort().to_numpy()
        rank = np.argsort(order).astype(np.int32)
        parts = [data for data, _ in drawn]
        starts = np.cumsum([0, *(len(data.tasks) for data in parts)])
        task = rank[np.concatenate([x.task + at for x, at in zip(parts, starts, strict=False)])]
        rows = np.argsort(task, kind="stable")
        shares = [np.ones(len(x)) if x.share is None else x.share for x in parts]
        data = replace(
            self.names,
            value=None,
            task=task[rows],
            worker=np.concatenate([x.worker for x in parts])[rows],
            answer=np.concatenate([x.answer for x in parts])[rows],
            share=None if all(x.share is None for x in parts) else np.concatenate(shares)[rows],
            tasks=tuple(tasks["task"].cast(pl.String).gather(order)),
        )
        return Source(data)

    def weighted(self, worker_weights: ArrayLike) -> Partitions:
        """The same, with each label weighted by its worker's weight."""
        weights = np.asarray(worker_weights)
        return replace(self, parts=[replace(part, worker_weights=weights) for part in self.parts])

    def without(self, gold: ArrayLike) -> Partitions:
        """The tasks whose class is not known. Each partition has its part of `gold` already."""
        return replace(self, parts=[replace(part, skips_gold=True) for part in self.parts])


def partition(source: Input, runner: Runner, folder: Path) -> Partitions:
    """Read the input once, and regroup it by task."""
    options = source.options
    blocks = source.scatter(runner, partial(scatter, options=options, folder=folder))
    names, pieces, rows, task_type = survey(blocks, source.name, options)
    _, workers, classes = names.shape
    groups = regroup(pieces, pl.col("task").hash() % -(-rows // rows_at_a_time(classes)), runner)
    make = partial(make_partition, sizes=(workers, classes), repeats=names.repeats, folder=folder)
    made = []
    for group, outcome in zip(groups, runner.map(make, groups), strict=True):
        made.append(outcome)
        discard(group)
    censuses = [census for _, census in made]
    notes = *source.notes, *names.notes, *_task_notes(censuses)
    return Partitions(
        [part for part, _ in made if part.shape[0]],
        runner,
        folder,
        replace(names, notes=notes, warnings=(*source.warnings, *names.warnings)),
        load=np.sum([census.load for census in censuses], axis=0),
        given=np.sum([census.given for census in censuses], axis=0),
        repeated=sum(census.repeated for census in censuses),
        task_type=task_type,
    )


def rows_at_a_time(classes: int) -> int:
    """How many labels or tasks one step may hold."""
    return max(PARTITION_LABELS * _FEW_CLASSES // max(classes, _FEW_CLASSES), 1)


def _task_notes(censuses: list[Census]) -> list[str]:
    notes: list[str] = []
    if tidied := sum(census.tidied for census in censuses):
        _, old, new = min(change for census in censuses for change in census.first_tidied)
        notes.append(tidied_names("task", tidied, old, new))
    if idle := sum(census.idle for census in censuses):
        first = sorted(task for census in censuses for task in census.first_idle)
        notes.append(without_answers("task", idle, [name for _, name in first]))
    return notes


def _expected_counts(params: Params, data: Annotations) -> tuple[Any, Params]:
    return expected_counts(data, None, None, safe_log(params.confusion), params.prior)


def _evaluate(function: Callable[[Annotations], Any], part: Partition) -> Any:
    return function(part.load())


def _sum_pairs(labels: int, parts: Sequence[Partition]) -> sparse.csr_array:
    _, workers, classes = parts[0].shape
    batches = (batch for part in parts for batch in pair_batches(part.load()))
    return sum_pairs(batches, workers * classes, labels)


def _draw(share: float, part: Partition) -> tuple[Annotations, pl.DataFrame]:
    tasks = part.tasks().with_columns(gold=part.gold())
    drawn = (tasks["task"].hash(_SAMPLE_SEED) / 2.0**64 <= share) | (tasks["gold"] >= 0)
    return replace(part, skips_gold=False).load().select(drawn.to_numpy()), tasks.filter(drawn)
