"""Hand a result over: the table to standard output or files to a folder, and a summary."""

import io
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from jaxds._numerics.threads import map_in_threads, side_by_side
from jaxds.checks.agreement import agreement, vote_shares
from jaxds.checks.flags import worker_warnings
from jaxds.checks.habits import are_rules
from jaxds.checks.scores import Scores, score
from jaxds.cli.options import tell
from jaxds.cli.progress import working
from jaxds.data import Annotations
from jaxds.fitting.known import has_random_gold
from jaxds.fitting.result import Result
from jaxds.fitting.saved import MODEL_FILE, Model
from jaxds.io.files import Writer, check_targets, once_in_place, write_files, write_json
from jaxds.notes import facts_of
from jaxds.notes.decisions import accuracy_fell
from jaxds.notes.output import formulas_in_csv, stale_file
from jaxds.notes.phrases import SHOWN_NAMES
from jaxds.report import tables
from jaxds.report.headlines import figures, gold_lines, group_lines

_SUMMARY, _WORKBOOK, _PAGE = "summary.json", "results.xlsx", "report.html"
_CSV = "labels", "workers", "confusion"
_GROUPS, _CHANGES, _RULES = ("groups", "differences"), ("changes",), ("rules",)
_FURTHER_FILES = {f"{name}.csv" for name in (*_GROUPS, *_CHANGES, *_RULES)}
FIT_FILES = (
    *(f"{name}.csv" for name in _CSV),
    *sorted(_FURTHER_FILES),
    _SUMMARY,
    MODEL_FILE,
    _WORKBOOK,
    _PAGE,
)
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
    scores = _announce(result, truth, outcome, f"agreement: {alpha}")
    if folder is None:
        _print_labels(result)
    else:
        save(result, scores, folder, inputs)


def deliver_prediction(
    result: Result, truth: np.ndarray | None, folder: Path | None, inputs: Sequence[str]
) -> None:
    """Write the labels of a saved model, and tell the user about them."""
    _announce(result, truth, f"labelled by a saved {result.method} model")
    flagged = worker_warnings(result.data, result.params, result.probabilities)
    tell(warnings=[x for x in flagged if x.facts["flag"] != "too_few_labels"])
    if folder is None:
        _print_labels(result, PREDICTION_FILES[1])
        return
    sheets = {"predictions": tables.labels_table(result)}
    with working("judging the workers"):
        names = "classes", "workers", "actions", *_further_tables(result)
        sheets |= {name: result.report.table(name) for name in names}
    tell(warnings=[x for x in result.report.judged.warnings if facts_of(x, accuracy_fell)])
    workbook, left_out = _workbook(sheets)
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
    workbook, left_out = _workbook(sheets)
    writers: dict[str, Writer] = {f"{name}.csv": _csv(table) for name, table in sheets.items()}
    _write(folder, writers | {QUEUE_FILES[-1]: workbook}, inputs)
    tell(notes=left_out, warnings=_formula_warnings(result.data, str(folder / QUEUE_FILES[-1])))
    _tell_stale(folder, set(QUEUE_FILES[:-1]) - writers.keys())


def save(result: Result, scores: Scores | None, folder: Path, inputs: Sequence[str]) -> None:
    """Write the files of --out."""
    from jaxds.report.spreadsheet import SHEETS, summary_sheet

    report = result.report
    formulas = _formula_warnings(result.data, str(folder / _WORKBOOK))
    sheets = {}
    for name in (*SHEETS, *_further_tables(result)):
        with working(f"making the table of {name}"):
            sheets[name] = report.table(name)
    sheets["summary"] = summary_sheet(report, scores)
    workbook, left_out = _workbook(sheets)
    facts = tables.summary(result, scores)
    facts["agreement"] = report.agreement._asdict()
    facts |= figures(report)
    facts["notes"] += left_out
    facts["warnings"] += formulas
    writers: dict[str, Writer] = {
        **{f"{name}.csv": _csv(sheets[name]) for name in (*_CSV, *_further_tables(result))},
        _SUMMARY: partial(write_json, facts),
        MODEL_FILE: Model.of(result).write,
        _WORKBOOK: workbook,
        _PAGE: lambda path: path.write_text(report.html(scores), encoding="utf-8"),
    }
    _write(folder, writers, inputs)
    tell(notes=left_out, warnings=formulas)
    _tell_stale(folder, set(FIT_FILES) - writers.keys())
    once_in_place(partial(tell, f"open {folder / _PAGE} to see which labels and workers to trust"))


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


def _announce(result: Result, truth: np.ndarray | None, *lines: str) -> Scores | None:
    tell(result.data.describe(), *lines)
    scores = None if truth is None else score(result.probabilities, truth)
    tell_scores(scores, None if truth is None else score(vote_shares(result.data), truth))
    if has_random_gold(result):
        tell(*gold_lines(result.report))
    if result.groups is not None:
        tell(*group_lines(result.report))
    tell(notes=result.notes, warnings=result.warnings)
    return scores


def _further_tables(result: Result) -> tuple[str, ...]:
    tables = _GROUPS * (result.groups is not None) + _CHANGES * (result.past is not None)
    return tables + _RULES * are_rules(result.data)


def _tell_stale(folder: Path, names: Iterable[str]) -> None:
    paths = (folder / name for name in sorted(names))
    tell(warnings=[stale_file(str(path)) for path in paths if path.exists()])


def _print_labels(result: Result, workbook: str = _WORKBOOK) -> None:
    table, formulas = side_by_side(
        lambda: tables.labels_table(result),
        lambda: _formula_warnings(result.data, f"the {workbook} of --out DIR", workers=False),
    )
    tell(warnings=formulas)
    _print_table(table)


def _print_table(table: pl.DataFrame) -> None:
    def as_csv(first: int) -> bytes:
        rows = tables.as_written(table.slice(first, _ROWS_AT_A_TIME))
        rows.write_csv(text := io.BytesIO(), include_header=not first)
        return text.getvalue()

    for text in map_in_threads(as_csv, range(0, max(table.height, 1), _ROWS_AT_A_TIME)):
        print_bytes(text)


def _csv(table: pl.DataFrame) -> Writer:
    return tables.as_written(table).write_csv if "task" in table.columns else table.write_csv


def _formula_warnings(data: Annotations, workbook: str, workers: bool = True) -> list[str]:
    names = tables.formula_names(data.classes, data.workers if workers else (), data.tasks)
    return [formulas_in_csv(len(names), names[:SHOWN_NAMES], workbook)] if names else []


def _workbook(sheets: dict[str, pl.DataFrame]) -> tuple[Writer, list[str]]:
    from jaxds.report.spreadsheet import fit_sheets, write_workbook

    fitting, left_out = fit_sheets(sheets)
    return partial(write_workbook, sheets=fitting), left_out


def _write(folder: Path, writers: dict[str, Writer], inputs: Sequence[str]) -> None:
    with working("writing the results"):
        write_files(folder, writers, inputs)
    once_in_place(partial(tell, f"wrote {', '.join(writers)} into {folder}"))
