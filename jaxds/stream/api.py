"""`jaxds.fit_stream`: take labels through all stages, and write the results."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from jaxds._numerics.backend import on_numpy
from jaxds._numerics.machine import release_memory
from jaxds.api import Model, Result
from jaxds.checks.agreement import Agreement
from jaxds.checks.scores import Scores
from jaxds.data import Names
from jaxds.errors import SHOWN_NAMES, InputError, count, describe_sizes, listing, show, warn
from jaxds.fitting.methods import Method
from jaxds.fitting.options import as_method
from jaxds.fitting.running import describe_counting, with_findings
from jaxds.fitting.workflow import checked_fit
from jaxds.io.files import OutputFolder, Writer, nearest_existing
from jaxds.io.paths import expand
from jaxds.io.read import make_options, match_names
from jaxds.io.read.gold import Gold, gold_without_tasks, read_named_gold
from jaxds.io.read.options import Options
from jaxds.io.read.sources import opening
from jaxds.io.scratch import scratch_folder
from jaxds.model.crowd import Crowd
from jaxds.report.files import FILES, fit_files
from jaxds.report.spreadsheet import SHEETS, sheet_left_out
from jaxds.report.tables import formula_names
from jaxds.stream.blocks import CannotStream
from jaxds.stream.counts import Counts
from jaxds.stream.labels import Labels, label
from jaxds.stream.partitions import Partition, Partitions, partition
from jaxds.stream.report import StreamReport, judge
from jaxds.stream.sources import OPTIONS, check_options, is_dask_frame, open_files, open_frame
from jaxds.stream.spill import Runner, discard, local, spilling, store


@dataclass(frozen=True, eq=False, repr=False)
class StreamResult:
    """What `jaxds.fit_stream` returns. Each task's label is in the files."""

    model: Model
    counts: Counts | None  # of all tasks, where the method counted pairs
    labels: int
    tasks: int
    steps: int
    agreement: Agreement  # in a sample of the tasks
    scores: Scores | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    sample: Result  # the fit on some of the tasks, all known ones among them

    def describe(self) -> str:
        """The sizes, in words."""
        model = self.model
        return describe_sizes(self.labels, self.tasks, len(model.workers), len(model.classes))

    def __repr__(self) -> str:
        return f"StreamResult({self.model.method!r}, {self.describe()})"


class Finished(NamedTuple):
    """A fit whose temporary files still exist."""

    result: StreamResult
    labels: Labels
    report: StreamReport


def file_names(parquet: bool) -> tuple[str, ...]:
    """What `save` writes."""
    labels = "labels.parquet/" if parquet else "labels.csv"
    return labels, "workers.csv", "confusion.csv", *FILES


def save(done: Finished, out: OutputFolder, parquet: bool) -> list[str]:
    """Write all files or none. Return notes on what they leave out."""
    result, labels, report = done
    names = file_names(parquet)
    sheets, notes = list(SHEETS), report.result.notes
    if report.sampled:
        sheets.remove("labels")
        notes += (sheet_left_out("labels", names[0]),)
    facts = {"streamed": True, "tasks": result.tasks, "labels": result.labels, "notes": notes}
    files, left_out = fit_files(report, result.scores, result.model, sheets, **facts)
    tables: dict[str, Writer] = {
        names[0]: partial(_write_parquet if parquet else _write_csv, labels),
        "workers.csv": report.table("workers").write_csv,
        "confusion.csv": report.table("confusion").write_csv,
    }
    out.write(tables | files)
    return [*notes[len(result.notes) :], *left_out]


