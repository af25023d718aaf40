"""`jaxds fit --all-questions`: a fit for each question, and one summary."""

import argparse
import io
import re
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import polars as pl

from jaxds.api import Result, about
from jaxds.checks.agreement import agreement
from jaxds.cli import output
from jaxds.cli.compare import align
from jaxds.cli.options import tell
from jaxds.cli.process import working
from jaxds.cli.reading import reading_options
from jaxds.data import Annotations
from jaxds.errors import InputError, count, show
from jaxds.io.files import OutputFolder, Writer
from jaxds.io.read import in_order, read_questions
from jaxds.io.read.ratings import as_ratings
from jaxds.report.tables import labels_table

Fitted = tuple[Result, np.ndarray | None]  # with the truth to score it against
SUMMARY = "questions.csv"
_OF_ONE_QUESTION = "gold", "truth", "start", "prior", "task_prior", "history", "costs"
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)", re.IGNORECASE)  # by Windows


def fit_all(
    args: argparse.Namespace, fit: Callable[[Annotations], Fitted], out: OutputFolder | None
) -> None:
    """Fit all questions before anything is written."""
    _check_flags(args)
    with working("reading"):
        questions = read_questions(args.paths, **reading_options(args))
    folders = dict(zip(questions, _folder_names(questions), strict=True))
    if out is not None:
        files = (
            f"{folders[x]}/{y}"
            for x in questions
            for y in output.fit_file_names(args, questions[x])
        )
        out.check([SUMMARY, *files])
    results = {}
    for name, data in questions.items():
        with about(name):
            if args.ordered:
                data = in_order(as_ratings(data, args.classes) if args.method == "auto" else data)
            results[name] = fit(data)[0]
    summary = _summary(results)
    if out is None:
        _print_labels(results)
    else:
        table = summary.with_columns(folder=pl.Series(folders.values()))
        writers: dict[str, Writer] = {SUMMARY: table.write_csv}
        for name, result in results.items():
            tell(f"question {show(name)}:")
            result.report.typed = [*args.typed, f"--label={name}"]
            of_question = output.fit_writers(
                result, output.announce_fit(result, None), out.path / folders[name]
            )
            writers |= {f"{folders[name]}/{file}": writer for file, writer in of_question.items()}
        output.write(out, writers)
        for folder in folders.values():
            unwritten = [file for file in output.FIT_FILES if f"{folder}/{file}" not in writers]
            output.finish(replace(out, path=out.path / folder), unwritten)
    rows = [["" if cell is None else str(cell) for cell in row] for row in summary.rows()]
    tell(count(len(results), "question"), align([summary.columns, *rows]))


def _check_flags(args: argparse.Namespace) -> None:
    for name in _OF_ONE_QUESTION:
        if getattr(args, name, None) is not None:
            raise InputError(
                f"--{name.replace('_', '-')} is about one question, so it cannot go with "
                "--all-questions. Choose that question with --label."
            )
    if args.keep_columns and args.out is None:
        raise InputError("--keep-columns makes a table for each question: give --out DIR")
    if args.stream or args.scheduler is not None:
        raise InputError("--all-questions cannot be streamed. Choose one question with --label.")


def _folder_names(questions: Iterable[str]) -> list[str]:
    """Names that every system allows, and that differ even where letter case does not count."""
    names: dict[str, str] = {}
    for question in questions:
        base = re.sub(r"[^\w-]+", "_", question).strip("_-")[:60] or "question"
        name, copy = base + "_" * bool(_RESERVED.fullmatch(base)), 1
        while name.casefold() in names:
            copy += 1
            name = f"{base}_{copy}"
        names[name.casefold()] = name
    return list(names.values())


def _summary(results: dict[str, Result]) -> pl.DataFrame:
    rows = []
    for name, result in results.items():
        alpha = agreement(result.data, ordered=bool(result.options.get("ordered"))).alpha
        sizes = dict(zip(("tasks", "workers", "classes"), result.data.shape, strict=True))
        rows.append(
            {"question": name, "labels": len(result.data), **sizes}
            | {"alpha": None if alpha is None else round(alpha, 3)}
            | {"mean_confidence": round(float(np.nanmean(result.confidence)), 3)}
            | {"warnings": len(result.warnings)}
        )
    return pl.DataFrame(rows, infer_schema_length=None)


def _print_labels(results: dict[str, Result]) -> None:
    """One table for all. Each question has its own classes, so their probabilities are left out."""
    for index, (name, result) in enumerate(results.items()):
        source, written = f"question {show(name)}", [[name], *output.label_names(result.data)]
        warnings = [*result.warnings, *output.formula_warnings(written, "results.xlsx")]
        tell(
            *(f"{source}: {x}" for x in output.figure_lines(result)),
            notes=[f"{source}: {x}" for x in result.notes],
            warnings=[f"{source}: {x}" for x in warnings],
        )
        table = labels_table(result).select(pl.lit(name).alias("question"), pl.exclude("^p_.*$"))
        table.write_csv(text := io.BytesIO(), include_header=index == 0)
        output.print_bytes(text.getvalue())
