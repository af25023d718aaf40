"""Hand a result over: the table to standard output or files to a folder, and a summary."""

import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from jaxds._numerics.threads import map_in_threads, side_by_side
from jaxds.checks.agreement import agreement, vote_shares
from jaxds.checks.flags import describe_flags, flag_workers
from jaxds.checks.scores import Scores, score
from jaxds.cli.options import tell
from jaxds.cli.progress import working
from jaxds.data import Annotations, Names
from jaxds.fitting.known import has_random_gold
from jaxds.fitting.result import Result
from jaxds.fitting.saved import Model
from jaxds.io.files import Writer, check_targets, once_in_place, write_files
from jaxds.notes import facts_of
from jaxds.notes.decisions import accuracy_fell
from jaxds.notes.output import formulas_in_csv, stale_file
from jaxds.notes.phrases import SHOWN_NAMES
from jaxds.report import tables
from jaxds.report.catalogue import further_tables
from jaxds.report.files import FILES, PAGE, WORKBOOK, fit_files
from jaxds.report.headlines import agreement_lines, gold_lines, group_lines
from jaxds.report.spreadsheet import SHEETS, as_workbook

_CSV = "labels", "workers", "confusion"
_FURTHER_FILES = "changes.csv", "differences.csv", "groups.csv", "outcomes.csv", "rules.csv"
FIT_FILES = *(f"{name}.csv" for name in _CSV), *_FURTHER_FILES, *FILES
# These are named so that they can lie beside a fit's.
PREDICTION_FILES = "predictions.csv", "predictions.xlsx", "predictions-workers.csv"
QUEUE_FILES = "queue.csv", "to-check.csv", "queue.xlsx"
_ROWS_AT_A_TIME = 100_000


def check_output(
    folder: Path | None, inputs: Sequence[str], names: Iterable[str] = FIT_FILES
) -> None:
    """Refuse a bad --out before the work is done."""
    if folder is not None:
        # Few fits write the further files, so an input may have such a name until one does.
        check_targets(folder, [name for name in names if name not in _FURTHER_FILES], inputs)


def deliver(
    result: Result, truth: np.ndarray | None, folder: Path | None, inputs: Sequence[str]
) -> None:
    """Write a fit, and tell the user about it."""
    outcome = result.method + ending(result.converged, result.steps)
    alpha = agreement(result.data, ordered=bool(result.options.get("ordered")))
    lines = f"agreement: {alpha}", *agreement_lines(result.report)
    scores = _announce(result, truth, outcome, *lines)
    if folder is None:
        _print_labels(result)
    else:
        save(result, scores, folder, inputs)


def deliver_prediction(
    result: Result, truth: np.ndarray | None, folder: Path | None, inputs: Sequence[str]
) -> None:
    """Write the labels of a saved model, and tell the user about them."""
    _announce(result, truth, f"labelled by a saved {result.method} model")
    flags = flag_workers(result.data, result.params, result.probabilities)
    tell(warnings=describe_flags(result.data.workers, flags)[1])
    if folder is None:
        _print_labels(result, PREDICTION_FILES[1])
        return
    sheets = {"predictions": tables.with_input_columns(tables.labels_table(result), result.data)}
    with working("judging the workers"):
        names = "classes", "workers", "actions", *further_tables(result)
        sheets |= {name: result.report.table(name) for name in names}
    tell(warnings=[x for x in result.report.judged.warnings if facts_of(x, accuracy_fell)])
    workbook, left_out = as_workbook(sheets)
    writers = _csv(sheets["predictions"]), workbook, _csv(sheets["workers"])
    _write(folder, dict(zip(PREDICTION_FILES, writers, strict=True)), inputs)
    tell(notes=left_out, warnings=_formula_warnings(result.data, str(folder / PREDICTION_FILES[1])))


def deliver_queue(
    result: Result,
    truth: np.ndarray | None,
    sheets: dict[str, pl.DataFrame],
    notes: Iterable[str],
    folder: Path | None,
    inputs: Sequence[str],
) -> None:
    """Write the tables of `jaxds queue`, of which standard output takes one."""
    _announce(result, truth, result.method + ending(result.converged, result.steps))
    tell(notes=notes)
    if folder is None:
        tell(warnings=_formula_warnings(result.data, f"the {QUEUE_FILES[-1]} of --out DIR"))
        _print_table(*sheets.values())
        return
    workbook, left_out = as_workbook(sheets)
    writers: dict[str, Writer] = {f"{name}.csv": _csv(table) for name, table in sheets.items()}
    _write(folder, writers | {QUEUE_FILES[-1]: workbook}, inputs)
    tell(notes=left_out, warnings=_formula_warnings(result.data, str(folder / QUEUE_FILES[-1])))
    _tell_stale(folder, set(QUEUE_FILES[:-1]) - writers.keys())


