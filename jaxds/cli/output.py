"""Hand a result over: the table to standard output or files to a folder, and a summary."""

import io
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from jaxds.checks.agreement import agreement, vote_shares
from jaxds.checks.scores import Scores, score
from jaxds.cli.options import tell
from jaxds.cli.progress import working
from jaxds.data import Annotations
from jaxds.fitting.known import has_random_gold
from jaxds.fitting.result import Result
from jaxds.fitting.saved import MODEL_FILE, Model
from jaxds.io.files import Writer, check_targets, write_files, write_json
from jaxds.notes.output import formulas_in_csv
from jaxds.notes.phrases import SHOWN_NAMES
from jaxds.report import tables

_SUMMARY, _WORKBOOK, _PAGE = "summary.json", "results.xlsx", "report.html"
_CSV = "labels", "workers", "confusion"
_SHEETS = "labels", "workers", "classes", "disagreements", "relabel", "copies", "confusion"
_GROUPS = "groups", "differences"
FIT_FILES = (*(f"{name}.csv" for name in (*_CSV, *_GROUPS)), _SUMMARY, MODEL_FILE, _WORKBOOK, _PAGE)
PREDICTION_FILES = "predictions.csv", "predictions.xlsx"  # so that they can lie beside a fit's
_ROWS_AT_A_TIME = 100_000


def check_output(
    folder: Path | None, inputs: Sequence[str], names: Iterable[str] = FIT_FILES
) -> None:
    """Refuse a bad --out before the work is done."""
    if folder is not None:
        check_targets(folder, names, inputs)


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
    if folder is None:
        _print_labels(result, PREDICTION_FILES[1])
        return
    sheets = {"predictions": tables.labels_table(result)}
    sheets |= {name: result.report.table(name) for name in ("classes", *_by_group(result))}
    workbook, left_out = _workbook(sheets)
    writers = sheets["predictions"].write_csv, workbook
    _write(folder, dict(zip(PREDICTION_FILES, writers, strict=True)), inputs)
    tell(notes=left_out, warnings=_formula_warnings(result.data, str(folder / PREDICTION_FILES[1])))


def save(result: Result, scores: Scores | None, folder: Path, inputs: Sequence[str]) -> None:
    """Write the files of --out."""
    report = result.report
    formulas = _formula_warnings(result.data, str(folder / _WORKBOOK))
    with working("judging the workers"):
        sheets = {name: report.table(name) for name in (*_SHEETS, *_by_group(result))}
        told = [*report.headlines(scores), *(f"Warning: {x}" for x in result.warnings)]
        told += [f"Note: {note}" for note in result.notes]
    workbook, left_out = _workbook({**sheets, "summary": pl.DataFrame({"summary": told})})
    facts = tables.summary(result, scores)
    facts["agreement"] = report.agreement._asdict()
    facts |= report.figures()
    facts["notes"] += left_out
    facts["warnings"] += formulas
    writers: dict[str, Writer] = {
        **{f"{name}.csv": sheets[name].write_csv for name in (*_CSV, *_by_group(result))},
        _SUMMARY: partial(write_json, facts),
        MODEL_FILE: Model.of(result).write,
        _WORKBOOK: workbook,
        _PAGE: lambda path: path.write_text(report.html(scores), encoding="utf-8"),
    }
    _write(folder, writers, inputs)
    tell(notes=left_out, warnings=formulas)
    tell(f"open {folder / _PAGE} to see which labels and workers to trust")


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
        tell(*result.report.gold_lines())
    if result.groups is not None:
        tell(*result.report.group_lines())
    tell(notes=result.notes, warnings=result.warnings)
    return scores


def _by_group(result: Result) -> tuple[str, ...]:
    return () if result.groups is None else _GROUPS


def _print_labels(result: Result, workbook: str = _WORKBOOK) -> None:
    data = result.data
    tell(warnings=_formula_warnings(data, f"the {workbook} of --out DIR", workers=False))
    for index, rows in enumerate(tables.labels_table(result).iter_slices(_ROWS_AT_A_TIME)):
        rows.write_csv(text := io.BytesIO(), include_header=index == 0)
        print_bytes(text.getvalue())


def _formula_warnings(data: Annotations, workbook: str, workers: bool = True) -> list[str]:
    names = tables.formula_names([*data.classes, *(data.workers if workers else ()), *data.tasks])
    return [formulas_in_csv(len(names), names[:SHOWN_NAMES], workbook)] if names else []


def _workbook(sheets: dict[str, pl.DataFrame]) -> tuple[Writer, list[str]]:
    from jaxds.report.spreadsheet import fit_sheets, write_workbook

    fitting, left_out = fit_sheets(sheets)
    return partial(write_workbook, sheets=fitting), left_out


def _write(folder: Path, writers: dict[str, Writer], inputs: Sequence[str]) -> None:
    with working("writing the results"):
        write_files(folder, writers, inputs)
    tell(f"wrote {', '.join(writers)} into {folder}")
