"""`jaxds.judges`: how well judges agree with people, and whether they can replace one."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from jaxds.analysis.interval import Interval
from jaxds.analysis.means import Grouping, plain_means
from jaxds.analysis.reliability import agreement_measures
from jaxds.checks.panels import FOLDS, Panel, best_panels
from jaxds.checks.replacement import LEAST_TASKS, alternative_annotator_test
from jaxds.data import Annotations
from jaxds.errors import InputError, require_memory, warn
from jaxds.fitting.groups import find_clusters
from jaxds.io.read import in_order, match_names, read, read_unrounded
from jaxds.io.read.columns import ROLES
from jaxds.io.read.people import of_workers, side_by_side
from jaxds.io.read.ratings import as_numbers
from jaxds.notes import judges as notes
from jaxds.notes.phrases import listing
from jaxds.notes.refusals import unknown_choice
from jaxds.report.frames import as_pandas
from jaxds.report.tables import agreement_table, as_text

if TYPE_CHECKING:
    import pandas as pd

TABLES = "judges", "panels", "agreement"
# The keywords of `read` that say what answers mean, and so hold for the people's file too.
_OF_BOTH = "classes", "missing", "merge", "repeats", "one_label"
_COPIES = 6  # of the judges' votes, during the search for panels


def judges(
    data: Any, people: Any, *, margin: float = 0.2, ordered: bool = False, **reading: Any
) -> "Judges":
    """Compare each judge, and each size of panel, with people who may disagree.

    Args:
        data: The judges' answers, as `jaxds.read` returns or accepts them.
        people: The people's answers to some of those tasks, likewise. Or a list of the workers of
            `data` who are people.
        margin: How much worse than a person a judge may be, for being cheaper: 0.2 against
            experts, and 0.1 against a crowd.
        ordered: The classes are grades or ratings, so that a near miss is better than a far one.
        **reading: The keywords of `jaxds.read` for `data`, such as `cluster`. Those about answers,
            such as `classes`, also hold for `people`, and so do the names of columns that it has.

    Raises:
        InputError: The two share no task or no class, or an option is wrong.
    """
    found = compare_judges(data, people, margin, ordered, reading)
    warn(found.warnings)
    return found


def compare_judges(
    source: Any, people: Any, margin: float, ordered: bool, reading: dict[str, Any]
) -> "Judges":
    """`judges`, leaving the warnings in the result."""
    if not (isinstance(margin, Real) and 0 <= float(margin) < 1):
        raise InputError(f"the margin is a share from 0 to below 1, such as 0.2, not {margin!r}")
    if reading.get("by") is not None:
        raise InputError("judges are compared on all tasks: leave out --by (by= in Python)")
    load: Any = read_unrounded if ordered else read
    data = load(source, **reading).in_numpy()
    data = in_order(data) if ordered else data
    named = isinstance(people, list | tuple) and all(isinstance(x, str | int) for x in people)
    if named and (at := match_names(people, data.workers, labels=False)).max(initial=-1) >= 0:
        if (at < 0).any() or (is_person := np.isin(np.arange(len(data.workers)), at)).all():
            raise InputError(
                f"the people must be some of the workers {listing(data.workers)}, and leave a "
                f"judge: {listing(people)}"
            )
        data, people = of_workers(data, ~is_person), of_workers(data, is_person)
        people = replace(people, notes=(), warnings=())
    else:
        people = _read_people(load, people, reading).in_numpy()
    both = side_by_side(data, people, ordered)
    told = *data.notes, *(f"the people: {x}" for x in people.notes)
    doubts = *data.warnings, *(f"the people: {x}" for x in people.warnings), *both.warnings
    return Judges(replace(both, notes=told, warnings=doubts), len(data.workers), margin, ordered)


def _read_people(load: Any, source: Any, reading: dict[str, Any]) -> Annotations:
    """With the columns that were named for the judges, if the people's table has them too."""
    of_both = {name: reading[name] for name in _OF_BOTH if name in reading}
    if named := {role: reading[role] for role in ROLES if reading.get(role) is not None}:
        with suppress(InputError):
            return load(source, **of_both, **named)
    try:
        return load(source, **of_both)
    except InputError as error:
        need = "the people's table needs each person's own answers, named as the judges' are"
        raise InputError(f"{need}: {error}") from None


