"""Labels as index arrays, with the users' names kept beside them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, NamedTuple, cast

import numpy as np

from jaxds._numerics import arrays
from jaxds._numerics.arrays import by_rows, count_each, even_draws, look_up, pack, sort_in_place
from jaxds._numerics.backend import Function, holds_tracer, pytree, tree_map
from jaxds.errors import InputError, describe_sizes, require_choice, require_count

Names = Sequence[Hashable]
REPEATS = ("share", "all", "first", "last")
SOFT = "soft"  # in place of a rule for repeats, where `share` holds soft labels' probabilities
_OF_LABELS = "task", "worker", "answer", "share", "value", "label_covariates"
_OF_TASKS = "task_evidence", "task_covariates", "sequence", "position"
_ARRAYS = *_OF_LABELS, *_OF_TASKS, "worker_covariates"
_CACHED_LABELS = 2**19  # the order of so few rows makes no difference to the speed


class PackedNames(Sequence[str]):
    """Many tidy names, left in the Polars column that they were read into.

    Millions of Python strings would take as long to make and to write as the fit takes. The command
    line keeps its tasks so, and `jaxds.read` returns a tuple.
    """

    def __init__(self, column: Any) -> None:
        self.column = column

    def __len__(self) -> int:
        return len(self.column)

    def __iter__(self) -> Iterator[str]:
        return iter(self.column.to_list())

    def __getitem__(self, at: Any) -> Any:
        return PackedNames(self.column[at]) if isinstance(at, slice) else self.column.item(at)


def take_names(names: Names, positions: np.ndarray) -> Names:
    """The names at some positions."""
    if isinstance(names, PackedNames):
        return PackedNames(names.column.gather(positions))
    return tuple(map(names.__getitem__, positions.tolist()))


@pytree
@dataclass(frozen=True, eq=False, repr=False)
class Annotations:
    """One entry a label, in row order. `jaxds.read` builds it.

    As a pytree it holds the arrays and the three sizes. Names, notes and known
    answers stay behind, so that they never enter a compilation key.
    """

    task: Any  # (labels,) int32, positions in `tasks`
    worker: Any  # (labels,) int32, positions in `workers`
    answer: Any  # (labels,) int32, positions in `classes`
    share: Any  # (labels,) the part of one vote that each label has; None where all have one
    tasks: Names
    workers: Names
    classes: Names
    repeats: str = "share"  # the rule that gave `share`
    notes: tuple[str, ...] = ()  # what reading skipped or merged
    warnings: tuple[str, ...] = ()  # what reading found suspicious
    gold: Mapping[Hashable, Hashable] = field(default_factory=dict)  # known answers in the source
    # Where reading sorted words by alphabet: their order as grades, or () if the source has none.
    grades: tuple[Hashable, ...] | None = None
    source: str = ""  # the names of the files that were read, without their folders
    # (tasks, classes) the log-likelihood of what else is known of each task, such as its features
    task_evidence: Any = None
    scale: bool = False  # whether the classes are points on a numeric scale, to which ratings round
    groups: Mapping[Hashable, Hashable] = field(default_factory=dict)  # each task's, from `by=`
    left_out: Names = ()  # workers whose labels are not to count, here or in a prediction
    clusters: Mapping[Hashable, Hashable] = field(default_factory=dict)  # and from `cluster=`
    # With `keep_columns=`, each column of the input that was kept, by its name.
    columns: Mapping[str, Mapping[Hashable, Hashable]] = field(default_factory=dict)
    # Other columns of the input, by name. Each array has a row for each label, task or worker.
    label_covariates: dict[str, Any] = field(default_factory=dict)
    task_covariates: dict[str, Any] = field(default_factory=dict)
    worker_covariates: dict[str, Any] = field(default_factory=dict)
    # A column of text is held as positions in its sorted values, which are kept here.
    levels: Mapping[str, tuple[Hashable, ...]] = field(default_factory=dict)
    value: Any = None  # (labels,) each answer as a number, where `answer` is the nearest class
    sequence: Any = None  # (tasks,) a number that the tasks of one Markov chain share
    position: Any = None  # (tasks,) a number that rises along each chain
    # The keywords of `jaxds.read` that gave those three. A saved model reads further labels so.
    read_with: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, size in zip(("task", "worker", "answer"), self.shape, strict=True):
            if (given := getattr(self, name)) is not None and not holds_tracer(given):
                vars(self)[name], fault = _positions(name, given, size, np.shape(self.task))
                # A later `replace` may still bring the names or the rows that are missing.
                vars(self).update({"_fault": fault} if fault else {})
        if self.label_covariates or self.task_covariates or self.worker_covariates:
            _check_rows("label", self.label_covariates, len(self))
            _check_rows("task", self.task_covariates, len(self.tasks))
            _check_rows("worker", self.worker_covariates, len(self.workers))

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of tasks, workers and classes."""
        return len(self.tasks), len(self.workers), len(self.classes)

    def __len__(self) -> int:
        return len(self.task)

    def __repr__(self) -> str:
        return f"Annotations({self.describe()})"

    def describe(self) -> str:
        """The sizes, in words."""
        # A soft label has a row for each class, and is one answer.
        labels = len(first_answers(self)) if self.repeats == SOFT else len(self)
        return describe_sizes(labels, *self.shape)

    def with_repeats(self, rule: str) -> Annotations:
        """Say how a worker's repeated answers to a task count.

        They `share` one vote, `all` count, or only the `first` or the `last` does. No row is
        dropped, so weights in row order stay valid.
        """
        require_choice("rule for repeats", rule, REPEATS)
        if rule == "all" or not len(repeated := self._repeated_assignments()):
            return replace(self, share=None, repeats=rule)
        keys = assignments(self)
        # Repeats are usually few, so only the rows of their tasks are ranked.
        affected = np.zeros(len(self.tasks), bool)
        affected[repeated // len(self.workers)] = True
        rows = np.flatnonzero(affected[self.task])[:: -1 if rule == "last" else 1]
        _, first, key, size = np.unique(
            keys[rows], return_index=True, return_inverse=True, return_counts=True
        )
        share = np.ones(len(self))
        share[rows] = 1 / size[key] if rule == "share" else first[key] == np.arange(len(rows))
        return replace(self, share=share, repeats=rule)

    def answered(self) -> np.ndarray:
        """Which tasks have a label."""
        return self.depth > 0

    @cached_property
    def depth(self) -> np.ndarray:
        """The number of labels of each task."""
        return count_each(np.asarray(self.task), len(self.tasks))

    @cached_property
    def load(self) -> np.ndarray:
        """The number of labels of each worker."""
        return count_each(np.asarray(self.worker), len(self.workers))

    def count_repeats(self) -> int:
        """The number of labels whose worker had already answered that task."""
        if self.share is None and self.repeats != "all":
            return 0
        return len(self._repeated_assignments())

    def select(self, tasks: Any) -> Annotations:
        """Keep some tasks, given as a mask or as positions, and every worker and class."""
        kept = np.arange(len(self.tasks))[tasks]
        position = np.full(len(self.tasks), -1, np.int32)
        position[kept] = np.arange(len(kept))
        if np.count_nonzero(position >= 0) < len(kept):
            raise InputError("a task is selected twice: to count it twice, use task_weights")
        rows = np.flatnonzero(look_up(position >= 0, np.asarray(self.task)))
        names = take_names(self.tasks, kept)
        arrays = _take(self, _OF_LABELS, rows) | _take(self, _OF_TASKS, kept)
        arrays["task"] = position[arrays["task"]]
        gold = {name: self.gold[name] for name in names if name in self.gold} if self.gold else {}
        return replace(self, **arrays, tasks=names, gold=gold)

    def batches(self, size: int, seed: int = 0) -> Iterator[Annotations]:
        """One pass over the tasks in random order, `size` at a time and always in one shape.

        A jitted step on them compiles once. Each is filled up with labels that have no weight.
        """
        require_count("size", size)
        data, order = self.in_numpy(), np.random.default_rng(seed).permutation(len(self.tasks))
        share = np.ones(len(data)) if data.share is None else data.share
        data = replace(data, share=share, tasks=range(len(order)), gold={}, position=None).by_task()
        room, starts = int(np.sort(data.depth)[-size:].sum()), data.depth.cumsum() - data.depth
        for tasks in np.split(order, range(size, len(order), size)):
            task = np.arange(len(tasks)).repeat(depth := data.depth[tasks])
            rows = np.arange(len(task)) + (starts[tasks] - depth.cumsum() + depth)[task]
            fields = _take(data, _OF_LABELS, np.resize(rows, room))
            fields |= _take(data, _OF_TASKS, np.resize(tasks, size))
            fields["share"] *= np.arange(room) < len(rows)
            fields["task"] = np.resize(task, room)
            yield replace(data, **fields, tasks=range(size))

    def in_numpy(self) -> Annotations:
        """The same labels in NumPy arrays, if they were simulated in JAX."""
        self._check()
        labels = self.task, self.worker, self.answer, self.share
        if all(x is None or isinstance(x, np.ndarray) for x in labels):
            return self
        return replace(self, **{x: tree_map(np.asarray, getattr(self, x)) for x in _ARRAYS})

    @cached_property
    def is_by_task(self) -> bool:
        """Whether the rows are in the order of their tasks."""
        return bool((self.task[1:] >= self.task[:-1]).all())

    def by_task(self) -> Annotations:
        """The same labels with each task's rows together, which the processor's cache rewards."""
        if self.is_by_task:
            return self
        has_more = self.share is not None or self.value is not None or self.label_covariates
        if has_more or self.repeats == "all":
            return take_labels(self, arrays.stable_order(self.task))
        classes, columns = len(self.classes), (self.task, self.worker, self.answer)
        keys = by_rows(lambda n, m, j: pack(n, response_index(m, j, classes)), *columns)
        keys.sort()
        task = by_rows(lambda x: (x >> 32).astype(np.int32), keys)
        worker = by_rows(lambda x: x.astype(np.int32) // classes, keys)  # from the low bits
        answer = by_rows(lambda x, m: x.astype(np.int32) - m * classes, keys, worker)
        return replace(self, task=task, worker=worker, answer=answer)

    def thinned(self, labels: int) -> Annotations:
        """The rows of evenly spread tasks with about so many labels. No task is renumbered."""
        if len(self) <= labels:
            return self
        rows = np.flatnonzero(look_up(even_draws(len(self.tasks)) < labels / len(self), self.task))
        return take_labels(self, rows)

    def _check(self) -> None:
        if fault := vars(self).get("_fault"):
            raise InputError(fault)

    def _repeated_assignments(self) -> np.ndarray:
        narrow = len(self.tasks) * len(self.workers) < 2**32  # such numbers sort faster
        keys = sort_in_place(assignments(self, np.uint32 if narrow else np.int64))
        return keys[1:][keys[1:] == keys[:-1]]

    def tree_flatten(self) -> tuple[tuple[Any, ...], tuple[int, int, int]]:
        self._check()
        return tuple(getattr(self, name) for name in _ARRAYS), self.shape

    @classmethod
    def tree_unflatten(cls, shape: tuple[int, int, int], arrays: Sequence[Any]) -> Annotations:
        data = unnamed(shape, None, None, None)
        vars(data).update(zip(_ARRAYS, arrays, strict=True))  # unchecked: JAX puts anything there
        return data


def unnamed(
    shape: tuple[int, int, int], task: Any, worker: Any, answer: Any, share: Any = None
) -> Annotations:
    """Labels whose tasks, workers and classes have their positions for names."""
    tasks, workers, classes = map(range, shape)
    return Annotations(task, worker, answer, share, tasks, workers, classes)


def _positions(name: str, given: Any, size: int, shape: tuple[int, ...]) -> tuple[Any, str | None]:
    """An index array as int32, and what is wrong if it does not suit its `size` names."""
    values, fault = np.asarray(given), None
    if values.size and values.dtype.kind not in "iub":
        raise InputError(f"`{name}` must hold one whole number a label, not {values.dtype}")
    if values.shape != shape:
        fault = f"`{name}` must hold one whole number a label, {shape}, not {values.shape}"
    # Read as unsigned, a negative number is a large one, so one pass finds both faults.
    elif values.size and values.view(f"u{values.itemsize}").max() >= size:
        row = int(np.argmax((values < 0) | (values >= size)))
        fault = f"`{name}` is {values.flat[row]} in row {row}, and no position among {size} names"
        if values.flat[row] < 0:
            raise InputError(f"{fault}: leave out the rows that have no {name}")
    return given if getattr(given, "dtype", None) == np.int32 else values.astype(np.int32), fault


def _check_rows(unit: str, columns: Mapping[str, Any], rows: int) -> None:
    for name, values in columns.items():
        if np.shape(values)[:1] != (rows,):
            raise InputError(
                f"the {unit} covariate {name!r} has the shape {np.shape(values)}, "
                f"but needs a row for each of the {rows:,} {unit}s"
            )


def _take(data: Annotations, fields: Sequence[str], rows: Any) -> dict[str, Any]:
    return {name: tree_map(lambda x: x[rows], getattr(data, name)) for name in fields}


def covariates(data: Annotations, unit: str) -> dict[str, Any]:
    """Those of each "label", "task" or "worker"."""
    return getattr(data, f"{unit}_covariates")


def with_covariates(data: Annotations, unit: str, columns: dict[str, Any]) -> Annotations:
    """The same labels with these in their place."""
    changes: dict[str, Any] = {f"{unit}_covariates": columns}
    return replace(data, **changes)


def take_labels(data: Annotations, rows: Any) -> Annotations:
    """Some rows, which may repeat, and every task, worker and class."""
    return replace(data, **_take(data, _OF_LABELS, rows))


def take_run(data: Annotations, rows: slice, tasks: slice) -> Annotations:
    """A run of tasks from labels in the order of their tasks, where it has these rows."""
    arrays = _take(data, _OF_LABELS, rows) | _take(data, _OF_TASKS, tasks)
    arrays["task"] = arrays["task"] - tasks.start
    return replace(data, **arrays, tasks=data.tasks[tasks])


def remembered(function: Function) -> Function:
    """Keep what a function of the labels returns with those labels, for all who ask again."""

    @wraps(function)
    def recall(data: Annotations, **options: Hashable) -> Any:
        known = vars(data).setdefault("_remembered", {})
        if (key := (function.__name__, *options.items())) not in known:
            known[key] = function(data, **options)
        return known[key]

    return cast(Function, recall)


def repeat_rule(repeats: str) -> str:
    """The one of `REPEATS` that a model or counts record. A soft label shares one vote."""
    return REPEATS[0] if repeats == SOFT else repeats


def responses(data: Annotations) -> Any:
    """Number each label's (worker, answer), which is its row in the stacked confusion matrices."""
    return response_index(data.worker, data.answer, len(data.classes))


def response_index(worker: Any, answer: Any, classes: int) -> Any:
    """The number of a response. `divmod(response, classes)` gives the worker and answer back."""
    return worker * classes + answer


def in_fast_order(data: Annotations) -> Annotations:
    """The labels in NumPy and, if they are many, with each task's together."""
    return data.in_numpy().by_task() if len(data) > _CACHED_LABELS else data.in_numpy()


def votes_given(data: Annotations) -> np.ndarray:
    """Each worker's number of votes. Repeated answers may share one."""
    return data.load if data.share is None else count_each(data.worker, data.shape[1], data.share)


def assignments(data: Annotations, dtype: type = np.int64) -> np.ndarray:
    """Number each label's (task, worker). A worker's repeated answers to a task share a number."""
    workers, columns = len(data.workers), map(np.asarray, (data.task, data.worker))
    return by_rows(lambda n, m: n.astype(dtype) * workers + m.astype(dtype), *columns)


def first_answers(data: Annotations) -> np.ndarray:
    """The row of the first label that counts in each assignment, by task and then by worker."""
    rows = np.arange(len(data)) if data.share is None else np.flatnonzero(data.share)
    return rows[np.unique(assignments(data)[rows], return_index=True)[1]]


class Groups(NamedTuple):
    """A division of the tasks, such as by the system whose output they show."""

    names: Names
    of_task: np.ndarray  # (tasks,) positions in `names`, or -1