def _write_csv(labels: Labels, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(labels.csv())


def _write_parquet(labels: Labels, path: Path) -> None:
    path.mkdir()
    for number, part in enumerate(labels.parquet()):
        # A copy belongs to this user, and has the permissions of the other files.
        shutil.copyfile(part, path / f"part-{number:05}.parquet")
        discard([part])


@on_numpy()
def fit_stream(
    source: Any,
    out: str | os.PathLike[str],
    method: str | Crowd = "auto",
    *,
    truth: Any = None,
    scheduler: Any = None,
    spill: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **options: Any,
) -> StreamResult:
    """Fit labels that do not fit in memory, and write the results into a folder.

    Args:
        source: A long table, in any order of rows: a CSV or Parquet file, a folder of Parquet
            parts, a list of those, or a Dask frame.
        out: Gets `labels.csv` or, from a cluster or a Dask frame, the folder `labels.parquet`.
            Also `workers.csv`, `confusion.csv`, `summary.json`, `model.jaxds`, `results.xlsx` and
            `report.html`.
        method: "auto", "spa-kl", "spa", "vote", "em", "spa-em", "mace" or a `Crowd` with
            confusion matrices, whose workers and classes are in the order of `jaxds.read`.
        truth: True classes to score against: a file, a frame or a mapping from task to class.
        scheduler: A Dask scheduler's address, a cluster or a client. A Dask frame uses the
            current client by default.
        spill: Where temporary files go. By default that is the system's temporary folder, or on
            a cluster beside `out`, which all machines share.
        overwrite: Also replace files in `out` that jaxds did not write, or that were changed
            since. An input is never replaced.
        **options: The keywords of `jaxds.read` and of `jaxds.fit`.

    Raises:
        InputError: The data or an option is wrong or cannot be streamed, or the disk is full.
    """
    folder, parquet = Path(out), scheduler is not None or is_dask_frame(source)
    files = source if isinstance(source, list | tuple) else [source]
    gold = options.get("gold")
    files = [*files, truth, *(gold if isinstance(gold, list | tuple) else [gold])]
    paths = [file for file in files if isinstance(file, str | os.PathLike)]
    inputs = [os.fsdecode(file) for path in paths for file in expand(path)]
    target = OutputFolder(folder, inputs, overwrite)
    target.check(file_names(parquet))
    if scheduler is None and is_dask_frame(source) and find_spec("distributed"):
        from jaxds.stream.cluster import current_client

        scheduler = current_client()
    fitting = {name: options.pop(name) for name in OPTIONS & options.keys()}
    places = {"scheduler": scheduler, "spill": spill, "out": folder}
    with run(source, make_options(**options), as_method(method), fitting, truth, **places) as done:
        save(done, target, parquet)
    warn(done.result.warnings, depth=2)
    return done.result


@contextmanager
def run(
    source: Any,
    reading: Options,
    method: Method,
    fitting: dict[str, Any],
    truth: Any,
    scheduler: Any,
    spill: Any,
    out: Any,
    working: Callable[[str], AbstractContextManager[Any]] = nullcontext,
) -> Iterator[Finished]:
    """Fit, label and judge the workers. The labels and the report last until the end of the block.

    Raises:
        CannotStream: Before any work is done.
    """
    given = check_options(method, fitting)
    if held := reading.keywords().keys() & {"by", "cluster", "keep_columns", "task_pattern"}:
        raise CannotStream(f"--{min(held).replace('_', '-')} cannot be streamed")
    ordered = bool(given.get("ordered"))
    ratings = reading.ratings or (ordered and method.name == "auto")
    reading = replace(reading, ordered=ordered, ratings=ratings)
    for known in (given.get("gold"), truth):  # they are read only after the long first pass
        if isinstance(known, str | os.PathLike) and known != "-":
            with opening(os.fsdecode(known)):
                os.stat(os.path.expanduser(known))
    files = None if is_dask_frame(source) else open_files(source, reading)
    with _workplace(scheduler, spill, out, files.paths if files else []) as (runner, folder):
        with working("reading in parts"):
            parts = partition(files or open_frame(source, reading, runner), runner, folder)
            gold = given.get("gold") if "gold" in method.options else None
            if gold is not None:
                parts, given["gold"] = _with_gold(parts, gold)
            if truth is not None:
                parts = _with_known(
                    parts, *read_named_gold(truth, parts.sample.data, True), "truth"
                )
        with working(f"fitting {parts.labels:,} labels"):
            sample = checked_fit(method, parts.sample.data, given, parts)
        release_memory()
        with working(f"labelling {parts.tasks:,} tasks"):
            labels = label(parts, sample)
        if truth is not None and labels.scores is None:
            raise InputError("every task of --truth is also gold, which leaves none to score")
        with working("judging the workers"):
            judged = judge(parts, sample.params)
        counting = describe_counting(parts.names.repeats, parts.repeated, labels.tied)
        is_sample = len(sample.data) < parts.labels
        sample = with_findings(sample, sample.data, judged.flags, counting, is_sample)
        notes, warnings = _remarks(parts, labels)
        sample = replace(sample, notes=sample.notes + notes, warnings=sample.warnings + warnings)
        sample = Result.of(sample)
        report = StreamReport(sample, parts, judged)
        fitted = Model.of(sample, parts.given), _counts(parts), parts.labels, parts.tasks
        remarks = report.agreement, labels.scores, sample.notes, sample.warnings
        result = StreamResult(*fitted, sample.steps, *remarks, sample)
        yield Finished(result, labels, report)


@contextmanager
def _workplace(
    scheduler: Any, spill: Any, out: Any, inputs: list[str]
) -> Iterator[tuple[Runner, Path]]:
    """Who does the work, and a temporary folder that they all see."""
    default = tempfile.gettempdir() if scheduler is None else nearest_existing(out)
    parent = Path(spill or default)
    with ExitStack() as stack:
        with spilling(parent):
            folder = stack.enter_context(scratch_folder(parent, shared=scheduler is not None))
        if scheduler is None:
            yield stack.enter_context(local()), folder
            return
        from jaxds.stream.cluster import connect

        with connect(scheduler) as cluster:
            cluster.check(inputs, folder)
            yield cluster, folder


def _with_gold(parts: Partitions, source: Any) -> tuple[Partitions, Gold]:
    """The partitions with their gold, and that of the sample, which holds all known tasks."""
    keys, gold = read_named_gold(source, parts.sample.data)
    parts = _with_known(parts, keys, gold, "gold")
    tasks = parts.sample.data.tasks
    absent = (gold.classes >= 0) & (match_names(keys, tasks, labels=False) < 0)
    lost = list(compress(keys, absent))
    warnings = (gold_without_tasks(len(lost), lost[:SHOWN_NAMES]),) if lost else ()
    of_sample = gold.at(match_names(tasks, keys, labels=False))
    return parts, of_sample._replace(warnings=warnings, unseen=parts.tasks - len(tasks))


def _with_known(parts: Partitions, keys: Names, answers: Gold, kind: str) -> Partitions:
    """Give each partition the "gold" or the "truth" of its tasks."""
    sample = parts.sample.data
    known = pl.DataFrame({"task": keys, "class": answers.classes}).filter(pl.col("class") >= 0)
    files, tasks = zip(
        *parts.map(partial(Partition.match, known=store(known, parts.folder))), strict=True
    )
    if not any(tasks):
        raise InputError(
            f"the {kind} gives no task of the data a class. It has "
            f"{listing(known['task'].head(3)) or 'no class'}, and the data has "
            f"{listing(sample.tasks[:3])}."
        )
    changes: list[Any] = [{f"{kind}_file": file} for file in files]
    return replace(
        parts, parts=[replace(x, **y) for x, y in zip(parts.parts, changes, strict=True)]
    )


def _counts(parts: Partitions) -> Counts | None:
    if "moments" not in vars(parts):  # they were not needed
        return None
    names = parts.names
    return Counts(
        names.workers, names.classes, parts.moments, parts.given, parts.tasks, names.repeats
    )


def _remarks(parts: Partitions, labels: Labels) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The notes and the warnings that only a stream has."""
    notes, names = [], parts.names
    if labels.unscored:
        left_out = count(labels.unscored, "task")
        notes.append(f"only tasks that are not gold are scored: {left_out} left out")
    if (drawn := len(parts.sample.data.tasks)) < parts.tasks:
        notes.append(f"the agreement is that of a sample of {count(drawn, 'task')}")
    formulas = [*formula_names([*names.classes, *names.workers]), *labels.formulas]
    warning = "CSV output is verbatim, and a spreadsheet would run names such as {} as a formula"
    return tuple(notes), tuple(warning.format(show(name)) for name in formulas[:1])
