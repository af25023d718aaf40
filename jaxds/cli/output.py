"""Hand a result over: the table to standard output or files to a folder, and a summary."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from jaxds._numerics.machine import map_in_threads, side_by_side
from jaxds.api import Model, Result
from jaxds.checks.agreement import agreement, vote_shares
from jaxds.checks.flags import describe_flags, flag_workers
from jaxds.checks.habits import are_rules
from jaxds.checks.scores import Scores, score
from jaxds.cli.options import tell
from jaxds.cli.process import working
from jaxds.data import Annotations, Names
from jaxds.errors import listing
from jaxds.fitting.workflow import fallen_warnings
from jaxds.io.files import OutputFolder, Writer
from jaxds.report import tables
from jaxds.report.catalogue import further_tables
from jaxds.report.files import FILES, PAGE, WORKBOOK, fit_files
from jaxds.report.headlines import brief, gold_lines, group_lines
from jaxds.report.spreadsheet import SHEETS, as_workbook

_CSV = "labels", "workers", "confusion"
_FURTHER_FILES = "changes", "differences", "groups", "outcomes", "recall", "rules"
_EVERY_FIT = *(f"{name}.csv" for name in _CSV), *FILES
FIT_FILES = *_EVERY_FIT, *(f"{name}.csv" for name in _FURTHER_FILES)
# These are named so that they can lie beside a fit's.
PREDICTION_FILES = "predictions.csv", "predictions.xlsx", "predictions-workers.csv"
_QUEUE_WORKBOOK = "queue.xlsx"
_ROWS_AT_A_TIME = 100_000


def fit_file_names(args: argparse.Namespace, data: Annotations | None = None) -> list[str]:
    """The files that a fit writes, as far as its flags and any labels show."""
    given = vars(args).get
    further = {
        "changes.csv": given("history"),
        "differences.csv": given("by"),
        "groups.csv": given("by"),
        "outcomes.csv": given("gold") or given("export_gold"),
        "recall.csv": True,
        "rules.csv": data is not None and are_rules(data),
    }
    return [*_EVERY_FIT, *(name for name, written in further.items() if written)]


def queue_file_names(args: argparse.Namespace) -> list[str]:
    """The files that `jaxds queue` writes."""
    tables = {"queue.csv": args.budget, "to-check.csv": args.draw_gold}
    return [*(name for name, written in tables.items() if written), _QUEUE_WORKBOOK]


def deliver(result: Result, truth: np.ndarray | None, out: OutputFolder | None) -> None:
    """Write a fit, and tell the user about it."""
    scores = announce_fit(result, truth)
    if out is None:
        _print_labels(result)
        tell_next(result.draw is not None or truth is not None)
    else:
        save(result, scores, out)


def announce_fit(result: Result, truth: np.ndarray | None) -> Scores | None:
    """Tell the user about a fit, and return its scores against any truth."""
    alpha = agreement(result.data, ordered=bool(result.options.get("ordered")))
    return _announce(result, truth, *brief(result.report, alpha))


def tell_next(has_gold: bool) -> None:
    """What to do after a run that only printed its labels."""
    check = "" if has_gold else " To measure the error, check some tasks: jaxds queue --draw-gold."
    tell(f"Next: add --out results for a report on the labels and the workers.{check}")


def deliver_prediction(result: Result, truth: np.ndarray | None, out: OutputFolder | None) -> None:
    """Write the labels of a saved model, and tell the user about them."""
    _announce(result, truth, f"Labelled by a saved {result.method} model.")
    flags = flag_workers(result.data, result.params, result.probabilities)
    tell(warnings=describe_flags(result.data.workers, flags)[1])
    if out is None:
        _print_labels(result, PREDICTION_FILES[1])
        return
    sheets = {"predictions": tables.with_input_columns(tables.labels_table(result), result.data)}
    with working("judging the workers"):
        names = "classes", "workers", "actions", *further_tables(result)
        sheets |= {name: result.report.table(name) for name in names}
    tell(warnings=fallen_warnings(result.report.judged))
    workbook, left_out = as_workbook(sheets)
    writers = _csv(sheets["predictions"]), workbook, _csv(sheets["workers"])
    write(out, dict(zip(PREDICTION_FILES, writers, strict=True)))
    formulas = formula_warnings(written_names(result.data), PREDICTION_FILES[1], out.path)
    tell(notes=left_out, warnings=formulas)


def deliver_queue(
    result: Result,
    truth: np.ndarray | None,
    sheets: dict[str, pl.DataFrame],
    notes: Iterable[str],
    out: OutputFolder | None,
) -> None:
    """Write the tables of `jaxds queue`, of which standard output takes one."""
    _announce(result, truth)
    tell(notes=notes)
    files, names = {}, []
    if "queue" in sheets:  # programs upload this table, so its names stay as they are
        files["queue.csv"], names = sheets["queue"].write_csv().encode(), written_names(result.data)
    if "to-check" in sheets:
        files["to-check.csv"] = tables.csv_to_fill_in(sheets["to-check"], result.data.tasks)
    deliver_tables(files, sheets, _QUEUE_WORKBOOK, names, out)
    if out is not None:
        _tell_stale(out, {"queue.csv", "to-check.csv"} - files.keys())


def deliver_tables(
    files: dict[str, bytes],
    sheets: dict[str, pl.DataFrame],
    workbook: str,
    names: Sequence[Names],
    out: OutputFolder | None,
) -> None:
    """Write the files and a workbook, or print the first file. `names` are those that they hold."""
    tell(warnings=formula_warnings(names, workbook, None if out is None else out.path))
    if out is None:
        print_bytes(next(iter(files.values())))
        return
    writers: dict[str, Writer] = {x: partial(Path.write_bytes, data=files[x]) for x in files}
    writers[workbook], left_out = as_workbook(sheets)
    write(out, writers)
    tell(notes=left_out)


def save(result: Result, scores: Scores | None, out: OutputFolder) -> None:
    """Write the files of a fit."""
    write(out, writers := fit_writers(result, scores, out.path))
    finish(out, set(FIT_FILES) - writers.keys())


def fit_writers(result: Result, scores: Scores | None, folder: Path) -> dict[str, Writer]:
    """Prepare the files of a fit, and tell what they leave out."""
    report, further = result.report, further_tables(result)
    formulas = formula_warnings(written_names(result.data), WORKBOOK, folder)
    with working("making the tables"):
        warnings = [*result.warnings, *formulas]
        model, _ = side_by_side(partial(Model.of, result), lambda: report.accuracy)
        files, left_out = fit_files(report, scores, model, [*SHEETS, *further], warnings=warnings)
        names = *_CSV, *further, *["outcomes"] * result.has_random_gold
        writers = {f"{name}.csv": _csv(report.table(name)) for name in names} | files
    tell(notes=left_out, warnings=formulas)
    return writers


def write(out: OutputFolder, writers: dict[str, Writer]) -> None:
    """Write all these files or none, and name them."""
    with working("writing the results"):  # the last files are the slowest, so they start first
        out.write(dict(reversed(writers.items())), map_in_threads)
    names = dict.fromkeys(Path(name).parts[0] for name in writers)
    tell(f"wrote {', '.join(names)} into {out.path}")


def finish(out: OutputFolder, unwritten: Iterable[str]) -> None:
    """Warn of a fit's files that are left from an earlier run, and point to the page."""
    _tell_stale(out, unwritten)
    tell(f"open {out.path / PAGE} to see which labels and workers to trust")