@dataclass(frozen=True, eq=False, repr=False)
class Judges:
    """What `jaxds.judges` returns. Printed, it is a summary in plain words."""

    data: Annotations  # on the tasks that both answered, with the judges as the first workers
    size: int  # the number of judges
    margin: float
    ordered: bool

    def to_polars(self, table: str = "judges") -> pl.DataFrame:
        """The table "judges", "panels" or "agreement". docs/judges.md has their columns."""
        if table not in TABLES:
            raise InputError(unknown_choice("table", table, TABLES))
        return getattr(self, f"_{table}").clone()

    def to_pandas(self, table: str = "judges") -> "pd.DataFrame":
        """The same tables as `to_polars`."""
        return as_pandas(self.to_polars(table), self.data)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Reasons to doubt the figures."""
        untested = self._judges.filter(people=0)["judge"].to_list()
        return self.data.warnings + (notes.judges_not_tested(untested, LEAST_TASKS),) * bool(
            untested
        )

    def __repr__(self) -> str:
        tested, lines = self._judges.drop_nulls("can_replace"), []
        if tested.height:
            passed = tested.filter("can_replace")["judge"].to_list()
            lines.append(notes.judges_that_replace(passed, tested.height, self.margin))
        measure = "rmse" if self.ordered else "agreement"
        best = int(np.argmax(self._panels[measure] * (-1 if self.ordered else 1)))
        names = [self.data.workers[at] for at in self._best_panels[best][0]]
        lines.append(notes.best_panel(names, measure, self._panels[measure][best]))
        lines += [notes.agreement_among(whom, x) for whom, x in self._measures.items() if x]
        return "\n".join(lines)

    @cached_property
    def _answers(self) -> tuple[np.ndarray, np.ndarray]:
        """The judges' and the people's, (tasks, workers): numbers, and NaN for no answer."""
        tasks, workers, classes = self.data.shape
        columns = _COPIES * self.size * (2 if self.ordered else classes) + workers
        require_memory(8 * tasks * columns, self.data.describe(), "Compare fewer judges at a time")
        values = as_numbers(self.data.classes) if self.ordered else None
        values = np.arange(1.0, classes + 1) if values is None else values
        answers = np.full((tasks, workers), np.nan)
        answers[self.data.task, self.data.worker] = values[self.data.answer]
        return answers[:, : self.size], answers[:, self.size :]

    @cached_property
    def _cluster(self) -> np.ndarray | None:
        return find_clusters(self.data)

    @cached_property
    def _shares(self) -> np.ndarray:
        """The share of each task's people who give each class, (tasks, classes)."""
        data, counts = self.data, np.zeros(self.data.shape[::2])
        np.add.at(counts, (data.task, data.answer), data.worker >= self.size)
        return counts / counts.sum(axis=1, keepdims=True)

    def _scores(self, name: str, scores: np.ndarray) -> dict[str, np.ndarray]:
        """Three columns for the mean of each row of (rows, tasks), which has NaN for no score."""
        row, task = np.nonzero(~np.isnan(scores))
        cluster = None if self._cluster is None else self._cluster[task]
        found = plain_means(scores[row, task], Grouping(row, len(scores), cluster)).interval()
        ends = np.where(np.isnan(scores).all(axis=1), np.nan, np.array(found[:3])[..., 0])
        ends = np.sqrt(ends) if name == "rmse" else ends
        return dict(zip((name, f"{name}_low", f"{name}_high"), ends, strict=True))

    @cached_property
    def _judges(self) -> pl.DataFrame:
        (judges, people), data = self._answers, self.data
        tests = [alternative_annotator_test(x, people, self.margin, self.ordered) for x in judges.T]
        winning, advantage, tested = map(np.array, zip(*tests, strict=True))
        own = of_workers(data, np.arange(len(data.workers)) < self.size)
        agreeing = np.full(judges.T.shape, np.nan)
        agreeing[own.worker, own.task] = self._shares[own.task, own.answer]
        said = np.zeros((self.size, len(data.classes)))
        np.add.at(said, (own.worker, own.answer), 1)
        chance = np.sum(said * (~np.isnan(agreeing) @ self._shares), axis=1) / own.load.clip(1) ** 2
        table = {
            "judge": as_text(own.workers),
            "winning_rate": winning,
            "advantage_probability": advantage,
            "can_replace": pl.Series(
                [x.winning_rate >= 0.5 if x.people else None for x in tests], dtype=pl.Boolean
            ),
            "people": tested,
            "tasks": own.load,
            **(agreement := self._scores("agreement", agreeing)),
            "kappa": (agreement["agreement"] - chance) / np.where(chance < 1, 1 - chance, np.nan),
        }
        if self.ordered:
            gaps = judges.T - np.nanmean(people, axis=1)
            table |= self._scores("rmse", gaps**2)
            table["bias"] = np.nansum(gaps, axis=1) / np.where(own.load > 0, own.load, np.nan)
        order = "advantage_probability", "agreement"
        found = pl.DataFrame(table).fill_nan(None)
        return found.sort(order, descending=True, nulls_last=True, maintain_order=True)

    @cached_property
    def _best_panels(self) -> list[tuple[Panel, np.ndarray]]:
        """Where a panel gives no answer, it guesses a class, or gives the judges' mean rating."""
        judges, people = self._answers
        if self.ordered:
            parts = np.stack([np.nan_to_num(judges.T), ~np.isnan(judges.T)], axis=1)
            usual, wanted = np.nanmean(judges), np.nanmean(people, axis=1)
        else:
            parts = 1.0 * (judges.T[:, None] == 1 + np.arange(len(self.data.classes))[:, None])

        def score(sums: np.ndarray) -> np.ndarray:
            if self.ordered:
                mean = np.where(sums[:, 1] > 0, sums[:, 0] / sums[:, 1].clip(1), usual)
                return -((mean - wanted) ** 2)
            tied = sums == sums.max(axis=1, keepdims=True)
            return np.sum(tied * self._shares.T, axis=1) / tied.sum(axis=1)

        cluster = np.arange(len(judges)) if self._cluster is None else self._cluster
        fold = np.random.default_rng(0).permutation(cluster.max() + 1)[cluster] % FOLDS
        return best_panels(parts, score, fold)

    @cached_property
    def _panels(self) -> pl.DataFrame:
        panels, scores = zip(*self._best_panels, strict=True)
        names = [", ".join(str(self.data.workers[at]) for at in panel) for panel in panels]
        found = self._scores("rmse" if self.ordered else "agreement", np.abs(scores))
        return pl.DataFrame({"size": list(map(len, panels)), "judges": names, **found})

    @cached_property
    def _measures(self) -> dict[str, dict[str, Interval]]:
        is_judge = np.arange(len(self.data.workers)) < self.size
        sides = {
            "people": of_workers(self.data, ~is_judge),
            "judges": of_workers(self.data, is_judge),
        }
        return {
            x: agreement_measures(y, self.ordered) for x, y in (sides | {"all": self.data}).items()
        }

    @cached_property
    def _agreement(self) -> pl.DataFrame:
        tables = (
            agreement_table(x).select(pl.lit(whom).alias("among"), pl.all())
            for whom, x in self._measures.items()
            if x
        )
        return pl.concat(tables)