def deliver_judges(
    sheets: dict[str, pl.DataFrame], judges: Names, folder: Path | None, inputs: Sequence[str]
) -> None:
    """Write the tables of `jaxds judges`, of which standard output takes the first."""
    if folder is None:
        tell(warnings=_formulas("the judges.xlsx of --out DIR", judges))
        _print_table(sheets["judges"])
        return
    writers: dict[str, Writer] = {f"{name}.csv": _csv(table) for name, table in sheets.items()}
    _write(folder, writers | {"judges.xlsx": as_workbook(sheets)[0]}, inputs)
    tell(warnings=_formulas(str(folder / "judges.xlsx"), judges))


def save(result: Result, scores: Scores | None, folder: Path, inputs: Sequence[str]) -> None:
    """Write the files of --out."""
    report, further = result.report, further_tables(result)
    formulas = _formula_warnings(result.data, str(folder / WORKBOOK))
    with working("making the tables"):
        warnings = [*result.warnings, *formulas]
        model, _ = side_by_side(partial(Model.of, result), lambda: report.intervals)
        files, left_out = fit_files(report, scores, model, [*SHEETS, *further], warnings=warnings)
        names = *_CSV, *further, *["outcomes"] * has_random_gold(result)
        writers = {f"{name}.csv": _csv(report.table(name)) for name in names} | files
    _write(folder, writers, inputs)
    tell(notes=left_out, warnings=formulas)
    finish(folder, set(FIT_FILES) - writers.keys())


def finish(folder: Path, unwritten: Iterable[str]) -> None:
    """Warn of a fit's files that are left from an earlier run, and point to the page."""
    _tell_stale(folder, unwritten)
    once_in_place(partial(tell, f"open {folder / PAGE} to see which labels and workers to trust"))


def ending(converged: bool, steps: int) -> str:
    """How an iterative fit ended, to follow the name of its method."""
    return f": {'converged' if converged else 'stopped'} after {steps:,} steps" if steps else ""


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
    if not (has_random_gold(result) or result.data.groups or result.data.clusters):
        return []
    return [*gold_lines(result.report), *group_lines(result.report)]


def _announce(result: Result, truth: np.ndarray | None, *lines: str) -> Scores | None:
    tell(result.data.describe(), *lines)
    scores = None if truth is None else score(result.probabilities, truth)
    tell_scores(scores, None if truth is None else score(vote_shares(result.data), truth))
    tell(*figure_lines(result))
    tell(notes=result.notes, warnings=result.warnings)
    return scores


def _tell_stale(folder: Path, names: Iterable[str]) -> None:
    paths = (folder / name for name in sorted(names))
    tell(warnings=[stale_file(str(path)) for path in paths if path.exists()])


def _print_labels(result: Result, workbook: str = WORKBOOK) -> None:
    table, formulas = side_by_side(
        lambda: tables.with_input_columns(tables.labels_table(result), result.data),
        lambda: formula_warnings(result.data, f"the {workbook} of --out DIR"),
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


def formula_warnings(data: Annotations, workbook: str, *more: Names) -> list[str]:
    """A warning if a spreadsheet would run some text of a table of tasks, or of these names."""
    kept = [list(x) for name, cells in data.columns.items() for x in ([name], cells.values())]
    return _formulas(workbook, data.classes, *more, data.tasks, *kept)


def _formulas(workbook: str, *written: Names) -> list[str]:
    names = list(dict.fromkeys(tables.formula_names(*written)))
    return [formulas_in_csv(len(names), names[:SHOWN_NAMES], workbook)] if names else []


def _formula_warnings(data: Annotations, workbook: str) -> list[str]:
    return formula_warnings(data, workbook, data.workers, list(dict.fromkeys(data.groups.values())))


def _write(folder: Path, writers: dict[str, Writer], inputs: Sequence[str]) -> None:
    with working("writing the results"):
        write_files(folder, writers, inputs, map_in_threads)
    once_in_place(partial(tell, f"wrote {', '.join(writers)} into {folder}"))
