"""`jaxds.judges`: how well judges agree with people, and whether they can replace one."""

from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from jaxds._numerics.backend import on_numpy
from jaxds.analysis.intervals import Grouping, plain_means
from jaxds.analysis.reliability import agreement_measures, describe_agreement
from jaxds.checks.judges import FOLDS, MIN_TASKS, alternative_annotator_test, beats, best_panels
from jaxds.data import Annotations
from jaxds.errors import InputError, count, listing, require_choice, require_memory, show, warn
from jaxds.fitting.result import find_clusters
from jaxds.io.read import in_order, match_names, read, read_unrounded
from jaxds.io.read.build import of_workers, side_by_side
from jaxds.io.read.columns import ROLES
from jaxds.io.read.ratings import as_numbers
from jaxds.report.tables import agreement_table, as_pandas, as_text

if TYPE_CHECKING:
    import pandas as pd

TABLES = "judges", "panels", "agreement"
# The keywords of `read` that say what answers mean, and so hold for the people's file too.
_SHARED_OPTIONS = "classes", "missing", "merge", "repeats", "one_label"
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
    result = compare_judges(data, people, margin, ordered, reading)
    warn(result.warnings)
    return result


@on_numpy()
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
    notes = *data.notes, *(f"the people: {x}" for x in people.notes)
    warnings = *data.warnings, *(f"the people: {x}" for x in people.warnings), *both.warnings
    both = replace(both, notes=notes, warnings=warnings)
    return _evaluate(both, len(data.workers), margin, ordered)


def _read_people(load: Any, source: Any, reading: dict[str, Any]) -> Annotations:
    """With the columns that were named for the judges, if the people's table has them too."""
    shared = {name: reading[name] for name in _SHARED_OPTIONS if name in reading}
    if named := {role: reading[role] for role in ROLES if reading.get(role) is not None}:
        with suppress(InputError):
            return load(source, **shared, **named)
    try:
        return load(source, **shared)
    except InputError as error:
        need = "the people's table needs each person's own answers, named as the judges' are"
        raise InputError(f"{need}: {error}") from None


@dataclass(frozen=True, eq=False, repr=False)
class Judges:
    """What `jaxds.judges` returns. Printed, it is a summary in plain words."""

    data: Annotations  # on the people's tasks, with the judges as the first workers
    size: int  # the number of judges
    margin: float
    ordered: bool
    warnings: tuple[str, ...]  # reasons to doubt the figures
    _tables: dict[str, pl.DataFrame]
    _summary: str

    def to_polars(self, table: str = "judges") -> pl.DataFrame:
        """The table "judges", "panels" or "agreement". docs/judges.md has their columns."""
        require_choice("table", table, TABLES)
        return self._tables[table].clone()

    def to_pandas(self, table: str = "judges") -> "pd.DataFrame":
        """The same tables as `to_polars`."""
        return as_pandas(self.to_polars(table), self.data)

    def __repr__(self) -> str:
        return self._summary


def _evaluate(data: Annotations, size: int, margin: float, ordered: bool) -> Judges:
    answers = _Answers(data, size, ordered)
    table, (panels, best_panel) = answers.judges_table(margin), answers.panels_table()
    lines, agreement = [*_verdicts(table, margin), best_panel], []
    is_judge = np.arange(len(data.workers)) < size
    for among, chosen in {"people": ~is_judge, "judges": is_judge, "all": None}.items():
        part = data if chosen is None else of_workers(data, chosen)
        measures = agreement_measures(part, ordered)
        agreement.append(agreement_table(measures).insert_column(0, pl.lit(among).alias("among")))
        lines += [describe_agreement(among, measures)] if measures else []
    warnings = list(data.warnings)
    if untested := table.filter(people=0)["judge"].to_list():
        warnings.append(
            f"no winning rate for {listing(untested)}: the test needs a person who shares "
            f"{MIN_TASKS} tasks with the judge and with another person"
        )
    if skipping := table.filter(pl.col("skipped") > 0)["judge"].to_list():
        warnings.append(
            f"{listing(skipping)} did not answer up to {max(table['skipped']):,} of the people's "
            f"{count(len(data.tasks), 'task')}, and each skipped task counts as a wrong answer. If "
            "a judge was never given those tasks, remove them from the people's answers"
        )
    tables = {"judges": table, "panels": panels, "agreement": pl.concat(agreement)}
    return Judges(data, size, margin, ordered, tuple(warnings), tables, "\n".join(lines))


def _verdicts(table: pl.DataFrame, margin: float) -> list[str]:
    if not len(tested := table.drop_nulls("can_replace")):
        return []
    passed = tested.filter("can_replace")["judge"].to_list()
    lines = [
        f"{len(passed):,} of {count(len(tested), 'judge')} can replace a person, by the "
        f"alternative annotator test with a margin of {margin:g}"
        + (f": {listing(passed, 20)}." if passed else ".")
    ]
    failed = tested.filter(~pl.col("can_replace"), pl.col("winning_rate") >= 0.5)
    for name, skipped, beats_constant in failed["judge", "skipped", "beats_constant"].rows():
        reasons = [] if beats_constant else ["is not significantly better than a constant answer"]
        reasons += [f"skipped {count(skipped, 'task')}"] if skipped else []
        lines.append(f"{show(name)} fails despite its winning rate: it {' and '.join(reasons)}.")
    return lines


