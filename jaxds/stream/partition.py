"""Some whole tasks on disk, with workers and classes numbered as in all other partitions."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from jaxds._numerics.arrays import sort_in_place
from jaxds.data import Annotations, unnamed
from jaxds.errors import SHOWN_NAMES
from jaxds.estimators.calibration import Calibration, probabilities
from jaxds.io.read.build import choose_spellings
from jaxds.io.read.coded import EMPTY
from jaxds.io.read.names import id_key
from jaxds.model.crowd import Crowd
from jaxds.stream.scatter import id_keys
from jaxds.stream.spill import gather, keep, scan, store

_ORDER_SEED = 2  # a new seed, as a partition's tasks share the remainder of the first hash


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
        beliefs = np.array(probabilities(crowd, calibration, data))
        gold = self.gold()
        beliefs[gold >= 0] = gold[gold >= 0, None] == np.arange(self.shape[2])
        return data, beliefs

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