def tell_scores(scores: Scores | None, vote: Scores | None) -> None:
    """Tell how the labels compare with --truth."""
    if scores is not None and vote is not None:
        tell(
            f"error {scores.error:.2%} on {scores.tasks:,} tasks with a truth "
            f"(log loss {scores.log_loss:.3f}, calibration error {scores.calibration_error:.1%}); "
            f"the vote errs on {vote.error:.2%}"
        )


def print_bytes(text: bytes) -> None:
    """Write to standard output."""
    unwritten = memoryview(text)
    while unwritten:  # an unbuffered stream may take only a part
        unwritten = unwritten[sys.stdout.buffer.write(unwritten) :]


def figure_lines(result: Result) -> list[str]:
    """What known answers, groups and clusters show."""
    if not (result.has_random_gold or result.data.groups or result.data.clusters):
        return []
    return [*gold_lines(result.report), *group_lines(result.report)]


def _announce(result: Result, truth: np.ndarray | None, *lines: str) -> Scores | None:
    tell(result.data.describe(), *lines)
    scores = None if truth is None else score(result.probabilities, truth)
    tell_scores(scores, None if truth is None else score(vote_shares(result.data), truth))
    tell(*figure_lines(result))
    tell(notes=result.notes, warnings=result.warnings)
    return scores


def _tell_stale(out: OutputFolder, names: Iterable[str]) -> None:
    tell(warnings=[f"{path} is left from an earlier run" for path in out.written_earlier(names)])


def _print_labels(result: Result, workbook: str = WORKBOOK) -> None:
    table, formulas = side_by_side(
        lambda: tables.with_input_columns(tables.labels_table(result), result.data),
        lambda: formula_warnings(label_names(result.data), workbook),
    )
    tell(warnings=formulas)
    _print_table(table)


def _print_table(table: pl.DataFrame) -> None:
    def as_csv(first: int) -> bytes:
        return tables.csv_part(table.slice(first, _ROWS_AT_A_TIME), header=not first)

    for text in map_in_threads(as_csv, range(0, max(table.height, 1), _ROWS_AT_A_TIME)):
        print_bytes(text)


def _csv(table: pl.DataFrame) -> Writer:
    return tables.as_written(table).write_csv if "task" in table.columns else table.write_csv


def label_names(data: Annotations) -> list[Names]:
    """The text of the input that the table of labels repeats."""
    kept = [list(x) for name, cells in data.columns.items() for x in ([name], cells.values())]
    return [data.classes, data.tasks, *kept]


def written_names(data: Annotations) -> list[Names]:
    """That which any table repeats."""
    return [data.workers, list(dict.fromkeys(data.groups.values())), *label_names(data)]


def formula_warnings(
    written: Sequence[Names], workbook: str, folder: Path | None = None
) -> list[str]:
    """A warning if a spreadsheet would run some of these names."""
    if not (names := list(dict.fromkeys(tables.formula_names(*written or [()])))):
        return []
    place = folder / workbook if folder else f"the {workbook} of --out DIR"
    return [
        f"the CSV output is verbatim, and a spreadsheet would run {listing(names)} as a formula: "
        f"in a spreadsheet, open {place} instead"
    ]