class _Answers:
    """The judges' and the people's answers as (tasks, workers) numbers, with NaN for none."""

    def __init__(self, data: Annotations, size: int, ordered: bool) -> None:
        tasks, workers, classes = data.shape
        columns = _COPIES * size * (2 if ordered else classes) + workers
        require_memory(8 * tasks * columns, data.describe(), "Compare fewer judges at a time")
        values = as_numbers(data.classes) if ordered else None
        values = np.arange(1.0, classes + 1) if values is None else values
        answers = np.full((tasks, workers), np.nan)
        answers[data.task, data.worker] = values[data.answer]
        self.judges, self.people = answers[:, :size], answers[:, size:]
        self.labels = of_workers(data, np.arange(workers) < size)  # the judges' only
        self.ordered, self.cluster = ordered, find_clusters(data)
        counts = np.zeros((tasks, classes))
        np.add.at(counts, (data.task, data.answer), data.worker >= size)
        self.shares = counts / counts.sum(axis=1, keepdims=True)  # of each task's people
        self.target = np.nanmean(self.people, axis=1)
        self.fallback = np.nanmean(self.judges)  # the rating that stands in for a skipped one

    def judges_table(self, margin: float) -> pl.DataFrame:
        """A row for each judge, best first."""
        labels, shares, answered = self.labels, self.shares, ~np.isnan(self.judges.T)
        agreement = np.zeros(answered.shape)
        agreement[labels.worker, labels.task] = shares[labels.task, labels.answer]
        by_chance = shares.mean(axis=0)[labels.answer]
        chance = np.bincount(labels.worker, by_chance, len(answered)) / len(shares)
        errors = np.where(answered, self.judges.T, self.fallback) - self.target
        if self.ordered:
            scores, constant = -(errors**2), -((self.target - self.target.mean()) ** 2)
        else:
            scores, constant = agreement, shares[:, shares.sum(axis=0).argmax()]
        tests = [
            self._test(judge, margin, beats(score, constant))
            for judge, score in zip(self.judges.T, scores, strict=True)
        ]
        table = pl.DataFrame(tests, schema_overrides={"can_replace": pl.Boolean})
        columns = self._means("agreement", agreement)
        columns["kappa"] = (columns["agreement"] - chance) / (1 - chance)
        if self.ordered:
            columns |= self._means("rmse", errors**2)
            columns["bias"] = np.sum(errors * answered, axis=1) / labels.load
        table = table.insert_column(0, as_text(labels.workers).alias("judge"))
        last = "skipped", "advantage_with_skips", "beats_constant"
        table = table.with_columns(**columns).select(pl.exclude(last), *last)
        order = "advantage_with_skips", "agreement"
        return table.fill_nan(None).sort(
            order, descending=True, nulls_last=True, maintain_order=True
        )

    def _test(self, judge: np.ndarray, margin: float, beats_constant: bool) -> dict[str, Any]:
        """The published test sees only the tasks that the judge answered. The verdict sees all."""
        answered = ~np.isnan(judge)
        published = strict = alternative_annotator_test(
            judge[answered], self.people[answered], margin, self.ordered
        )
        if not answered.all():
            strict = alternative_annotator_test(judge, self.people, margin, self.ordered)
        passes = beats_constant and published.winning_rate >= 0.5 and strict.winning_rate >= 0.5
        return {
            "winning_rate": published.winning_rate,
            "advantage_probability": published.advantage_probability,
            "can_replace": passes if strict.people else None,
            "people": published.people,
            "tasks": int(answered.sum()),
            "skipped": int((~answered).sum()),
            "advantage_with_skips": strict.advantage_probability,
            "beats_constant": beats_constant,
        }

    def panels_table(self) -> tuple[pl.DataFrame, str]:
        """A row for each size, and a sentence on the best. With no votes a panel guesses."""
        judges, shares = self.judges.T, self.shares
        if self.ordered:
            votes = np.stack([np.nan_to_num(judges), ~np.isnan(judges)], axis=1)
        else:
            votes = 1.0 * (judges[:, None] == 1 + np.arange(shares.shape[1])[:, None])

        def score(sums: np.ndarray) -> np.ndarray:
            if self.ordered:
                mean = np.where(sums[:, 1] > 0, sums[:, 0] / sums[:, 1], self.fallback)
                return -((mean - self.target) ** 2)
            tied = sums == sums.max(axis=1, keepdims=True)
            return np.sum(tied * shares.T, axis=1) / tied.sum(axis=1)

        cluster = np.arange(len(shares)) if self.cluster is None else self.cluster
        fold = np.random.default_rng(0).permutation(cluster.max() + 1)[cluster] % FOLDS
        panels, scores = best_panels(votes, score, fold)
        names = [[self.labels.workers[at] for at in panel] for panel in panels]
        measure, best = "rmse" if self.ordered else "agreement", scores.mean(axis=1).argmax()
        columns = self._means(measure, np.abs(scores))
        joined = [", ".join(map(str, panel)) for panel in names]
        return pl.DataFrame({"size": list(map(len, panels)), "judges": joined, **columns}), (
            f"The panel that comes closest to the people is {listing(names[best], 20)}, with a "
            f"held-out {measure} of {columns[measure][best]:.3f}."
        )

    def _means(self, name: str, scores: np.ndarray) -> dict[str, np.ndarray]:
        """Three columns: the mean of each row of (rows, tasks), and its interval."""
        row, task = np.indices(scores.shape).reshape(2, -1)
        grouping = Grouping(row, len(scores), None if self.cluster is None else self.cluster[task])
        ends = np.array(plain_means(scores.ravel(), grouping).interval()[:3])[..., 0]
        ends = np.sqrt(ends) if name == "rmse" else ends
        return dict(zip((name, f"{name}_low", f"{name}_high"), ends, strict=True))
